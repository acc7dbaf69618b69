"""Accuracy and calibration errors, computed in float64 over a whole split."""

from dataclasses import dataclass

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from trainables.errors import InputError
from trainables.scores import FLOOR
from trainables.smooth import GRID, smooth_ece

_CHUNK_VALUES = 1 << 19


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
            scores, outcomes = scores[above], outcomes[above]
        index, size = torch.bucketize(scores, edges[1:-1]), len(edges) - 1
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

    @property
    def chance_gap(self) -> Tensor:
        """The mean size of ``gap`` under perfect calibration, by de Moivre's formula for a binomial count."""
        n, p = self.count.double().clamp(min=1), self.confidence.clamp(1e-15, 1 - 1e-15)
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
    logits: Tensor | ArrayLike, labels: Tensor | ArrayLike, *, bins: int = 15, include_lowest: bool = True
) -> dict[str, float]:
    """Score N x K logits against N labels: accuracy, nll, brier, ece, adaece, sce, oe, mce, kse and smece.

    ``ece_floor`` is the ECE to expect by chance from a perfectly calibrated model with these confidences.
    Results are fractions and nats. For probabilities, pass their logarithm; ``-inf`` is allowed.
    ``include_lowest=False`` leaves the least confident samples out of AdaECE, as the papers' code does.
    """
    z, y = checked(logits, labels)
    n, classes = z.shape
    edges = equal_width_edges(bins)
    class_gaps = torch.zeros(classes * bins, dtype=torch.float64)
    offsets = torch.arange(classes) * bins
    confidence, correct = torch.empty(2, n, dtype=torch.float64)
    nll = brier = 0.0
    step = max(1, _CHUNK_VALUES // classes)
    for start in range(0, n, step):
        rows = slice(start, start + step)
        log_probs = z[rows].double().log_softmax(1)
        nll -= float(log_probs.gather(1, y[rows, None]).sum())
        probs = log_probs.exp_()
        confidence[rows], correct[rows] = probs.amax(1), z[rows].argmax(1) == y[rows]
        cell = torch.bucketize(probs, edges[1:-1]).add_(offsets)
        probs[torch.arange(len(probs)), y[rows]] -= 1
        errors = probs.flatten()
        brier += float(errors @ errors)
        class_gaps += cell.flatten().bincount(errors, classes * bins)

    ordered, order = confidence.sort()
    width = Bins.of(confidence, correct, edges, include_lowest)
    mass = Bins.of(confidence, correct, equal_mass_edges(ordered, bins), include_lowest)
    last_of_tie = torch.cat([ordered[1:] != ordered[:-1], torch.tensor([True])])
    return {
        "accuracy": float(correct.mean()),
        "nll": nll / n,
        "brier": brier / n,
        "ece": width.total(width.gap.abs()) / n,
        "adaece": mass.total(mass.gap.abs()) / n,
        "sce": float(class_gaps.abs().sum()) / (n * classes),
        "oe": width.total(width.confidence * width.gap.relu()) / n,
        "mce": float(width.gap.abs().max()),
        "kse": float((ordered - correct[order]).cumsum(0)[last_of_tie].abs().max()) / n,
        "smece": smooth_ece(grid_cell(confidence).bincount(confidence - correct, GRID).numpy() / n),
        FLOOR: width.total(width.chance_gap) / n,
    }


def checked(logits: Tensor | ArrayLike, labels: Tensor | ArrayLike) -> tuple[Tensor, Tensor]:
    """Logits and labels as CPU tensors, or an error that says what is wrong with them."""
    z, y = torch.as_tensor(logits).detach().cpu().contiguous(), torch.as_tensor(labels).cpu()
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
