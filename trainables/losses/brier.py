"""The Brier score as a training loss."""

from torch import Tensor

from trainables.losses.base import BaseLoss, Batch
from trainables.registry import register


@register
class Brier(BaseLoss):
    name = "brier"

    def forward(self, batch: Batch) -> Tensor:
        return batch.probs.square().sum(1) - 2 * batch.of_label(batch.probs) + 1
