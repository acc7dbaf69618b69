"""The same weight for every term, which the Peacock paper calls Eq.

https://openreview.net/forum?id=nUOmJ4Qop5
"""

from torch import Tensor

from trainables.parts.registry import register
from trainables.weighters.base import Gradients, Weighter


@register
class Equal(Weighter):
    name = "equal"
    packs = True

    def step(self, losses: Tensor, gradients: Gradients) -> tuple[Tensor, dict[str, Tensor]]:
        return self.uniform, {}
