"""Accuracy and calibration errors, computed in float64 over a whole split.

Each metric is written once, as a function of weighted means over the rows. A bootstrap draw is one set of weights.
"""

from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from trainables.errors import unknown
from trainables.metrics.bins import BINS, Bins, equal_mass_edges, equal_width_edges
from trainables.metrics.checks import checked, checked_groups, refuse_probabilities
from trainables.metrics.groups import design_effects
from trainables.metrics.names import FLOOR, METRICS, NEED_LOGITS
from trainables.metrics.smooth import GRID, smooth_ece
from trainables.metrics.weights import Weights

_CHUNK_VALUES = 1 << 17
_KSE_STEPS = 200


def evaluate(
    logits: Tensor | ArrayLike,
    labels: Tensor | ArrayLike,
    *,
    groups: Tensor | ArrayLike | None = None,
    bins: int = BINS,
    include_lowest: bool = True,
    only: str | Iterable[str] = (*METRICS, FLOOR),
) -> dict[str, float]:
    """Score N x K logits against N labels: accuracy, nll, brier, ece, adaece, sce, oe, mce, kse and smece.

    ``ece_floor`` is the ECE to expect by chance from a perfectly calibrated model with these confidences. It is
    higher where rows err together, so name each row's patient, image or original in ``groups``.
    Results are fractions and nats. For probabilities, pass their logarithm; ``-inf`` is allowed.
    ``include_lowest=False`` leaves the least confident samples out of AdaECE, as the papers' code does.
    ``only`` names the scores to compute, which saves time on large arrays.
    """
    names = [only] if isinstance(only, str) else list(only)
    for name in set(names) - {*METRICS, FLOOR}:
        raise unknown("metric", name, [*METRICS, FLOOR])
    z, y = checked(logits, labels)
    refuse_probabilities(z)
    return _scores(z, y, groups, names, bins, include_lowest)


def score_logits(logits: Tensor, labels: Tensor, groups: Tensor | None = None) -> dict[str, float]:
    """``evaluate`` for a network's own outputs, which are its logits even if they look like probabilities."""
    return _scores(*checked(logits, labels), groups, (*METRICS, FLOOR), BINS, True)


def _scores(
    logits: Tensor,
    labels: Tensor,
    groups: Tensor | ArrayLike | None,
    names: Collection[str],
    bins: int,
    include_lowest: bool,
) -> dict[str, float]:
    members = checked_groups(groups, len(labels))
    scorer = Scorer.of(logits, labels, names, bins=bins, include_lowest=include_lowest)
    return {name: scorer.ece_floor(members) if name == FLOOR else float(scorer.score(name)) for name in names}


