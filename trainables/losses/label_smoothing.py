"""Label smoothing (Müller et al., 2019), with ``alpha`` spread over the wrong classes as in the MDCA code.

https://arxiv.org/abs/1906.02629
"""

from typing import Annotated

from pydantic import Field
from torch import Tensor

from trainables.losses.base import BaseLoss, Batch
from trainables.parts.options import Range
from trainables.parts.registry import register


@register
class LabelSmoothing(BaseLoss):
    name = "ls"
    packs = True

    class Options(BaseLoss.Options):
        alpha: Annotated[float, Field(ge=0, lt=1), Range(0.01, 0.3, log=True)] = 0.1

    options: Options

    def forward(self, batch: Batch) -> Tensor:
        true = batch.of_label(batch.log_probs)
        wrong = (batch.log_probs.sum(-1) - true) / (batch.logits.shape[-1] - 1)
        return -(1 - self.options.alpha) * true - self.options.alpha * wrong
