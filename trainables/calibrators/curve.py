"""Structured matrix scaling after a rising curve, for scores whose extremes mean little, as those of naive Bayes do."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainables.calibrators.structured import StructuredMatrix
from trainables.parts.registry import register

_KNEES = (0.1, 1, 10, 100)
"""In nats. Each shape is a straight line up to about there, and a logarithm beyond."""
_PENALTY = 0.1


@register
class Curve(StructuredMatrix):
    """Every class's log-probability passes through one curve, which is a sum of a few shapes with weights above 0."""

    name = "curve"
    complexity = 4

    def __init__(self, classes: int, features: int = 0, **options: Any) -> None:
        super().__init__(classes, features, **options)
        self.weights: Tensor = nn.Buffer(torch.ones(len(_KNEES) + 2, dtype=torch.float64))

    @classmethod
    def suits(cls, rows: int, classes: int) -> bool:
        """A network's logits gain too little from it."""
        return False

    def fit(self, logits: Tensor, labels: Tensor, features: Tensor | None = None) -> None:
        shapes = _shapes(logits.detach().to(self.weights))
        self.weights.copy_(torch.from_numpy(_best_weights(shapes.cpu().numpy(), labels.cpu().numpy())))
        super().fit(shapes @ self.weights, labels)

    def forward(self, logits: Tensor, features: Tensor | None = None) -> Tensor:
        return super().forward((_shapes(logits.to(self.weights)) * self.weights).sum(-1)).to(logits)


def _shapes(logits: Tensor) -> Tensor:
    """N x K x shapes. Each rises with the probability."""
    surprise = -logits.log_softmax(1)
    bent = [-(surprise / knee).log1p() * knee**0.5 for knee in _KNEES]
    return torch.stack([*bent, -surprise.log1p().log1p(), (-surprise).exp()], -1)


def _best_weights(shapes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The NLL is convex in them."""
    from scipy.optimize import minimize
    from scipy.special import softmax

    margins = (shapes - shapes[np.arange(len(labels)), labels, None]).T.copy()  # shapes x K x N

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.tensordot(weights, margins, 1)
        shares = softmax(logits, 0)
        value = (logits.max(0) - np.log(shares.max(0))).sum() + _PENALTY * weights @ weights
        return value / len(labels), (np.tensordot(margins, shares, 2) + 2 * _PENALTY * weights) / len(labels)

    return minimize(loss, np.zeros(len(margins)), jac=True, bounds=[(0, None)] * len(margins), tol=1e-7).x
