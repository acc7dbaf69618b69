"""Peacock's Eq. 12 and 13: a combination's squared ECE should not exceed the mean of its components' squares."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from orchestrator.papers.side_by_side import SideBySide, largest
from orchestrator.report.drawing import Section
from orchestrator.report.table import Cell, Figure, Table
from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions
from trainables.criterion.recipe import PEACOCK
from trainables.metrics.names import FLOOR
from trainables.support.wording import counted

TITLE = "Is the combination bounded by its components?"
EXPLANATION = (
    "The Peacock paper rests on a bound: the squared ECE of a network trained on several losses is at most the mean "
    "squared ECE of networks trained on each alone, both before a calibrator (Eq. 12) and after it (Eq. 13). Where "
    "both sides are near the floor's square, chance decides."
)


@dataclass(frozen=True)
class Check:
    """Squared ECEs in points, one for each seed."""

    method: str
    split: str
    calibrator: str
    own: Sequence[float]
    of_components: Sequence[float]
    floor: Sequence[float]

    @property
    def holds(self) -> bool:
        return fmean(self.own) <= fmean(self.of_components)

    @property
    def equation(self) -> str:
        return "Eq. 12" if self.calibrator == "none" else f"Eq. 13, after {self.calibrator}"


def checks(outcome: Outcome, saved: SavedPredictions) -> list[Check]:
    """In the largest study that has a combination, and each of its components alone, on the same seeds."""
    named = largest(outcome, saved, "baselines", lambda study: study.compares_methods)
    subsets = largest(outcome, saved, "subsets", lambda study: study.compares_subsets)
    return next(filter(None, (list(_checks(side)) for side in (named, subsets) if side)), [])


def sections(outcome: Outcome, saved: SavedPredictions) -> Iterator[Section]:
    if own := checks(outcome, saved):
        yield Section(TITLE, [EXPLANATION, verdict(own)], tables=[table(own)])


def verdict(own: Sequence[Check]) -> str:
    failed = [f"{check.method} on {check.split} ({check.equation})" for check in own if not check.holds]
    if not failed:
        return f"The bound holds in all {len(own)} cases."
    return f"The bound fails in {len(failed)} of {counted(len(own), 'case')}: {'; '.join(failed)}."


def table(own: Sequence[Check]) -> Table:
    rows: list[list[Cell]] = [
        [
            *(check.method, check.split, check.equation, "holds" if check.holds else "FAILS"),
            *(Figure(values, 2) for values in (check.own, check.of_components, check.floor)),
            f"{sum(a <= b for a, b in zip(check.own, check.of_components, strict=True))} of {len(check.own)}",
        ]
        for check in own
    ]
    header = ["Combination", "Split", "Bound", "Verdict", "Its own", "Its components'", "Floor", "Seeds that hold"]
    return Table("bound", "Squared ECE, in points. The verdict is that of the means over seeds.", header, rows, 4)


def _checks(side: SideBySide) -> Iterator[Check]:
    by_components: dict[tuple[str, ...], list[str]] = {}
    for method, recipe in side.recipes.items():
        by_components.setdefault(recipe.components, []).append(method)
    testable = [names for names in by_components if len(names) > 1 and all((n,) in by_components for n in names)]
    if not testable:
        return
    names = PEACOCK if PEACOCK in testable else max(testable, key=len)
    parts = [by_components[name,][0] for name in names]
    for method in by_components[names]:
        for calibrator in ("none", side.post_hoc):
            if all(len(side.finished(own, calibrator).records) == side.planned(own) for own in (method, *parts)):
                yield from (_check(side, method, parts, split, calibrator) for split in side.outcome.reported)


def _check(side: SideBySide, method: str, parts: Sequence[str], split: str, calibrator: str) -> Check:
    def squares(own: str, metric: str = "ece") -> list[float]:
        return [value**2 for value in side.figure(own, split, metric, calibrator).values]

    means = [fmean(seed) for seed in zip(*map(squares, parts), strict=True)]
    return Check(method, split, calibrator, squares(method), means, squares(method, FLOOR))
