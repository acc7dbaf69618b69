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
        counted = torch.ones_like(scores) if include_lowest else (scores > edges[..., :1]).to(scores.dtype)
        index = torch.searchsorted(edges[..., 1:-1].contiguous(), scores.contiguous())
        empty = scores.new_zeros(*scores.shape[:-1], edges.shape[-1] - 1)
        count, *sums = (empty.scatter_add(-1, index, counted * values) for values in (1, scores, outcomes))
        return cls(count.long(), *(total / count.clamp(min=1) for total in sums))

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
    count = ordered.shape[-1]
    position = (torch.arange(bins + 1) * count).clamp(max=(count - 1) * bins)
    below, above = ordered[..., position // bins], ordered[..., (position // bins + 1).clamp(max=count - 1)]
    return below + (above - below) * (position % bins).double() / bins


def top_label(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's confidence, and 1 where its prediction is right."""
    return logits.double().softmax(-1).amax(-1), (logits.argmax(-1) == labels).double()