class Outcomes(NamedTuple):
    """What most metrics need of each prediction: three numbers, however many classes there are."""

    confidence: Tensor
    correct: Tensor
    nll: Tensor

    @classmethod
    def of(cls, logits: Tensor, labels: Tensor, also: Callable[[slice, Tensor], None] | None = None) -> Self:
        """One pass, in chunks that fit the processor's cache. ``also`` gets each chunk's rows and probabilities."""
        confidence, correct, nll = torch.empty(3, len(labels), dtype=torch.float64)
        step = max(1, _CHUNK_VALUES // logits.shape[1])
        for rows in (slice(start, start + step) for start in range(0, len(labels), step)):
            chunk = logits[rows].detach().to(torch.float64, copy=True, memory_format=torch.contiguous_format)
            truth = labels[rows, None]
            # With few classes, PyTorch's own argmax and log_softmax take several times as long as this.
            predicted = torch.from_numpy(chunk.numpy().argmax(1, keepdims=True))
            true_logit = chunk.sub_(chunk.gather(1, predicted)).gather(1, truth)
            total = chunk.exp_().sum(1, keepdim=True)
            confidence[rows] = 1 / total[:, 0]
            correct[rows] = (predicted == truth)[:, 0]
            nll[rows] = (total.log() - true_logit)[:, 0]
            if also:
                also(rows, chunk.div_(total))
        return cls(confidence, correct, nll)


class _ClassErrors:
    """Gathers what the Brier score and the classwise ECE need of every class's probability."""

    def __init__(self, labels: Tensor, classes: int, weights: Weights, bins: int) -> None:
        self._labels = labels
        self._weights = weights
        self._edges = equal_width_edges(bins)[1:-1]
        self.squares = torch.empty(len(labels), dtype=torch.float64)
        self.sums = torch.zeros(weights.lots, classes, bins, dtype=torch.float64)

    def add(self, rows: slice, probs: Tensor) -> None:
        """Few values of a row can lie above the first bin, so only those are looked up."""
        _, classes, bins = self.sums.shape
        flat = probs.view(-1)
        high = torch.from_numpy(np.flatnonzero(flat.numpy() > float(self._edges[0] if bins > 1 else 1)))
        cells = high % classes * bins + torch.bucketize(flat[high], self._edges)
        truth = self._labels[rows, None]
        errors = probs.scatter_add_(1, truth, probs.new_full(truth.shape, -1))
        self.squares[rows] = torch.from_numpy(np.einsum("ij,ij->i", errors.numpy(), errors.numpy()))
        high_errors = flat[high]
        flat[high] = 0
        if (lot_of_row := self._weights.lot_of_row) is None:
            self.sums[0, :, 0] += errors.sum(0)
        else:
            self.sums[:, :, 0].index_add_(0, lot_of_row[rows], errors)
            cells += lot_of_row[rows][high // classes] * classes * bins
        self.sums.view(-1).index_add_(0, cells, high_errors)


class Scorer:
    """One model's metrics. Each has a value for every draw of the ``weights``, which by default count each row once.

    Equal-mass bins and the smooth ECE's bandwidth are those of all the rows, in every draw.
    """

    def __init__(
        self,
        outcomes: Outcomes,
        weights: Weights | None = None,
        bins: int = BINS,
        include_lowest: bool = True,
        by_class: _ClassErrors | None = None,
    ) -> None:
        self.outcomes = outcomes
        self._confidence, self._correct, self._nll = outcomes
        self._residual = self._confidence - self._correct
        self._weights = weights or Weights.once(len(self._nll))
        self._bins = bins
        self._include_lowest = include_lowest
        self._by_class = by_class

    @classmethod
    def of(
        cls,
        logits: Tensor,
        labels: Tensor,
        metrics: Collection[str] = METRICS,
        weights: Weights | None = None,
        bins: int = BINS,
        include_lowest: bool = True,
    ) -> Self:
        """Only this can give the metrics in ``NEED_LOGITS``, and only those among ``metrics``."""
        weights = weights or Weights.once(len(labels))
        by_class = None if NEED_LOGITS.isdisjoint(metrics) else _ClassErrors(labels, logits.shape[1], weights, bins)
        outcomes = Outcomes.of(logits, labels, by_class.add if by_class else None)
        return cls(outcomes, weights, bins, include_lowest, by_class)

    def score(self, metric: str) -> Tensor:
        return getattr(self, metric)()

    def accuracy(self) -> Tensor:
        return self._weights.mean(self._correct)

    def nll(self) -> Tensor:
        return self._weights.mean(self._nll)

    def brier(self) -> Tensor:
        assert self._by_class is not None
        return self._weights.mean(self._by_class.squares)

    def ece(self) -> Tensor:
        return self.shares_of_ece.abs().sum(1)

    def adaece(self) -> Tensor:
        residual = self._residual if self._include_lowest else self._residual * (self._confidence > self._sorted[0])
        return self._weights.shares(residual, self._quantile(self._bins), self._bins).abs().sum(1)

    def sce(self) -> Tensor:
        return self.class_errors().mean(1)

    def oe(self) -> Tensor:
        return (self._weights.shares(self._confidence, self._bin, self._bins) * self._gaps.relu()).sum(1)

    def mce(self) -> Tensor:
        return self._gaps.abs().amax(1)

    def kse(self) -> Tensor:
        """A step for every distinct confidence. Lots get fewer, since each needs a sum for each step."""
        if self._weights.lots == 1:
            distinct, steps = self._confidence.unique(return_inverse=True)
            count = len(distinct)
        else:
            steps, count = self._quantile(_KSE_STEPS), _KSE_STEPS
        return self._weights.shares(self._residual, steps, count).cumsum(1).abs().amax(1)

    def smece(self) -> Tensor:
        cells = (self._confidence * GRID).long().clamp(max=GRID - 1)
        whole = cells.bincount(self._residual, GRID) / len(cells)
        return torch.from_numpy(smooth_ece(self._weights.shares(self._residual, cells, GRID).numpy(), whole.numpy()))

    def class_errors(self) -> Tensor:
        """Draws x classes: the ECE of each class's own probability."""
        assert self._by_class is not None
        return torch.stack([self._weights.of_sums(sums).abs().sum(1) for sums in self._by_class.sums.unbind(1)], 1)

    def ece_floor(self, groups: np.ndarray | None = None) -> float:
        """Of all the rows, whatever the weights."""
        bins = Bins.of(self._confidence, self._correct, equal_width_edges(self._bins))
        effects: Tensor | float = 1
        if groups is not None:
            effects = torch.from_numpy(design_effects(self._residual.numpy(), self._bin.numpy(), groups, self._bins))
        return bins.total(bins.chance_gap(effects)) / len(self._confidence)

    @cached_property
    def shares_of_ece(self) -> Tensor:
        """Draws x bins: each bin's gap, with its sign, times its share of the rows."""
        return self._weights.shares(self._residual, self._bin, self._bins)

    @cached_property
    def _gaps(self) -> Tensor:
        sizes = self._weights.shares(torch.ones_like(self._residual), self._bin, self._bins)
        return self.shares_of_ece / sizes.clamp(min=1e-300)

    @cached_property
    def _bin(self) -> Tensor:
        return torch.bucketize(self._confidence, equal_width_edges(self._bins)[1:-1])

    @cached_property
    def _sorted(self) -> Tensor:
        return torch.from_numpy(np.sort(self._confidence.numpy()))

    def _quantile(self, count: int) -> Tensor:
        return torch.bucketize(self._confidence, equal_mass_edges(self._sorted, count)[1:-1])
