"""Measures of the positive class's probability, where there are two classes, and their 95% intervals."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import expit
from torch import Tensor

from trainables.metrics.bins import BINS
from trainables.metrics.bounds import Bounds, Estimate, chance_excess
from trainables.metrics.weights import deal_lots
from trainables.support.seeding import generator

THRESHOLDS = np.arange(1, 100) / 100
SCORES = ("auroc", "average_precision", "positive_ece", "intercept", "slope")
_ODDS = THRESHOLDS / (1 - THRESHOLDS)
_CELLS = len(THRESHOLDS) + 1
_LARGEST_LOG_ODDS = 30
_NEWTON_STEPS = 50
_FEWEST_NEARBY = 3


class Measure(NamedTuple):
    """A number, or one for each of ``THRESHOLDS``. The bounds are NaN where the data is too little to give them."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, value: np.ndarray, bounds: Bounds) -> Self:
        return cls(value, np.minimum(bounds[0], value), np.maximum(bounds[1], value))

    @classmethod
    def within(cls, estimate: Estimate, lowest: float = 0, highest: float = 1) -> Self:
        return cls.of(estimate.value, estimate.bounds(lowest, highest))

    @classmethod
    def counted(cls, estimate: Estimate, lowest: ArrayLike = 0, highest: ArrayLike = 1) -> Self:
        return cls.of(estimate.value, estimate.bounds_of_count(lowest, highest))


