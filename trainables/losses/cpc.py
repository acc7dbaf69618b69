"""Calibration by pairwise constraints (Cheng and Vasconcelos, 2022; Peacock Eq. 5).

https://openaccess.thecvf.com/content/CVPR2022/html/Cheng_Calibrating_Deep_Neural_Networks_by_Pairwise_Constraints_CVPR_2022_paper.html
"""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn.functional import softplus
from torch.utils.checkpoint import checkpoint

from trainables.losses.base import Batch, Term
from trainables.parts.registry import register

_CHUNK_VALUES = 1 << 24


@register
class CPC(Term):
    """The true class against each other one, plus ``exclusion`` times the binary exclusion constraint."""

    name = "cpc"
    packs = True

    class Options(Term.Options):
        exclusion: NonNegativeFloat = 0.0

    options: Options

    def forward(self, batch: Batch) -> Tensor:
        logits = batch.logits
        rows, classes = logits.shape[-2:]
        contests = softplus(logits - batch.of_label(logits)[..., None]) * _wrong_classes(batch)
        value = contests.sum((-2, -1)) / (rows * (classes - 1))
        return value + self.options.exclusion * binary_exclusion(batch) if self.options.exclusion else value


def binary_exclusion(batch: Batch) -> Tensor:
    """Pushes the wrong classes toward equal logits. Its K x K pairs are recomputed in the backward pass."""
    n, classes = batch.logits.shape[-2:]
    if classes == 2:
        return batch.logits.sum((-2, -1)) * 0
    rows = max(1, _CHUNK_VALUES * n // (batch.logits.numel() * classes))
    if n <= rows:
        total = _pair_sum(batch.logits, _wrong_classes(batch))
    else:
        chunks = zip(batch.logits.split(rows, -2), _wrong_classes(batch).split(rows, -2), strict=True)
        total = torch.stack([checkpoint(_pair_sum, *chunk, use_reentrant=False) for chunk in chunks]).sum(0)
    return total / (n * 2 * (classes - 1) * (classes - 2))


def _pair_sum(logits: Tensor, wrong: Tensor) -> Tensor:
    pairs = softplus(logits[..., None] - logits[..., None, :]) * (wrong[..., None] & wrong[..., None, :])
    return pairs.sum((-3, -2, -1))


def _wrong_classes(batch: Batch) -> Tensor:
    return torch.arange(batch.logits.shape[-1], device=batch.labels.device) != batch.labels[..., None]
