"""The interface of a loss weighter."""

from typing import Any, ClassVar, Protocol

import torch
from torch import Tensor, nn

from trainables.parts.registry import Method

TINY = 1e-12


class Gradients(Protocol):
    """What a weighter can ask about the terms' gradients. Both answers cover all workers."""

    def head_norms(self) -> Tensor:
        """For each term, the norm of its gradient with respect to the head's weight."""

    def feature_gram(self) -> Tensor:
        """The inner products of the terms' gradients with respect to that layer's input."""


class Weighter(Method, nn.Module):
    """Turns the values of ``count`` scaled terms into their weights, once a training step.

    Keep state in buffers and change it only by returning new values from ``step``. They are dropped
    when a term is not finite, without reading anything back from the device.
    """

    kind = "weighter"
    needs_gradients: ClassVar[bool] = False

    def __init__(self, count: int, **options: Any) -> None:
        super().__init__(**options)
        self.uniform: Tensor = nn.Buffer(torch.full((count,), 1 / count, dtype=torch.float64))

    @classmethod
    def reads_head(cls, kind_of_input: str) -> bool:
        return cls.needs_gradients

    def step(self, losses: Tensor, gradients: Gradients) -> tuple[Tensor, dict[str, Tensor]]:
        """This step's weights, and the new values of buffers by name. ``losses`` is float64."""
        raise NotImplementedError

    def end_epoch(self) -> None:
        """Called after each epoch's last step."""

    def forward(self, losses: Tensor, gradients: Gradients) -> Tensor:
        losses = losses.detach().double()
        weights, state = self.step(losses, gradients)
        finite = losses.abs().amax(-1) < torch.inf  # false for NaN too
        for name, value in state.items():
            self._buffers[name] = either(finite, value, getattr(self, name))
        return either(finite, weights, self.uniform)


def either(condition: Tensor, chosen: Tensor, otherwise: Tensor) -> Tensor:
    """``torch.where``, for a condition on the leading dimensions."""
    return torch.where(condition[(..., *[None] * (chosen.ndim - condition.ndim))], chosen, otherwise)


def zeros(*shape: int) -> Tensor:
    return nn.Buffer(torch.zeros(shape, dtype=torch.float64))


def ratio(top: Tensor, bottom: Tensor) -> Tensor:
    """``|top| / |bottom|``, or 1 where the divisor vanishes: terms can be zero or negative."""
    return torch.where(bottom.abs() < TINY, 1, top.abs() / bottom.abs())


def adam(value: Tensor, gradient: Tensor, moments: Tensor, steps: Tensor, lr: float) -> tuple[Tensor, Tensor]:
    """Adam's step number ``steps`` as a pure function, returning the new value and the two moments, stacked."""
    first = moments[0].lerp(gradient, 0.1)
    second = moments[1].lerp(gradient.square(), 0.001)
    change = first / (1 - 0.9**steps) / ((second / (1 - 0.999**steps)).sqrt() + 1e-8)
    return value - lr * change, torch.stack([first, second])
