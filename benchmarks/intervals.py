"""How often each stated interval covers, and each test fires by chance: python -m benchmarks.intervals [RUNS]

Beside each coverage stands the interval's usual width, over the least that would cover as promised. Runs in which the
product says that it cannot tell are left out, and their share is in brackets. The status is 1 if a rate misses its
promise by more than sampling error.
"""

import math
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.stats import binom

from benchmarks.sampling import DESIGNS, Design, Sample, repeated
from orchestrator.report.table import metric_name
from orchestrator.results import warnings as adequacy
from trainables.contest.choosing import is_clearly_worse, is_surely_worse
from trainables.contest.comparing import Comparisons
from trainables.contest.entrants import Entrant, HeldOut
from trainables.contest.warnings import mismatched
from trainables.metrics.binary import Binary, Measure
from trainables.metrics.bounds import FEWEST_GROUPS
from trainables.metrics.evaluation import evaluate
from trainables.metrics.groups import effective_groups
from trainables.metrics.names import COMPARED, FLOOR

RUNS = 1000
SEEDS = 3
_ALARMS = {
    "`calibrate` prefers a rival": math.nan,  # a choice, by one standard error, which states no rate
    "`calibrate` warns of clear harm": 0.025,
    "A sweep warns of clear harm": 0.025,
    "Scores are called mismatched": 0.001,
}

Run = Callable[[np.random.Generator], dict[str, Any]]
"""For each interval, its estimate and bounds less the truth. For each test, whether it fired. NaN where unknown."""


def two_classes(design: Design) -> Run:
    """For a model that is too sure and too high. Its ECE is also tried when it is calibrated."""

    def measures(sample: Sample, bandwidth: float | None = None) -> dict[str, Measure]:
        binary = Binary(1.3 * sample.log_odds + 0.8, sample.is_positive, sample.groups)
        curves = {
            "Sensitivity": binary.sensitivity(),
            "Specificity": binary.specificity(),
            "Net benefit": binary.net_benefit(),
            "Calibration curve": binary.observed(bandwidth),
        }
        return {
            "AUROC": binary.auroc(),
            "Average precision": binary.average_precision(),
            "ECE of the positive class": binary.positive_ece(),
            "The same, if calibrated": Binary(sample.log_odds, sample.is_positive, sample.groups).positive_ece(),
            "Intercept": binary.intercept(),
            "Slope": binary.slope(),
        } | {
            f"{name} at {cut / 100}": Measure(*(own[cut - 1] for own in curve))
            for name, curve in curves.items()
            for cut in (10, 50)
        }

    rows = np.zeros(design.sizes.sum())
    truth = measures(design.population, Binary(rows, rows).bandwidth)

    def run(random: np.random.Generator) -> dict[str, Any]:
        found = measures(design.sample(random))
        return {name: np.array(own) - truth[name].value for name, own in found.items()}

    return run


def sweeps(design: Design, spread: float = 0.05) -> Run:
    """The paired difference between a calibrated method and a noisier, overconfident one.

    Seeds differ in each prediction, and by ``spread`` in the logarithm of their sharpness.
    """
    truth = _true_differences(design.centre, spread)

    def run(random: np.random.Generator) -> dict[str, Any]:
        sample = design.sample(random)
        intervals = _comparisons(sample, COMPARED).between(*_pair(random, sample, spread))
        return {
            f"Difference in {metric_name(metric)}": np.array([own.estimate, own.low, own.high])
            - (truth[metric] if own.reach < math.inf else math.nan)
            for metric, own in intervals.items()
        }

    return run


def unsteady_seeds(design: Design) -> Run:
    """Here the seeds matter more than the examples do."""
    run = sweeps(design, spread=0.2)
    return lambda random: {"The same, if seeds differ much": run(random)["Difference in NLL"]}


def resolution(design: Design) -> Run:
    """Whether the difference in accuracy between two equally good models is within what ``val`` is said to resolve.

    They disagree on up to a quarter of the examples, which is the most that the statement is made for.
    """

    def run(random: np.random.Generator) -> dict[str, Any]:
        sample = design.sample(random)
        noise = 1.1 * random.normal(size=(2, len(sample.groups)))[:, sample.originals]
        first, second = ((sample.log_odds + noise > 0) == sample.is_positive).mean(1)
        points = float(adequacy.resolution(effective_groups(sample.groups)).split()[-2])
        return {"What `val` can resolve": 100 * (first - second) + np.array([0, -points, points])}

    return run


def alarms(design: Design) -> Run:
    """Two calibrators are equally good: one is too high, and the other as much too low."""
    population = design.population

    def nll(sample: Sample, offset: float) -> np.ndarray:
        return np.logaddexp(0, np.where(sample.is_positive, -1, 1) * (sample.log_odds + offset))

    offsets = np.linspace(0, 2, 21)
    high = float(np.interp(nll(population, -1).mean(), [nll(population, own).mean() for own in offsets], offsets))

    def run(random: np.random.Generator) -> dict[str, float]:
        sample = design.sample(random)
        groups = torch.from_numpy(sample.groups)
        pair = [torch.from_numpy(nll(sample, offset)) for offset in (high, -1)]
        shipped, plain = (_trained(sample, [sample.log_odds + offset]) for offset in (high, -1))
        margin = _comparisons(sample, ["nll"]).between(shipped, plain)["nll"].reach
        is_harm = adequacy.is_harmful(*(own.scores["test"]["nll"] for own in (shipped, plain)), len(groups), margin)
        has_groups = effective_groups(groups) >= FEWEST_GROUPS
        return {
            "`calibrate` prefers a rival": is_clearly_worse(*pair, groups),
            "`calibrate` warns of clear harm": is_surely_worse(*pair, groups) if has_groups else math.nan,
            "A sweep warns of clear harm": is_harm if math.isfinite(margin) else math.nan,
            "Scores are called mismatched": bool(mismatched(sample.predictions(design.sample(random).log_odds))),
        }

    return run


