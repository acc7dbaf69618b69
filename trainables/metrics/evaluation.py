"""Accuracy and calibration errors, computed in float64 over a whole split."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from trainables.errors import InputError, unknown
from trainables.metrics.groups import design_effects
from trainables.metrics.names import FLOOR, METRICS
from trainables.metrics.probabilities import refuse_probabilities
from trainables.metrics.smooth import GRID, smooth_ece

BINS = 15
_CHUNK_VALUES = 1 << 17


@dataclass(frozen=True)
class Bins:
    """Per bin: how many scores fell in it, their mean, and their mean outcome. Empty bins hold 0."""

    count: Tensor
    confidence: Tensor
    accuracy: Tensor

    @classmethod
    def of(cls, scores: Tensor, outcomes: Tensor, edges: Tensor, include_lowest: bool = True) -> "Bins":
        """Bin b is ``(edges[b], edges[b+1]]``; with ``include_lowest`` bin 0 also holds ``edges[0]``."""
        if not include_lowest:
            above = scores > edges[0]
            scores = scores[above]
            outcomes = outcomes[above]
        index = torch.bucketize(scores, edges[1:-1])
        size = len(edges) - 1
        count = index.bincount(minlength=size)
        return cls(
            count,
            index.bincount(scores, size) / count.clamp(min=1),
            index.bincount(outcomes, size) / count.clamp(min=1),
        )

    @property
    def gap(self) -> Tensor:
        return self.confidence - self.accuracy

    def total(self, values: Tensor) -> float:
        return float((self.count * values).sum())

    def chance_gap(self, design_effect: Tensor | float = 1) -> Tensor:
        """The mean size of ``gap`` under perfect calibration, by de Moivre's formula for a binomial count.

        As many rows as ``design_effect`` count as one.
        """
        n = (self.count.double() / design_effect).clamp(min=1)
        p = self.confidence.clamp(1e-15, 1 - 1e-15)
        k = (n * p).floor() + 1
        log_choose = (n + 1).lgamma() - (k + 1).lgamma() - (n - k + 1).lgamma()
        return 2 * k / n * (log_choose + k * p.log() + (n - k + 1) * (-p).log1p()).exp()


def equal_width_edges(bins: int) -> Tensor:
    return torch.arange(bins + 1, dtype=torch.float64) / bins


def equal_mass_edges(ordered: Tensor, bins: int) -> Tensor:
    """Edges that interpolate the sorted scores at positions ``b * N / bins``."""
    position = (torch.arange(bins + 1) * len(ordered)).clamp(max=(len(ordered) - 1) * bins)
    below = position // bins
    above = (below + 1).clamp(max=len(ordered) - 1)
    return ordered[below] + (ordered[above] - ordered[below]) * (position % bins).double() / bins


def grid_cell(confidence: Tensor) -> Tensor:
    return (confidence * GRID).long().clamp(max=GRID - 1)


def top_label(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's confidence, and 1 where its prediction is right."""
    return logits.double().softmax(1).amax(1), (logits.argmax(1) == labels).double()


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
    return _Scorer(z, y, _checked_groups(groups, len(y)), bins, include_lowest, names).scores()


def score_logits(logits: Tensor, labels: Tensor, groups: Tensor | None = None) -> dict[str, float]:
    """``evaluate`` for a network's own outputs, which are its logits even if they look like probabilities."""
    z, y = checked(logits, labels)
    return _Scorer(z, y, _checked_groups(groups, len(y)), BINS, True, (*METRICS, FLOOR)).scores()


