"""Adaptive and conditional label smoothing (Park et al., 2023; Peacock Eq. 6).

https://arxiv.org/abs/2308.11911
"""

from typing import Annotated

from pydantic import NonNegativeFloat
from torch import Tensor

from trainables.losses.base import Batch, Term
from trainables.parts.options import Range
from trainables.parts.registry import register


@register
class ACLS(Term):
    """Penalises a top logit above the margin, and other logits more than the margin below it."""

    name = "acls"
    packs = True

    class Options(Term.Options):
        scale: Annotated[NonNegativeFloat, Range(0.01, 1, log=True)] = 0.1
        margin: Annotated[NonNegativeFloat, Range(1, 10)] = 6.0
        lambda1: NonNegativeFloat = 1.0
        lambda2: NonNegativeFloat = 0.1

    options: Options

    def forward(self, batch: Batch) -> Tensor:
        logits = batch.logits
        options = self.options
        rows, classes = logits.shape[-2:]
        top = logits.max(-1, keepdim=True).values
        too_high = ((top - options.margin).relu().square() * (logits == top)).sum((-2, -1))
        too_low = (top.detach() - options.margin - logits).relu().square().sum((-2, -1))
        return (options.lambda1 * too_high + options.lambda2 / (classes - 1) * too_low) / rows
