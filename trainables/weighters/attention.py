"""Direction-weighted self-attention, Peacock's learned weighter (Eq. 15 and 16)."""

from typing import Annotated, Any, Literal

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from trainables.options import Range
from trainables.registry import register
from trainables.weighters.base import TINY, Gradients, Weighter, adam, zeros


@register
class SelfAttention(Weighter):
    """Attends over the normalised terms, and learns from how far each fell since the last step."""

    name = "attention"

    class Options(Weighter.Options):
        lr: Annotated[PositiveFloat, Range(3e-5, 1e-2, log=True)] = 3e-4
        objective: Literal["orthogonal", "literal"] = "orthogonal"

    options: Options

    def __init__(self, count: int, **options: Any) -> None:
        super().__init__(count, **options)
        # The query, key and value maps, each with its bias as the last column.
        self.maps = zeros(3, count, count + 1)
        self.maps[:2, :, :count].uniform_(-(count**-0.5), count**-0.5)
        self.moments = zeros(2, *self.maps.shape)
        self.updates = zeros()
        self.previous: Tensor = nn.Buffer(torch.full((count,), -torch.inf, dtype=torch.float64))

    def step(self, losses: Tensor, gradients: Gradients) -> tuple[Tensor, dict[str, Tensor]]:
        fall = (self.previous - losses).relu()
        inputs = nn.functional.pad(losses / (losses.abs().sum() + TINY), (0, 1), value=1)
        with torch.enable_grad():
            maps = self.maps.detach().requires_grad_()
            query, key, value = maps @ inputs
            attention = (query.outer(key) * len(losses) ** -0.5).softmax(1)
            weights = (value + attention @ value).softmax(0)
            literal = self.options.objective == "literal"
            objective = (weights @ fall.sqrt()).square() if literal else weights.square() @ fall
            (gradient,) = torch.autograd.grad(objective, maps)
        maps, moments = adam(self.maps, gradient, self.moments, self.updates + 1, self.options.lr)
        moved = fall.any()
        return weights.detach(), {
            "maps": torch.where(moved, maps, self.maps),
            "moments": torch.where(moved, moments, self.moments),
            "updates": self.updates + moved,
            "previous": losses,
        }
