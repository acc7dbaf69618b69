"""Whether the guarantees that a site's labels renew hold as often as they say: python -m benchmarks.renewed_guarantees

A small network is trained on made-up rows with two classes, and taken to a site whose features are moved and turned,
and where the positive class is rarer. The labelled rows are among the unlabelled ones, as they are in practice.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import peacock
from benchmarks.new_sites import swept

COVERAGE = 0.9
MAX_ERROR = 0.1
RECALL = 0.8
UNLABELLED = 500
_WIDTH = 6


def rows(random: np.random.Generator, count: int, at_site: bool) -> tuple[np.ndarray, np.ndarray]:
    labels = (random.random(count) < (0.3 if at_site else 0.5)).astype(int)
    direction = np.array([1.2, 0, 1.8, 0, 0, 0] if at_site else [1.8, 1.2, 0, 0, 0, 0])
    return (random.normal(size=(count, _WIDTH)) + labels[:, None] * direction + at_site).astype(np.float32), labels


def trained(folder: Path) -> Path:
    inputs, labels = rows(np.random.default_rng(0), 1000, at_site=False)
    np.savez(folder / "home.npz", x=inputs, y=labels)
    settings = ["learners=[network]", "model={name: mlp, widths: [8]}", "training.epochs=5", "data.cross_fit_below=0"]
    return swept(folder / "sweep", f"data.path={folder / 'home.npz'}", *settings)


def rates(bundle: Path, labels: int, runs: int) -> dict[str, float]:
    """On 20,000 other rows of the site, which stand for all of them."""
    everyone, truth = rows(np.random.default_rng(1), 20_000, at_site=True)
    results = []
    for seed in range(runs):
        inputs, known = rows(np.random.default_rng([labels, seed]), labels + UNLABELLED, at_site=True)
        np.savez(file := bundle.parents[1] / "labelled.npz", x=inputs[:labels], y=known[:labels])
        result = peacock.calibrate(bundle, data=file, unlabelled=inputs)
        contents = result.bundle._contents
        guarantees = contents.guarantees
        probabilities = contents.module(next(contents.batches(everyone, len(everyone)))).detach().numpy()
        of_label = probabilities[np.arange(len(truth)), truth]
        accepted = probabilities.max(1) >= (guarantees.threshold(MAX_ERROR) or np.inf)
        least = guarantees.recall_threshold(1, RECALL)
        results.append(
            {
                "adapted": result.chosen != "current",
                "coverage": (of_label >= guarantees.cutoffs(COVERAGE, 2)[0]).mean(),
                "error certified": accepted.any(),
                "error broken": (accepted & (probabilities.argmax(1) != truth)).sum() > MAX_ERROR * accepted.sum(),
                "recall certified": least > 0,
                "recall broken": (of_label[truth == 1] >= least).mean() < RECALL,
            }
        )
    return pd.DataFrame(results).mean().to_dict()


def main(runs: int) -> None:
    print(
        f"In %, over {runs} runs: sets for {COVERAGE:.0%}; and an error of {MAX_ERROR:.0%} and a recall of "
        f"{RECALL:.0%}, which may each be broken in 10%."
    )
    with tempfile.TemporaryDirectory() as folder:
        bundle = trained(Path(folder))
        for labels in (50, 400):
            figures = (f"{name} {100 * rate:.1f}" for name, rate in rates(bundle, labels, runs).items())
            print(f"  {labels} labels:", "; ".join(figures), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
