"""The interface of a post-hoc calibrator."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from trainables.registry import Method


class Calibrator(Method, nn.Module):
    """Maps a frozen model's logits to calibrated logits.

    Create all state in ``__init__``, as parameters or buffers, so that a fitted one can be saved and
    loaded. ``features`` is the width of the model's last hidden layer.
    """

    kind = "calibrator"
    needs_features: ClassVar[bool] = False

    def __init__(self, classes: int, features: int = 0, **options: Any) -> None:
        super().__init__(**options)

    def fit(self, logits: Tensor, labels: Tensor, features: Tensor | None = None) -> None:
        """Learn from held-out predictions."""
        raise NotImplementedError

    def forward(self, logits: Tensor, features: Tensor | None = None) -> Tensor:
        raise NotImplementedError


def minimise(module: nn.Module, objective: Callable[[], Tensor]) -> None:
    """Fit the module's parameters with at most 200 iterations of L-BFGS."""
    optimiser = torch.optim.LBFGS(module.parameters(), max_iter=200, history_size=10, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimiser.zero_grad()
        value = objective()
        value.backward()
        return value

    optimiser.step(closure)
