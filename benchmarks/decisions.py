"""Whether a certified recall holds, costs pick the cheapest class, and ``evaluate`` keeps its rate of false alarms.

python -m benchmarks.decisions LOGITS.npz

The populations are those of ``benchmarks.guarantees``, so the true recall of each threshold is known exactly.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import peacock
from benchmarks.guarantees import ROWS, Population, populations
from trainables.shipping.prediction.probabilities import from_scores

ROUNDS = 500
RECALLS = (0.8, 0.9)
POSITIVE = 3
"""The class with the most mistakes. With two classes, it is the second."""


def one_round(population: Population, weights: np.ndarray, seed: int) -> dict[str, float]:
    random = np.random.default_rng(seed)
    # The rare class's logits are for the pool's frequencies, so they need an intercept to be calibrated.
    rows, calibrator = (ROWS, "temperature") if population.logits.shape[1] > 2 else (2 * ROWS, "platt")
    table = population.table(*population.draw(random, rows), random)
    bundle = peacock.calibrate(table, calibrators=calibrator).bundle
    positive = min(POSITIVE, len(bundle.classes) - 1)
    probabilities = from_scores(bundle._contents, population.logits, "logits", None).probabilities
    is_positive = population.labels == positive
    found = {}
    for recall in RECALLS:
        least = bundle._contents.guarantees.recall_threshold(positive, recall)
        true = np.average(probabilities[is_positive, positive] >= least, weights=weights[is_positive])
        found |= {
            f"{recall:.0%} certified": least > 0,
            f"{recall:.0%} missed": true < recall,
            f"{recall:.0%} gives": true,
        }

    new = population.table(*population.draw(random, 2000), random)
    costs = np.exp(random.normal(0, 2, len(bundle.classes)))
    decisions = bundle.decide(new[:200], costs=dict(zip(bundle.classes, costs, strict=True)))
    expected = decisions.filter(like="p(").to_numpy() @ (costs[:, None] * (1 - np.eye(len(costs))))
    found["least cost"] = (decisions["class"].astype(int) == expected.argmin(1)).mean()
    found["evaluate's alarms"] = bool(bundle.evaluate(new, positive=positive).problems)
    return found


def main(path: str) -> None:
    arrays = np.load(path)
    logits, labels = (np.concatenate([arrays[f"val_{name}"], arrays[f"test_{name}"]]) for name in ("logits", "labels"))
    print(f"In %, over {ROUNDS} rounds. A recall may be missed in 10% of them.")
    for title, population in populations(logits, labels).items():
        counts = np.bincount(population.draw(np.random.default_rng(ROUNDS), 5_000_000)[0], minlength=len(labels))
        means = pd.DataFrame([one_round(population, counts / counts.sum(), seed) for seed in range(ROUNDS)]).mean()
        print(f"  {title}:", "; ".join(f"{name} {100 * value:.1f}" for name, value in means.items()), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(sys.argv[1])
