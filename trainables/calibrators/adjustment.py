"""A last small change to a calibrated model, for another site or for other class frequencies."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from pydantic import PositiveFloat
from scipy.special import chdtri, rel_entr
from torch import Tensor
from torch.nn.functional import cross_entropy

from trainables.parts.options import Strict

USUAL_LOG_CHANGE = 0.7
"""The prior's deviation: a new site often doubles or halves the temperature, and seldom more."""
_FALSE_ALARMS = 0.001
_EM_STEPS = 1000


class Adjustment(Strict):
    """Maps the calibrator's logits to ``logits / temperature + bias``."""

    temperature: PositiveFloat = 1
    bias: tuple[float, ...] = ()

    def __call__(self, logits: Tensor) -> Tensor:
        scaled = logits if self.temperature == 1 else logits / self.temperature
        return scaled + logits.new_tensor(self.bias) if self.bias else scaled

    @classmethod
    def towards(cls, logits: Tensor, labels: Tensor) -> Self:
        """The temperature of highest posterior. With few labels it stays near 1, and so near the old calibrator."""
        from scipy.optimize import minimize_scalar

        def cost(log_temperature: float) -> float:
            nll = cross_entropy(logits.double() / math.exp(log_temperature), labels, reduction="sum")
            return float(nll) + (log_temperature / USUAL_LOG_CHANGE) ** 2 / 2

        return cls(temperature=math.exp(minimize_scalar(cost, bounds=(-5, 5), method="bounded").x))

    @classmethod
    def between(cls, old: Sequence[float], new: Sequence[float]) -> Self:
        """Bayes' rule, from the class frequencies that the model expects to those that it will meet."""
        return cls(bias=tuple(math.log(after / before) for before, after in zip(old, new, strict=True)))

    @classmethod
    def matching(cls, logits: Tensor, frequencies: Sequence[float]) -> Self:
        """The bias with which the mean probabilities are those frequencies. If they are the rows' true ones, it is the
        bias of least NLL, which any labels would lead to."""
        from scipy.optimize import minimize

        rows, wanted = logits.double(), torch.tensor(frequencies).double()

        def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
            moved = rows + (bias := torch.from_numpy(point))
            return float(moved.logsumexp(1).mean() - wanted @ bias), (moved.softmax(1).mean(0) - wanted).numpy()

        wanted /= wanted.sum()
        return cls(bias=tuple(minimize(cost, np.zeros(len(wanted)), method="L-BFGS-B", jac=True).x.tolist()))

    def then(self, later: "Adjustment") -> "Adjustment":
        own = [value / later.temperature for value in self.bias]
        bias = np.add(own, later.bias).tolist() if own and later.bias else own or later.bias
        return Adjustment(temperature=self.temperature * later.temperature, bias=tuple(bias))


def frequencies_differ(probabilities: np.ndarray, expected: Sequence[float], rows: float, expected_rows: float) -> bool:
    """Whether some class's mean probability is surely not the ``expected`` one, which is a mean over a sample too.

    The two samples are worth ``rows`` and ``expected_rows`` independent ones. Each class gets a G-test, scaled by how
    much less its probabilities vary than labels would. One imagined sure row keeps that from being too little.
    """
    new = probabilities.mean(0)
    old = np.array(expected)
    pooled = (rows * new + expected_rows * old) / (rows + expected_rows)
    statistic = sum(
        2 * count * (rel_entr(own, pooled) + rel_entr(1 - own, 1 - pooled))
        for count, own in ((rows, new), (expected_rows, old))
    )
    dispersion = (rows * probabilities.var(0) + 1) / (rows * new * (1 - new) + 1)
    return bool((statistic / dispersion).max() > chdtri(1, _FALSE_ALARMS / (len(old) if len(old) > 2 else 1)))


def separation(probabilities: np.ndarray) -> float:
    """The mean AUROC of each class against the rest that these probabilities claim for themselves."""
    rising = np.sort(probabilities, 0)
    others_below = (1 - rising).cumsum(0) - (1 - rising) / 2
    return float(np.mean((rising * others_below).sum(0) / np.maximum(rising.sum(0) * (1 - rising).sum(0), 1e-300)))


def estimate_priors(probabilities: np.ndarray, expected: Sequence[float]) -> list[float]:
    """By EM on unlabelled rows (Saerens et al., 2002). One more row is imagined for each class, to rule none out."""
    priors = np.array(expected)
    ratios = probabilities / priors
    for _ in range(_EM_STEPS):
        counts = priors * (ratios / (ratios @ priors)[:, None]).sum(0) + 1
        before, priors = priors, counts / counts.sum()
        if np.abs(priors - before).max() < 1e-7:
            break
    return list(priors.tolist())
