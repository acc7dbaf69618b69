"""Cross-entropy, the base loss when nothing else sets one."""

from torch import Tensor

from trainables.losses.base import BaseLoss, Batch


class CrossEntropy(BaseLoss):
    name = "ce"
    packs = True

    def forward(self, batch: Batch) -> Tensor:
        return -batch.of_label(batch.log_probs)
