"""Platt's (1999), beta (Kull et al., 2017) and isotonic (Zadrozny and Elkan, 2002) calibration, for two classes.

https://proceedings.mlr.press/v54/kull17a.html
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainables.calibrators.base import Calibrator
from trainables.errors import InputError
from trainables.parts.registry import register

_KNOTS = 256
_ISOTONIC_ROWS = 500


class _TwoClasses(Calibrator):
    tried_on = "finalists"

    def __init__(self, classes: int, features: int = 0, **options: Any) -> None:
        super().__init__(classes, features, **options)
        if classes != 2:
            raise InputError(f"The calibrator {self.name} needs two classes, not {classes}. Choose another.")

    @classmethod
    def suits(cls, rows: int, classes: int) -> bool:
        return classes == 2

    def forward(self, logits: Tensor, features: Tensor | None = None) -> Tensor:
        log_odds = self._log_odds(logits.float())
        return torch.stack([torch.zeros_like(log_odds), log_odds], 1).to(logits.dtype)

    def _log_odds(self, logits: Tensor) -> Tensor:
        raise NotImplementedError


@register
class Platt(_TwoClasses):
    """Logistic regression on the log-odds."""

    name = "platt"
    complexity = 2

    def __init__(self, classes: int, features: int = 0, **options: Any) -> None:
        super().__init__(classes, features, **options)
        self.slopes: Tensor = nn.Buffer(torch.ones(self._inputs(torch.zeros(1, 2)).shape[1]))
        self.intercept: Tensor = nn.Buffer(torch.zeros(()))

    def fit(self, logits: Tensor, labels: Tensor, features: Tensor | None = None) -> None:
        from sklearn.linear_model import LogisticRegression

        # Each row stands once as either class, weighted by its target.
        inputs = self._inputs(logits.double()).repeat(2, 1).numpy()
        targets = _softened(labels)
        model = LogisticRegression(C=1e6, solver="newton-cholesky")
        model.fit(inputs, np.repeat([1, 0], len(labels)), np.concatenate([targets, 1 - targets]))
        self.slopes.copy_(torch.from_numpy(model.coef_[0]))
        self.intercept.fill_(model.intercept_[0])

    def _inputs(self, logits: Tensor) -> Tensor:
        return logits[:, 1:] - logits[:, :1]

    def _log_odds(self, logits: Tensor) -> Tensor:
        return (self._inputs(logits) * self.slopes).sum(1) + self.intercept


@register
class Beta(Platt):
    """Each end of the scale has its own slope."""

    name = "beta"
    complexity = 3

    def _inputs(self, logits: Tensor) -> Tensor:
        return logits.log_softmax(1)


@register
class Isotonic(_TwoClasses):
    """Any rising map, as straight lines between knots."""

    name = "isotonic"
    complexity = 5

    def __init__(self, classes: int, features: int = 0, **options: Any) -> None:
        super().__init__(classes, features, **options)
        self.knots: Tensor = nn.Buffer(torch.zeros(_KNOTS))
        self.values: Tensor = nn.Buffer(torch.full((_KNOTS,), 0.5))

    @classmethod
    def suits(cls, rows: int, classes: int) -> bool:
        return classes == 2 and rows >= _ISOTONIC_ROWS

    def fit(self, logits: Tensor, labels: Tensor, features: Tensor | None = None) -> None:
        from sklearn.isotonic import IsotonicRegression

        model = IsotonicRegression().fit((logits[:, 1] - logits[:, 0]).double().numpy(), _softened(labels))
        kept = np.linspace(0, len(model.X_thresholds_) - 1, _KNOTS).round().astype(int)
        self.knots.copy_(torch.from_numpy(model.X_thresholds_[kept]))
        self.values.copy_(torch.from_numpy(model.y_thresholds_[kept]))

    def _log_odds(self, logits: Tensor) -> Tensor:
        passed = ((logits[:, 1:] - logits[:, :1] - self.knots[:-1]) / self.knots.diff().clamp(min=1e-9)).clamp(0, 1)
        return (self.values[0] + (passed * self.values.diff()).sum(1)).logit(1e-7)


def _softened(labels: Tensor) -> np.ndarray:
    """Platt's targets, by which no fit becomes certain."""
    positives = int(labels.sum())
    return np.where(labels.numpy(), (positives + 1) / (positives + 2), 1 / (len(labels) - positives + 2))
