"""Scores in bins, as a reliability diagram shows them."""

from dataclasses import dataclass

import torch
from torch import Tensor

BINS = 15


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


def top_label(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's confidence, and 1 where its prediction is right."""
    return logits.double().softmax(1).amax(1), (logits.argmax(1) == labels).double()
