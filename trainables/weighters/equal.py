"""The same weight for every term."""

from torch import Tensor

from trainables.registry import register
from trainables.weighters.base import Gradients, Weighter


@register
class Equal(Weighter):
    name = "equal"

    def step(self, losses: Tensor, gradients: Gradients) -> tuple[Tensor, dict[str, Tensor]]:
        return self.uniform, {}
