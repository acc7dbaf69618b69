"""Prediction sets (Sadinle et al., 2019), and thresholds for an error or a recall (Angelopoulos et al., 2021).

All are promises about predictions, whatever the sizes of the groups that they come in. For the sets, a group is one
draw of conformal risk control (Angelopoulos et al., 2022). For the thresholds, the binomial test of Learn then Test
counts only as many rows as the groups are worth.

https://arxiv.org/abs/1609.00451
https://arxiv.org/abs/2110.01052
https://arxiv.org/abs/2208.02814
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import betainc

from trainables.errors import InputError
from trainables.metrics.groups import crowding_of, effective_groups
from trainables.support.wording import counted, listed

CONFIDENCE = 0.9
_SHARES = np.arange(1, 101) / 100
"""Of the rows, most confident first, that the thresholds under test accept."""
_STARTS = (0.1, 0.3, 0.6)
_SLACK = 1e-6
"""So that a probability which is computed again, in another batch, or printed, falls on the same side."""
_FEWEST_LABELS = 10
_MOST_LABELS = 10**8
_FEWEST_OF_A_CLASS = 5


@dataclass(frozen=True)
class Guarantees:
    """How a model did on the rows that may certify it. ``Seen.certifying`` says which those are."""

    labels: np.ndarray
    of_label: np.ndarray
    confidence: np.ndarray
    is_wrong: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(cls, probabilities: np.ndarray, labels: np.ndarray, groups: np.ndarray | None = None) -> Self:
        rows = np.arange(len(labels))
        members = rows if groups is None else pd.factorize(groups)[0]
        is_wrong = probabilities.argmax(1) != labels
        return cls(labels, probabilities[rows, labels], probabilities.max(1), is_wrong, members)

    @property
    def basis(self) -> str:
        """What they rest on, in words."""
        groups = len(np.unique(self.groups))
        if groups == len(self.labels):
            return counted(groups, "independent example")
        return f"{counted(len(self.labels), 'example')} in {counted(groups, 'independent group')}"

    def cutoffs(self, coverage: float, classes: int, by_class: bool = False) -> np.ndarray:
        """For each class, the least probability that puts it in a set. With too few rows it is 0."""
        _check_share(coverage, "coverage")
        if by_class:
            return np.array([self._cutoff(self.labels == label, coverage) for label in range(classes)])
        return np.full(classes, self._cutoff(np.ones(len(self.labels), bool), coverage))

    def threshold(
        self, max_error: float, confidence: float = CONFIDENCE, each_of: int = 0, above: float = 0
    ) -> float | None:
        """From each of a few starts, the threshold is lowered until a binomial test fails. They share the risk.

        With ``each_of``, the examples of each of that many classes must pass, so it holds at any class frequencies.
        Only thresholds ``above`` that confidence are tried.
        """
        risk = self._risk(max_error, confidence)
        thresholds = np.maximum(self._thresholds(), above + _SLACK)
        could_pass = passes = np.ones(len(thresholds), bool)
        for rows in [self.labels == label for label in range(each_of)] or [np.ones(len(self.labels), bool)]:
            at_best, worth, error = self._evidence(rows, thresholds, max_error)
            could_pass = could_pass & (_chance(at_best, 0 * error, max_error) <= risk)
            passes = passes & (_chance(worth, error, max_error) <= risk)
        certified = []
        for start in _STARTS:
            rungs = np.flatnonzero(could_pass & (start <= _SHARES))
            certified += thresholds[rungs][np.logical_and.accumulate(passes[rungs])].tolist()
        return min(certified, default=None)

    def shortfall(self, max_error: float, confidence: float = CONFIDENCE) -> str:
        """Why no threshold is certified, and what would change that."""
        opening = f"{self.basis} cannot certify an error of {100 * max_error:g}%"
        if (needed := self.examples_needed(max_error, confidence)) is not None:
            return f"{opening}. About {float(f'{max(needed, 1.25 * len(self.labels)):.2g}'):,.0f} would."
        best = self._at_the_starts(max_error)[1].min()
        return f"{opening}, and more may not: even its surest predictions are wrong about {best:.1%} of the time."

    def examples_needed(self, max_error: float, confidence: float = CONFIDENCE) -> float | None:
        """About how many like these would certify that error. ``None`` if even the surest are wrong too often."""
        risk = self._risk(max_error, confidence)
        worth, error = self._at_the_starts(max_error)
        for count in np.geomspace(_FEWEST_LABELS, _MOST_LABELS, 300):
            if (_chance(worth * count / len(self.labels), error, max_error) <= risk).any():
                return float(count)
        return None

    def recall_threshold(self, label: int, recall: float) -> float:
        """With ``CONFIDENCE``, at least ``recall`` of the class's examples give it this probability or more.

        It rises past one held-out example after another until a binomial test fails. With too few of them it is 0.
        """
        _check_share(recall, "recall")
        rows = np.flatnonzero(self.labels == label)
        rows = rows[np.argsort(self.of_label[rows], kind="stable")]
        count, allowed = len(rows), 1 - recall
        groups = self.groups[rows]
        sizes = np.bincount(groups)
        # Each further miss adds 1 to its group's excess of misses over those allowed.
        excess = pd.Series(groups).groupby(groups).cumcount().to_numpy() - allowed * sizes[groups]
        squares = allowed**2 * (sizes @ sizes) + np.append(0, (2 * excess + 1).cumsum())[:-1]
        worth = count**2 / np.maximum(sizes @ sizes, squares / (allowed * recall))
        passes = np.logical_and.accumulate(_chance(worth, np.arange(count) / count, allowed) <= 1 - CONFIDENCE)
        return float(self.of_label[rows[passes][-1]]) * (1 - 10 * _SLACK) if passes.any() else 0.0

    def recall_shortfall(self, label: int, recall: float, name: str) -> str:
        """Why ``recall_threshold`` is 0."""
        rows = self.groups[self.labels == label]
        needed = positives_needed(recall)
        found = f"{counted(len(rows), 'held-out example')} of '{name}'"
        if len(np.unique(rows)) < len(rows):
            found += f", whose groups are worth {effective_groups(rows):,} independent ones,"
        if len(rows) / crowding_of(rows) >= needed:
            return f"For a recall of {100 * recall:g}%, the {found} allow no threshold above 0."
        return f"{found} cannot certify a recall of {100 * recall:g}%. It takes at least {needed:,}."

    def left_out_of_sets(self, coverage: float, classes: Sequence[str]) -> str | None:
        """A word on the classes that pay for the average: their examples are missed three times as often, or mostly."""
        is_missed = self.of_label < self.cutoffs(coverage, len(classes))[0]
        if neglected := self._neglected(is_missed, min(0.5, max(0.25, 3 * (1 - coverage))), classes):
            return (
                f"The coverage of {100 * coverage:g}% is an average, and the sets miss {neglected}. Add --by-class (in "
                "Python, by_class=True) to cover each class."
            )
        return None

    def wrongly_accepted(self, threshold: float, classes: Sequence[str]) -> str | None:
        """Likewise, for the classes whose examples are often accepted as another."""
        if neglected := self._neglected(self.is_wrong & (self.confidence >= threshold), 0.33, classes):
            return (
                f"The certified error is an average, and it accepts as another class {neglected}. To catch a rare "
                "class, use --min-recall 0.9, or --coverage 0.9 --by-class (in Python, min_recall and by_class)."
            )
        return None

    def _neglected(self, fails: np.ndarray, share: float, classes: Sequence[str]) -> str:
        totals, failed = (np.bincount(own, minlength=len(classes)) for own in (self.labels, self.labels[fails]))
        chosen = np.flatnonzero((failed >= _FEWEST_OF_A_CLASS) & (failed >= share * totals)).tolist()
        return listed([f"{failed[k]:,} of the {totals[k]:,} held-out examples of '{classes[k]}'" for k in chosen], 3)

    def _cutoff(self, rows: np.ndarray, coverage: float) -> float:
        """It allows for one more group, as large as any, all of whose rows are missed."""
        falling = np.sort(self.of_label[rows])[::-1]
        largest = np.bincount(self.groups[rows], minlength=1).max().clip(1)
        rank = math.ceil((len(falling) + largest) * coverage - 1e-9)
        return float(falling[rank - 1]) * (1 - 10 * _SLACK) if rank <= len(falling) else 0.0

    def _thresholds(self) -> np.ndarray:
        falling = np.sort(self.confidence)[::-1]
        return falling[np.ceil(_SHARES * len(falling) - 1e-9).astype(int) - 1] - _SLACK

    def _at_the_starts(self, max_error: float) -> tuple[np.ndarray, np.ndarray]:
        """What the accepted rows are worth, and their error. A run without a mistake is partly luck."""
        starts = self._thresholds()[np.isin(_SHARES, _STARTS)]
        _, worth, error = self._evidence(np.ones(len(self.labels), bool), starts, max_error)
        return worth, np.minimum(error + 0.5 / worth, 1)

    def _evidence(self, rows: np.ndarray, thresholds: np.ndarray, max_error: float) -> tuple[np.ndarray, ...]:
        """For each threshold: how many independent rows those accepted are worth at best, and in fact; and their error.

        At best a group's rows are right or wrong together (Kish, 1965). They are worth less still if the mistakes
        gather in the large groups.
        """
        order = np.flatnonzero(rows)[np.argsort(-self.confidence[rows], kind="stable")]
        accepted = np.searchsorted(-self.confidence[order], -thresholds, "right")

        def total(values: np.ndarray) -> np.ndarray:
            return np.append(0, values.cumsum())[accepted]

        def squared_group_totals(values: np.ndarray) -> np.ndarray:
            running = pd.Series(values).groupby(self.groups[order]).cumsum().to_numpy()
            return total(running**2 - (running - values) ** 2)

        wrong = self.is_wrong[order].astype(float)
        sizes = np.maximum(squared_group_totals(np.ones(len(order))), 1)
        spread = squared_group_totals(wrong - max_error) / (max_error * (1 - max_error))
        return accepted**2 / sizes, accepted**2 / np.maximum(sizes, spread), total(wrong) / np.maximum(accepted, 1)

    @staticmethod
    def _risk(max_error: float, confidence: float) -> float:
        _check_share(max_error, "largest error")
        _check_share(confidence, "confidence")
        return (1 - confidence) / len(_STARTS)


def accepted_needed(max_error: float) -> int:
    """The fewest independent examples that can certify an error, if all are accepted and none is wrong."""
    return math.ceil(math.log(Guarantees._risk(max_error, CONFIDENCE)) / math.log(1 - max_error))


def positives_needed(recall: float) -> int:
    """The fewest independent examples of a class that can certify its recall. More certify a higher threshold."""
    _check_share(recall, "recall")
    return math.ceil(math.log(1 - CONFIDENCE) / math.log(recall) - 1e-9)


def _chance(rows: np.ndarray, error: np.ndarray, max_error: float) -> np.ndarray:
    """Of so low an error on so many rows, were the true one ``max_error``. The rows need not be a whole number."""
    return betainc(np.maximum(rows * (1 - error), 1e-9), rows * error + 1, 1 - max_error)


def _check_share(value: float, what: str) -> None:
    if not 0 < value < 1:
        raise InputError(f"The {what} must lie between 0 and 1, as 0.9 does for 90%. Got {value:g}.")
