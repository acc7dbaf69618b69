"""Whether the guarantees hold, and the tests keep their rates: python -m benchmarks.guarantees LOGITS.npz

The file is as for ``peacock calibrate``. Its rows are pooled, and each round calibrates on a sample of them. The pool
is then the population, so the true coverage and error are known exactly. It is also made to have copies, groups of
unequal size and difficulty, and two classes of which one is rare.
"""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logsumexp

import peacock
from trainables.calibrators.adjustment import frequencies_differ
from trainables.shipping.evidence.drift import of_probabilities

ROUNDS = 500
ROWS = 3000
COVERAGE = 0.9
MAX_ERROR = 0.05
BATCHES = 10
"""Of unchanged data, in each round."""

Draw = Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray | None]]
"""About so many rows of the pool, and their groups."""


@dataclass(frozen=True)
class Population:
    logits: np.ndarray
    labels: np.ndarray
    draw: Draw

    def table(self, rows: np.ndarray, groups: np.ndarray | None, random: np.random.Generator) -> pd.DataFrame:
        """A row that is drawn twice by chance is made two examples; one that is repeated on purpose stays a copy."""
        is_new = np.append(True, rows[1:] != rows[:-1])
        noise = 1e-3 * random.normal(size=(is_new.sum(), self.logits.shape[1]))[is_new.cumsum() - 1]
        table = pd.DataFrame(self.logits[rows] + noise).rename(columns=lambda k: f"logit({k})")
        return table.assign(label=self.labels[rows], **({} if groups is None else {"group": groups}))


def populations(logits: np.ndarray, labels: np.ndarray) -> dict[str, Population]:
    everyone = np.arange(len(labels))
    ranked = np.argsort(logits[everyone, labels] - logsumexp(logits, 1))
    hard, easy = ranked[: len(ranked) // 2], ranked[len(ranked) // 2 :]

    def plain(random: np.random.Generator, count: int) -> tuple[np.ndarray, None]:
        return random.choice(everyone, count), None

    def copied(random: np.random.Generator, count: int) -> tuple[np.ndarray, None]:
        return random.choice(everyone, count // 3).repeat(random.integers(1, 6, count // 3)), None

    def grouped(random: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """15% of the groups have 20 hard rows, of like difficulty, and the others two easy ones."""
        sizes = np.where(random.random(round(count / 4.7)) < 0.15, 20, 2)
        groups = np.arange(len(sizes)).repeat(sizes)
        near = (random.integers(len(hard), size=len(sizes))[groups] + random.integers(1000, size=len(groups))) % len(
            hard
        )
        return np.where(sizes[groups] > 2, hard[near], random.choice(easy, len(groups))), groups

    is_positive = labels == 3
    odds = logits[:, 3] - logsumexp(np.delete(logits, 3, 1), 1)
    chances = np.where(is_positive, 0.02 / is_positive.sum(), 0.98 / (~is_positive).sum())

    def rare(random: np.random.Generator, count: int) -> tuple[np.ndarray, None]:
        return random.choice(everyone, count, p=chances), None

    return {
        "Plain": Population(logits, labels, plain),
        "Copies": Population(logits, labels, copied),
        "Unequal groups": Population(logits, labels, grouped),
        "2% positives": Population(np.stack([0 * odds, odds], 1), is_positive.astype(int), rare),
    }


def one_round(population: Population, weights: np.ndarray, seed: int) -> dict[str, float]:
    random = np.random.default_rng(seed)
    bundle = peacock.calibrate(
        population.table(*population.draw(random, ROWS), random), calibrators="temperature"
    ).bundle
    contents = bundle._contents
    labels = population.labels
    probabilities = bundle.calibrate(logits=population.logits)
    of_label = probabilities[np.arange(len(labels)), labels]
    classes = range(len(bundle.classes))
    covered, by_class = (of_label >= contents.guarantees.cutoffs(COVERAGE, len(classes), by)[labels] for by in (0, 1))
    accepted = weights * (probabilities.max(1) >= (bundle.threshold(MAX_ERROR) or np.inf))
    alarms = []
    for _ in range(BATCHES):
        table = population.table(*population.draw(random, 2000), random)
        batch = bundle.calibrate(logits=table.filter(like="logit").to_numpy())
        measures = of_probabilities(batch)
        worth = contents.profile.worth(measures)
        is_changed = frequencies_differ(batch, contents.manifest.priors, worth, contents.manifest.priors_from)
        alarms.append((contents.profile.compare(measures).kind != "none", is_changed))
    return {
        "coverage": weights @ covered,
        **{f"class {k}": np.average(by_class[labels == k], weights=weights[labels == k]) for k in classes},
        "accepted": accepted.sum(),
        "violated": accepted @ (probabilities.argmax(1) != labels) > MAX_ERROR * accepted.sum(),
        **dict(zip(("drift alarms", "frequency alarms"), np.mean(alarms, 0), strict=True)),
    }


def main(path: str) -> None:
    arrays = np.load(path)
    logits, labels = (np.concatenate([arrays[f"val_{name}"], arrays[f"test_{name}"]]) for name in ("logits", "labels"))
    print(
        f"In %, over {ROUNDS} rounds; sets for {COVERAGE:.0%}, and a threshold for {MAX_ERROR:.0%} at 90% confidence."
    )
    for title, population in populations(logits, labels).items():
        counts = np.bincount(population.draw(np.random.default_rng(ROUNDS), 5_000_000)[0], minlength=len(labels))
        means = pd.DataFrame([one_round(population, counts / counts.sum(), seed) for seed in range(ROUNDS)]).mean()
        by_class = means.filter(like="class")
        means = pd.concat([means.drop(by_class.index), pd.Series({"least coverage by class": by_class.min()})])
        print(f"  {title}:", "; ".join(f"{name} {100 * value:.2f}" for name, value in means.items()), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(sys.argv[1])
