"""Settles a learner's few free numbers by its pooled out-of-fold NLL, once a temperature is fitted.

A model often goes on separating the classes better after it has become overconfident, which a temperature mends
(Berta et al., 2025, https://arxiv.org/abs/2501.19195).
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from trainables.calibrators.temperature import solve_temperature

_TEMPERATURES = 1 / 3, 4
"""A few rows that are all predicted rightly would otherwise ask for certainty."""
_OFFSET_SPREAD = 0.5
"""Of a class's offset, before any row is seen."""
_LEAST_GAIN = 1e-3
_SHARES = (0.2, 0.35, 0.5, 0.65, 0.8)


class Scaled(NamedTuple):
    nll: float
    temperature: float


def scaled(logits: Tensor, labels: Tensor) -> Scaled:
    temperature = min(max(solve_temperature(logits, labels), _TEMPERATURES[0]), _TEMPERATURES[1])
    return Scaled(float(functional.cross_entropy(logits / temperature, labels)), temperature)


def recalibration(logits: Tensor, labels: Tensor) -> tuple[float, Tensor]:
    """What to multiply the logits by, and what to add then: a multiple of the log of each class's size.

    A temperature alone also moves a rare class's base rate, so it cannot mend the confidence without spoiling that.
    """
    from scipy.optimize import minimize

    sizes = (labels.bincount(minlength=logits.shape[1]) + 0.5).double().log()
    sizes -= sizes.mean()
    doubles = logits.double()

    @torch.enable_grad()
    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        factor, multiple = both = torch.tensor(values, requires_grad=True)
        penalty = (multiple * sizes / _OFFSET_SPREAD).square().sum() / 2
        value = functional.cross_entropy(factor * doubles + multiple * sizes, labels) + penalty / len(labels)
        return value.item(), torch.autograd.grad(value, both)[0].numpy()

    bounds = (1 / _TEMPERATURES[1], 1 / _TEMPERATURES[0]), (None, None)
    factor, multiple = minimize(loss, (1, 0), jac=True, bounds=bounds).x
    return float(factor), (multiple * sizes).float()


def blend(first: Tensor, second: Tensor, labels: Tensor) -> tuple[tuple[float, float], Tensor]:
    """What to multiply two models' logits by, and the offsets to add to their sum."""
    own = [1 / scaled(logits, labels).temperature for logits in (first, second)]
    shares = [share * own[0] / (share * own[0] + (1 - share) * own[1]) for share in _SHARES]
    share = min(shares, key=lambda share: scaled(second.lerp(first, share), labels).nll)
    factor, offsets = recalibration(second.lerp(first, share), labels)
    return (factor * share, factor * (1 - share)), offsets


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