class _Scorer:
    """One pass over the logits, in chunks that fit the processor's cache, and then a method for each score."""

    def __init__(
        self,
        logits: Tensor,
        labels: Tensor,
        groups: np.ndarray | None,
        bins: int,
        include_lowest: bool,
        names: Sequence[str],
    ) -> None:
        self._names = names
        self._n, classes = logits.shape
        self._groups = groups
        self._bins = bins
        self._include_lowest = include_lowest
        self._edges = equal_width_edges(bins)
        self._class_gaps = torch.zeros(classes, bins, dtype=torch.float64)
        self._confidence, self._correct = torch.empty(2, self._n, dtype=torch.float64)
        self._nll = self._brier = 0.0
        step = max(1, _CHUNK_VALUES // classes)
        for rows in (slice(start, start + step) for start in range(0, self._n, step)):
            chunk = logits[rows].to(torch.float64, copy=True)
            truth = labels[rows, None]
            # With few classes, PyTorch's own argmax and log_softmax take several times as long as this.
            predicted = torch.from_numpy(chunk.numpy().argmax(1, keepdims=True))
            true_logit = chunk.sub_(chunk.gather(1, predicted)).gather(1, truth)
            total = chunk.exp_().sum(1, keepdim=True)
            self._nll += float((total.log() - true_logit).sum())
            self._confidence[rows] = 1 / total[:, 0]
            self._correct[rows] = (predicted == truth)[:, 0]
            if "sce" in names or "brier" in names:
                self._add_by_class(chunk.div_(total), truth)

    def scores(self) -> dict[str, float]:
        return {name: float(getattr(self, name)()) for name in self._names}

    def accuracy(self) -> Tensor:
        return self._correct.mean()

    def nll(self) -> float:
        return self._nll / self._n

    def brier(self) -> float:
        return self._brier / self._n

    def ece(self) -> float:
        return self._width.total(self._width.gap.abs()) / self._n

    def adaece(self) -> float:
        edges = equal_mass_edges(self._sorted[0], self._bins)
        mass = Bins.of(self._confidence, self._correct, edges, self._include_lowest)
        return mass.total(mass.gap.abs()) / self._n

    def sce(self) -> Tensor:
        return self._class_gaps.abs().sum(1).mean() / self._n

    def oe(self) -> float:
        return self._width.total(self._width.confidence * self._width.gap.relu()) / self._n

    def mce(self) -> Tensor:
        return self._width.gap.abs().max()

    def kse(self) -> Tensor:
        ordered, order = self._sorted
        last_of_tie = torch.cat([ordered[1:] != ordered[:-1], torch.tensor([True])])
        return (ordered - self._correct[order]).cumsum(0)[last_of_tie].abs().max() / self._n

    def smece(self) -> float:
        residuals = grid_cell(self._confidence).bincount(self._confidence - self._correct, GRID)
        return smooth_ece(residuals.numpy() / self._n)

    def ece_floor(self) -> float:
        return self._width.total(self._width.chance_gap(self._design_effects())) / self._n

    def _design_effects(self) -> Tensor | float:
        if self._groups is None:
            return 1
        bins = torch.bucketize(self._confidence, self._edges[1:-1]).numpy()
        residuals = (self._confidence - self._correct).numpy()
        return torch.from_numpy(design_effects(residuals, bins, self._groups, self._bins))

    @cached_property
    def _width(self) -> Bins:
        return Bins.of(self._confidence, self._correct, self._edges, self._include_lowest)

    @cached_property
    def _sorted(self) -> tuple[Tensor, Tensor]:
        return self._confidence.sort()

    def _add_by_class(self, probs: Tensor, truth: Tensor) -> None:
        """Fewer than ``bins`` values of a row can lie above the first bin, so only those are looked up."""
        classes = probs.shape[1]
        flat = probs.view(-1)
        high = torch.from_numpy(np.flatnonzero(flat.numpy() > float(self._edges[1])))
        cells = high % classes * self._bins + torch.bucketize(flat[high], self._edges[1:-1])
        errors = probs.scatter_add_(1, truth, probs.new_full(truth.shape, -1))
        self._brier += float(flat @ flat)
        self._class_gaps.view(-1).index_add_(0, cells, flat[high])
        flat[high] = 0
        self._class_gaps[:, 0] += errors.sum(0)


def _checked_groups(groups: Tensor | ArrayLike | None, rows: int) -> np.ndarray | None:
    if groups is None:
        return None
    names = np.asarray(groups.cpu() if isinstance(groups, Tensor) else groups)
    if names.shape != (rows,):
        raise InputError(f"Expected a group for each of the {rows} rows, got the shape {names.shape}.")
    return names.astype(str) if names.dtype == object else names


def checked(logits: Tensor | ArrayLike, labels: Tensor | ArrayLike) -> tuple[Tensor, Tensor]:
    """Logits and labels as CPU tensors, or an error that says what is wrong with them."""
    z = torch.as_tensor(logits).detach().cpu().contiguous()
    y = torch.as_tensor(labels).cpu()
    if z.ndim != 2 or z.shape[1] < 2 or not len(z) or y.shape != z.shape[:1]:
        raise InputError(
            f"Expected N x K logits (N >= 1, K >= 2) and N labels, got {tuple(z.shape)} and {tuple(y.shape)}. "
            "For a binary model with one logit z, pass the two columns [0, z]."
        )
    whole = y.long()
    if (whole != y).any() or whole.min() < 0 or whole.max() >= z.shape[1]:
        raise InputError(f"Labels must be whole numbers from 0 to {z.shape[1] - 1}, the logits' columns.")
    if not z.amax(1).isfinite().all():
        raise InputError("The logits hold NaN or infinity. Check the model that produced them.")
    return z, whole
