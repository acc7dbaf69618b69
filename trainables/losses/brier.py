"""The Brier score (Brier, 1950) as a training loss, a baseline of the MDCA paper.

https://arxiv.org/abs/2203.13834
"""

from torch import Tensor

from trainables.losses.base import BaseLoss, Batch
from trainables.parts.registry import register


@register
class Brier(BaseLoss):
    name = "brier"
    packs = True

    def forward(self, batch: Batch) -> Tensor:
        return batch.probs.square().sum(-1) - 2 * batch.of_label(batch.probs) + 1
