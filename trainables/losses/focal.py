"""Focal loss (Lin et al., 2017), in the form that AdaFocal, FLSD and Dual share.

https://arxiv.org/abs/1708.02002
"""

from typing import Annotated, Any

from torch import Tensor

from trainables.losses.base import BaseLoss, Batch
from trainables.losses.dual import Dual
from trainables.parts.options import Range
from trainables.parts.registry import register


class FocalFamily(BaseLoss):
    """``-(1 - sign(gamma) p_y + dual)^|gamma| log p_y``. A negative gamma is the inverse focal loss."""

    packs = True

    def __init__(self, prior: Tensor, **options: Any) -> None:
        super().__init__(prior, **options)
        self.dual: Dual | None = None

    def gamma(self, true_prob: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, batch: Batch) -> Tensor:
        log_prob = batch.of_label(batch.log_probs)
        prob = log_prob.exp()
        gamma = self.gamma(prob.detach()).to(prob.dtype)
        weight = 1 - gamma.sign() * prob
        if self.dual is not None:
            weight = weight + self.dual(batch, gamma)
        # Added last, the 1e-20 keeps the slope finite at p_y = 1 when |gamma| < 1.
        return -((weight + 1e-20) ** gamma.abs()) * log_prob


@register
class Focal(FocalFamily):
    name = "focal"

    class Options(FocalFamily.Options):
        gamma: Annotated[float, Range(0.5, 5)] = 1.0

    options: Options

    def gamma(self, true_prob: Tensor) -> Tensor:
        return true_prob.new_full((), self.options.gamma)
