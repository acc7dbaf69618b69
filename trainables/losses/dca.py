"""Difference between confidence and accuracy (Liang et al., 2020).

https://arxiv.org/abs/2009.04057
"""

from torch import Tensor

from trainables.losses.base import Batch, Term
from trainables.parts.registry import register


@register
class DCA(Term):
    name = "dca"
    packs = True

    def forward(self, batch: Batch) -> Tensor:
        confidence = batch.probs.max(-1).values
        correct = batch.logits.argmax(-1) == batch.labels
        return (confidence - correct.to(confidence.dtype)).mean(-1).abs()
