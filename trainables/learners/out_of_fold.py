"""Settles a learner's few free numbers by its pooled out-of-fold NLL, once a temperature is fitted.

A model often goes on separating the classes better after it has become overconfident, which a temperature mends
(Berta et al., 2025, https://arxiv.org/abs/2501.19195).
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from trainables.calibrators.temperature import solve_temperature

_TEMPERATURES = 1 / 3, 4
"""A few rows that are all predicted rightly would otherwise ask for certainty."""
_LEAST_GAIN = 1e-3
_SHARES = (0.2, 0.35, 0.5, 0.65, 0.8)


class Scaled(NamedTuple):
    nll: float
    temperature: float


def scaled(logits: Tensor, labels: Tensor) -> Scaled:
    temperature = min(max(solve_temperature(logits, labels), _TEMPERATURES[0]), _TEMPERATURES[1])
    return Scaled(float(functional.cross_entropy(logits / temperature, labels)), temperature)


def blend(first: Tensor, second: Tensor, labels: Tensor) -> tuple[float, float]:
    """What to multiply two models' logits by, before they are added."""
    own = [1 / scaled(logits, labels).temperature for logits in (first, second)]
    shares = [share * own[0] / (share * own[0] + (1 - share) * own[1]) for share in _SHARES]
    score, share = min((scaled(second.lerp(first, share), labels), share) for share in shares)
    return share / score.temperature, (1 - share) / score.temperature


class Stopping:
    """It waits for a gain for ``patience`` steps, or for a third of the steps so far if that is more."""

    def __init__(self, labels: Tensor, patience: int) -> None:
        self._labels = labels
        self._patience = patience
        self._lowest = math.inf
        self.best_step = 0
        self.best_logits = torch.empty(0)

    def improves(self, step: int, logits: Tensor) -> bool:
        nll = scaled(logits, self._labels).nll
        if is_better := nll < self._lowest * (1 - _LEAST_GAIN):
            self._lowest, self.best_step, self.best_logits = nll, step, logits.clone()
        return is_better

    def is_over(self, step: int) -> bool:
        return step - self.best_step >= max(self._patience, step // 3)
