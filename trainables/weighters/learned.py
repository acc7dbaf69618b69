"""What Peacock's learned weighters share: the inputs, the objective (Eq. 16), and a step of Adam."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from trainables.parts.options import Range
from trainables.weighters.base import TINY, Gradients, Weighter, adam, either, zeros

Backward = Callable[[Tensor], Tensor]
"""From the gradient at the scores to the gradient at the maps' outputs."""


class Learned(Weighter):
    """Scores the normalised terms with linear maps, and learns from how far each fell since the last step.

    The chain rule is written by hand: on a few numbers, autograd's bookkeeping costs more than the arithmetic.
    """

    packs = True

    class Options(Weighter.Options):
        lr: Annotated[PositiveFloat, Range(3e-5, 1e-2, log=True)] = 3e-4
        objective: Literal["orthogonal", "literal"] = "orthogonal"

    options: Options

    def __init__(self, count: int, maps: int, **options: Any) -> None:
        super().__init__(count, **options)
        self.maps = zeros(maps, count, count + 1)  # each with its bias as the last column
        self.moments = zeros(2, *self.maps.shape)
        self.updates = zeros()
        self.previous: Tensor = nn.Buffer(torch.full((count,), -torch.inf, dtype=torch.float64))

    def scores(self, outputs: Tensor) -> tuple[Tensor, Backward]:
        """From each map's output, the scores whose softmax is the weights."""
        raise NotImplementedError

    def step(self, losses: Tensor, gradients: Gradients) -> tuple[Tensor, dict[str, Tensor]]:
        fall = (self.previous - losses).relu()
        inputs = nn.functional.pad(losses / (losses.abs().sum(-1, keepdim=True) + TINY), (0, 1), value=1)
        inputs = inputs[..., None, None, :]
        scores, backward = self.scores((self.maps * inputs).sum(-1))
        weights = scores.softmax(-1)

        if self.options.objective == "literal":  # (weights @ sqrt(fall)) ** 2
            at_weights = 2 * (weights * fall.sqrt()).sum(-1, keepdim=True) * fall.sqrt()
        else:  # weights ** 2 @ fall
            at_weights = 2 * weights * fall
        at_scores = weights * (at_weights - (weights * at_weights).sum(-1, keepdim=True))
        gradient = backward(at_scores)[..., None] * inputs

        steps = self.updates[..., None, None, None] + 1
        maps, moments = adam(self.maps, gradient, self.moments.movedim(-4, 0), steps, self.options.lr)
        moved = fall.any(-1)
        return weights, {
            "maps": either(moved, maps, self.maps),
            "moments": either(moved, moments.movedim(0, -4), self.moments),
            "updates": self.updates + moved,
            "previous": losses,
        }
