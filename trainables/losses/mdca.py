"""Multi-class difference in confidence and accuracy (Hebbalaguppe et al., 2022).

https://arxiv.org/abs/2203.13834
"""

import torch
from torch import Tensor

from trainables.losses.base import Batch, Term
from trainables.parts.registry import register


@register
class MDCA(Term):
    """For every class, the gap between its mean probability and its share of the batch."""

    name = "mdca"
    packs = True

    def forward(self, batch: Batch) -> Tensor:
        one_hot = torch.zeros_like(batch.probs).scatter_(-1, batch.labels[..., None], 1)
        return (batch.probs - one_hot).mean(-2).abs().mean(-1)