def floor(design: Design, runs: int) -> float:
    """The stated floor over the ECE of a calibrated model, both as means."""

    def run(random: np.random.Generator) -> dict[str, float]:
        sample = design.sample(random)
        own = sample.predictions(sample.log_odds)
        return evaluate(own.logits, own.labels, groups=own.groups, only=("ece", FLOOR))

    scores = repeated(run, runs)
    return float(scores[FLOOR].mean() / scores["ece"].mean())


class Rate(NamedTuple):
    """How often an interval covered, or a test fired, in the ``given`` runs that it could be had in."""

    value: float
    promise: float
    given: int
    withheld: float
    width: float | None = None

    @classmethod
    def of(cls, name: str, outcomes: np.ndarray) -> "Rate":
        is_given = ~np.isnan(outcomes.reshape(len(outcomes), -1)).any(1)
        given, withheld = outcomes[is_given], 1 - is_given.mean()
        if outcomes.ndim == 1:
            return cls(given.mean() if len(given) else math.nan, _ALARMS[name], len(given), withheld)
        if not len(given):
            return cls(math.nan, 0.95, 0, withheld)
        error, low, high = given.T
        width = np.median(high - low) / (2 * np.quantile(np.abs(error), 0.95))
        return cls(np.mean((low <= 0) & (high >= 0)), 0.95, len(given), withheld, width)

    @property
    def is_kept(self) -> bool:
        """Unless so many misses, or alarms, would come by chance less than once in a hundred times."""
        faults, allowed = (self.value, self.promise) if self.width is None else (1 - self.value, 1 - self.promise)
        return not (self.given and binom.sf(round(faults * self.given) - 1, self.given, allowed) < 0.01)

    def __str__(self) -> str:
        if not self.given:
            return "unknown"
        parts = [f"{100 * self.value:.1f}", *([] if self.width is None else [f"x{self.width:.1f}"])]
        parts += [f"({self.withheld:.0%})"] * bool(self.withheld >= 0.005)
        return " ".join(parts + ["MISSED"] * (not self.is_kept))


def rates(simulation: Callable[[Design], Run], design: Design, runs: int) -> dict[str, Rate]:
    return {name: Rate.of(name, outcomes) for name, outcomes in repeated(simulation(design), runs).items()}


def _pair(random: np.random.Generator, sample: Sample, spread: float) -> list[Entrant]:
    def networks(sharpness: float, noise: float) -> list[np.ndarray]:
        own = random.normal(size=(SEEDS, len(sample.groups)))[:, sample.originals]
        return list(sharpness * np.exp(spread * random.normal(size=(SEEDS, 1))) * (sample.log_odds + noise * own))

    return [_trained(sample, networks(*own)) for own in ((1, 0.2), (1.6, 0.6))]


@cache
def _true_differences(centre: float, spread: float) -> dict[str, float]:
    def run(random: np.random.Generator) -> dict[str, float]:
        first, second = _pair(random, Design(np.ones(20_000, int), 0, centre).sample(random), spread)
        return {metric: first.scores["test"][metric] - second.scores["test"][metric] for metric in COMPARED}

    return {metric: values.mean() for metric, values in repeated(run, 60).items()}


def _trained(sample: Sample, networks: list[np.ndarray]) -> Entrant:
    """With one seed for each network's log-odds."""
    return Entrant("", "", tuple(HeldOut.of(object(), {"test": sample.predictions(own)}, COMPARED) for own in networks))


def _comparisons(sample: Sample, metrics: Sequence[str]) -> Comparisons:
    return Comparisons({"test": torch.from_numpy(sample.groups)}, {"test": 1}, metrics)


def main(runs: int) -> bool:
    print(f"| In % of {runs:,} runs | Promise | {' | '.join(DESIGNS)} |\n|---|{'--:|' * (len(DESIGNS) + 1)}")
    is_kept = True
    for simulation in (two_classes, sweeps, unsteady_seeds, resolution, alarms):
        columns = [rates(simulation, design, runs) for design in DESIGNS.values()]
        for name, first in columns[0].items():
            cells = [column[name] for column in columns]
            is_kept &= all(cell.is_kept for cell in cells)
            promise = "none" if math.isnan(first.promise) else f"{100 * first.promise:g}"
            print(f"| {name} | {promise} | {' | '.join(map(str, cells))} |", flush=True)
    floors = (f"{100 * floor(design, runs):.0f}" for design in DESIGNS.values())
    print(f"| The ECE's floor, in % of a calibrated model's ECE | 100 | {' | '.join(floors)} |")
    return is_kept


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else RUNS))
