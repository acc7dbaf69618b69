"""95% bounds that hold with rare events, and with few or unequal groups. Where none would, they are NaN."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtrit

FEWEST_GROUPS = 5
"""With fewer, counted as if of one size, their spread says too little of the next group."""
_FEW_EVENTS = 5

Bounds = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Estimate:
    """A statistic of grouped rows, or an array of them."""

    value: np.ndarray
    variance: np.ndarray
    groups: np.ndarray
    """As many groups of one size would give as sure a mean."""
    examples: np.ndarray
    """As many independent rows would."""
    rows: np.ndarray
    freedom: np.ndarray
    """The variance's degrees of freedom."""

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, value: ArrayLike, errors: np.ndarray, sizes: np.ndarray, independent: ArrayLike) -> Self:
        """By the jackknife over groups, which are the first axis.

        ``errors`` is what each group adds to the error of ``value``, and ``sizes`` counts its rows that matter.
        ``independent`` is the variance that those rows would give without groups.
        """
        rows = sizes.sum(0)
        shares = sizes / rows
        groups = 1 / (shares**2).sum(0)
        variance = np.maximum((1 - 1 / groups) * ((errors / (1 - shares)) ** 2).sum(0), independent)
        examples = np.fmax(groups, rows * independent / variance)
        # The more a group's rows err together, the more the variance rests on the large groups (Satterthwaite, 1946).
        correlation = np.nan_to_num((rows / examples - 1) / (rows / groups - 1)).clip(0, 1)
        parts = sizes * (1 + correlation * (sizes - 1).clip(0))
        freedom = np.maximum(parts.sum(0) ** 2 / (parts**2).sum(0) - 1, 1)
        return cls(np.asarray(value), variance, groups, examples, rows, freedom)

    @classmethod
    @np.errstate(all="ignore")
    def mean(cls, sums: np.ndarray, sizes: np.ndarray, squares: ArrayLike) -> Self:
        """From each group's sum and number of rows, and the sum of all the rows' squares."""
        rows = sizes.sum(0)
        value = sums.sum(0) / rows
        return cls.of(value, (sums - value * sizes) / rows, sizes, (squares / rows - value**2).clip(0) / rows)

    @classmethod
    def mean_of_rows(cls, values: np.ndarray, groups: np.ndarray) -> Self:
        members = np.unique(groups, return_inverse=True)[1]
        return cls.mean(np.bincount(members, values), np.bincount(members), values @ values)

    def margin(self, level: float = 0.975) -> np.ndarray:
        """The one-sided error that chance stays under with probability ``level``, by Student's t."""
        return stdtrit(self.freedom, level) * np.sqrt(self.variance)

    def bounds(self, lowest: ArrayLike, highest: ArrayLike) -> Bounds:
        """For a mean of values between these limits: each is that of a sample with one more example at its limit.

        The sample's own spread would miss whatever is too rare to have occurred in it, and be zero if all of it agreed.
        """
        return self._bound(lowest, -1, 1 / self.examples), self._bound(highest, 1, 1 / self.examples)

    def bounds_of_count(self, lowest: ArrayLike, highest: ArrayLike) -> Bounds:
        """The same where rows lie at the limits themselves, as those behind a share do."""
        return self._bound(lowest, -1, self._weight_at(lowest)), self._bound(highest, 1, self._weight_at(highest))

    @np.errstate(all="ignore")
    def _weight_at(self, limit: ArrayLike) -> np.ndarray:
        """A few rows at a limit cannot show whether such rows come in whole groups, so one more weighs as a group."""
        events = np.nan_to_num(self.variance * self.examples * self.rows / (limit - self.value) ** 2, posinf=0)
        return (events / self.examples + _FEW_EVENTS / self.groups) / (events + _FEW_EVENTS)

    def _bound(self, limit: ArrayLike, side: int, weight: np.ndarray) -> np.ndarray:
        move = (limit - self.value) * weight / (1 + weight)
        margin = replace(self, variance=(self.variance / (1 + weight) + move**2) / (1 + weight)).margin()
        bound = side * np.minimum(side * (self.value + move) + margin, side * np.asarray(limit))
        return np.where(self.groups.round() >= FEWEST_GROUPS, bound, np.nan)


@np.errstate(all="ignore")
def chance_excess(gaps: np.ndarray, errors: np.ndarray, caution: float) -> float:
    """What chance may add to the sum of the sizes of ``gaps``, which have these standard errors.

    An ECE is such a sum. Chance raises it the more, the nearer a true gap is to zero, so each is taken to be
    ``caution`` standard errors nearer than it was measured.
    """
    z = (np.abs(gaps) / errors - caution).clip(0)
    return float(np.nansum(2 * errors * (np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi) - z * ndtr(-z))))
