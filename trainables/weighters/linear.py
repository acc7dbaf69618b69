"""One linear layer in the place of self-attention, which the Peacock paper compares in its Figure 8.

https://openreview.net/forum?id=nUOmJ4Qop5
"""

from typing import Any

from torch import Tensor

from trainables.parts.registry import register
from trainables.weighters.learned import Backward, Learned


@register
class LinearLayer(Learned):
    """It starts at zero, so the first weights are uniform."""

    name = "linear"

    def __init__(self, count: int, **options: Any) -> None:
        super().__init__(count, 1, **options)

    def scores(self, outputs: Tensor) -> tuple[Tensor, Backward]:
        return outputs[..., 0, :], lambda at_scores: at_scores[..., None, :]
