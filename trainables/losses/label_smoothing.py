"""Label smoothing, with ``alpha`` spread over the wrong classes as in the MDCA code."""

from typing import Annotated

from pydantic import Field
from torch import Tensor

from trainables.losses.base import BaseLoss, Batch
from trainables.options import Range
from trainables.registry import register


@register
class LabelSmoothing(BaseLoss):
    name = "ls"

    class Options(BaseLoss.Options):
        alpha: Annotated[float, Field(ge=0, lt=1), Range(0.01, 0.3, log=True)] = 0.1

    options: Options

    def forward(self, batch: Batch) -> Tensor:
        true = batch.of_label(batch.log_probs)
        wrong = (batch.log_probs.sum(1) - true) / (batch.logits.shape[1] - 1)
        return -(1 - self.options.alpha) * true - self.options.alpha * wrong
