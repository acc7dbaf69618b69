"""Vector scaling with a bias (Guo et al., 2017)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from trainables.calibrators.base import Calibrator, minimise
from trainables.registry import register


@register
class VectorScaling(Calibrator):
    """A scale and a bias for each class. Predictions can change."""

    name = "vector"

    def __init__(self, classes: int, features: int = 0, **options: Any) -> None:
        super().__init__(classes, features, **options)
        self.scale = nn.Parameter(torch.ones(classes, dtype=torch.float64))
        self.bias = nn.Parameter(torch.zeros(classes, dtype=torch.float64))

    def fit(self, logits: Tensor, labels: Tensor, features: Tensor | None = None) -> None:
        logits, labels = logits.detach().to(self.scale), labels.to(self.scale.device)
        minimise(self, lambda: cross_entropy(self(logits), labels))

    def forward(self, logits: Tensor, features: Tensor | None = None) -> Tensor:
        return (logits.to(self.scale) * self.scale + self.bias).to(logits)