class Binary:
    """Rows with the same number in ``groups`` are not independent. What needs both classes is NaN without them."""

    def __init__(self, log_odds: np.ndarray, is_positive: np.ndarray, groups: np.ndarray | None = None) -> None:
        self._log_odds = log_odds.clip(-_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)
        self._positive = is_positive.astype(float)
        self._negative = 1 - self._positive
        self._probabilities = expit(log_odds)
        self._ranks = np.unique(-log_odds, return_inverse=True)[1]
        self._cells = np.searchsorted(THRESHOLDS, self._probabilities, "right")
        sources = torch.arange(len(log_odds)) if groups is None else torch.as_tensor(groups)
        self._lots = deal_lots(sources, generator("lots")).numpy()
        self._sizes = np.bincount(self._lots)[:, None]

    @classmethod
    def of(cls, logits: Tensor, labels: Tensor, positive: int, groups: Tensor | None = None) -> Self:
        log_odds = logits[:, positive].double() - logits[:, 1 - positive].double()
        return cls(log_odds.numpy(), (labels == positive).numpy(), None if groups is None else groups.numpy())

    def scores(self) -> dict[str, float]:
        return {name: float(getattr(self, name)().value) for name in SCORES}

    @np.errstate(all="ignore")
    def auroc(self) -> Measure:
        """Its variance is from each row's share of the other class that it outranks, as DeLong's (1988) is."""
        positives, negatives = (np.bincount(self._ranks, own) / own.sum() for own in (self._positive, self._negative))
        outranked_by = (positives.cumsum() - positives / 2)[self._ranks]
        outranks = 1 - (negatives.cumsum() - negatives / 2)[self._ranks]
        value = self._negative @ outranked_by / self._negative.sum()
        errors = self._positive * (outranks - value) / self._positive.sum()
        errors += self._negative * (outranked_by - value) / self._negative.sum()
        return Measure.within(self._estimate(value, errors))

    @np.errstate(all="ignore")
    def average_precision(self) -> Measure:
        positives = np.bincount(self._ranks, self._positive)
        alarms = np.bincount(self._ranks).cumsum()
        precision = positives.cumsum() / alarms
        value = positives @ precision / positives.sum()
        # A row also moves the precision of every positive that ranks no higher.
        raised, lowered = ((own * positives / alarms)[::-1].cumsum()[::-1] for own in (1, precision))
        errors = self._positive * (precision - value + raised)[self._ranks] - lowered[self._ranks]
        return Measure.within(self._estimate(value, errors / positives.sum()))

    @np.errstate(all="ignore")
    def positive_ece(self) -> Measure:
        """The interval is for the ECE on endless data, so it reaches down by what chance adds."""
        bins = (self._probabilities * BINS).astype(int).clip(max=BINS - 1)
        residuals = self._probabilities - self._positive
        sums = self._by_lot(residuals, bins, BINS)
        spreads = residuals**2, self._probabilities * (1 - self._probabilities)
        seen, expected = (np.bincount(bins, own, BINS) for own in spreads)  # a few rows may all agree
        gaps = Estimate.mean(sums, self._sizes, np.maximum(seen, expected))
        ece = Estimate.mean(sums @ np.sign(gaps.value), self._sizes[:, 0], residuals @ residuals)
        low, high = ece.bounds(0, 1)
        excess = chance_excess(gaps.value, np.sqrt(gaps.variance), caution=2)
        return Measure.of(ece.value, ((low - excess).clip(0), high))

    def intercept(self) -> Measure:
        """With the slope held at 1."""
        return self._last_coefficient(np.ones((len(self._log_odds), 1)), self._log_odds)

    def slope(self) -> Measure:
        return self._last_coefficient(np.column_stack([np.ones_like(self._log_odds), self._log_odds]), 0)

    def sensitivity(self) -> Measure:
        return _share(self._found, self._by_lot(self._positive))

    def specificity(self) -> Measure:
        negatives = self._by_lot(self._negative)
        return _share(negatives - self._false_alarms, negatives)

    def net_benefit(self) -> Measure:
        """Of Vickers and Elkin (2006)."""
        squares = self._found.sum(0) + _ODDS**2 * self._false_alarms.sum(0)
        return Measure.counted(Estimate.mean(self._found - _ODDS * self._false_alarms, self._sizes, squares), -_ODDS)

    def treat_all(self) -> np.ndarray:
        """The net benefit of acting on everyone."""
        return self._positive.mean() - _ODDS * self._negative.mean()

    @np.errstate(all="ignore")
    def observed(self, bandwidth: float | None = None) -> Measure:
        """The share that is positive near each probability.

        The residuals are smoothed, so that a calibrated model lies on the diagonal even near its ends.
        """
        centres = (np.arange(_CELLS) + 0.5) / _CELLS
        kernel = np.exp(-0.5 * ((centres[:, None] - THRESHOLDS) / (bandwidth or self.bandwidth)) ** 2)
        residuals = self._positive - self._probabilities
        nearby, sums = (self._by_lot(own, self._cells, _CELLS) @ kernel for own in (None, residuals))
        squares = np.bincount(self._cells, residuals**2, _CELLS) @ kernel**2
        weight = nearby.sum(0)
        gap = np.where(weight >= _FEWEST_NEARBY, sums.sum(0) / weight, np.nan)
        gaps = Estimate.of(gap, (sums - gap * nearby) / weight, nearby, squares / weight**2)
        return Measure(*((THRESHOLDS + own).clip(0, 1) for own in Measure.counted(gaps, -THRESHOLDS, 1 - THRESHOLDS)))

    @property
    def bandwidth(self) -> float:
        return float(0.3 * len(self._log_odds) ** -0.2)

    @cached_property
    def _found(self) -> np.ndarray:
        return self._reaching(self._positive)

    @cached_property
    def _false_alarms(self) -> np.ndarray:
        return self._reaching(self._negative)

    def _reaching(self, members: np.ndarray) -> np.ndarray:
        """Lots x thresholds: how many of these rows reach it."""
        counts = self._by_lot(members, self._cells, _CELLS).cumsum(1)
        return counts[:, -1:] - counts[:, :-1]

    def _by_lot(self, values: np.ndarray | None, cells: np.ndarray | int = 0, size: int = 1) -> np.ndarray:
        """Lots x ``size``: the sum of ``values`` in each cell, or without them its number of rows."""
        return np.bincount(self._lots * size + cells, values, len(self._sizes) * size).reshape(-1, size)

    def _estimate(self, value: float, errors: np.ndarray, expected: np.ndarray | None = None) -> Estimate:
        """From what each row adds to the error and, if a model says, what it should add to the variance.

        It is as sure as the fewest groups allow: those of either class, or those that hold the variance.
        """
        weights = [self._positive, self._negative]
        independent = errors @ errors
        if expected is not None:
            independent = max(independent, expected.sum())
            weights.append(expected * expected.sum() / (expected @ expected))
        by_lot = np.bincount(self._lots, errors)
        estimates = (Estimate.of(value, by_lot, np.bincount(self._lots, own), independent) for own in weights)
        return min(estimates, key=lambda estimate: float(np.nan_to_num(estimate.groups)))

    def _last_coefficient(self, design: np.ndarray, offset: np.ndarray | float) -> Measure:
        """Of a logistic regression, by Newton's method with bounded steps. NaN where the classes are separable."""
        coefficients = np.zeros(design.shape[1])
        for _ in range(_NEWTON_STEPS):
            fitted = expit(design @ coefficients + offset)
            curvature = (design.T * (fitted * (1 - fitted))) @ design
            if not np.linalg.det(curvature) > 1e-9:
                break
            inverse = np.linalg.inv(curvature)
            step = inverse @ (design.T @ (self._positive - fitted))
            coefficients += step / max(1, np.abs(step).max())
            if np.abs(step).max() < 1e-7:
                pull = design @ inverse[-1]
                errors = pull * (self._positive - fitted)
                estimate = self._estimate(coefficients[-1], errors, pull**2 * fitted * (1 - fitted))
                # As a mean over the rows, each of which stands for a value of the coefficient.
                values = estimate.value + estimate.rows * errors
                return Measure.within(estimate, values.min(), values.max())
        return Measure(*np.full(3, np.nan))


def _share(counts: np.ndarray, sizes: np.ndarray) -> Measure:
    return Measure.counted(Estimate.mean(counts, sizes, counts.sum(0)))
