"""MaxEnt loss (Neo et al., 2024; Peacock Eq. 3): moment constraints on the class index.

https://arxiv.org/abs/2310.17159
"""

import math
import warnings
from typing import Annotated, Any, Literal

import torch
from torch import Tensor, nn

from trainables.errors import InputError
from trainables.losses.base import Batch, Term
from trainables.losses.maxent_rule import maxent_is_symmetric
from trainables.parts.options import Choice
from trainables.parts.registry import register

_NEWTON_STEPS = 100
_SYMMETRIC_MULTIPLIER = 2 * math.log(2) - 1
"""The authors' positive multiplier for two balanced classes."""


@register
class MaxEnt(Term):
    name = "maxent"
    packs = True
    implies_focal = True

    class Options(Term.Options):
        form: Annotated[Literal["mean", "variance", "joint"], Choice(("mean", "variance", "joint"))] = "mean"
        abs_multipliers: bool = False
        symmetric: bool = True
        """Treat all classes alike where the authors' form has a negative multiplier, which can wreck a model."""

    options: Options

    def __init__(self, prior: Tensor, **options: Any) -> None:
        super().__init__(prior, **options)
        self._is_symmetric = maxent_is_symmetric(self.options.model_dump(), prior.tolist())
        if self._is_symmetric:
            self.prior: Tensor = nn.Buffer(prior.clone())
            return
        index = torch.arange(len(prior), dtype=torch.float64)
        feature = index**2 if self.options.form == "variance" else index
        self.prior_mean = float(prior @ feature)
        self.prior_variance = float(prior @ index**2) - self.prior_mean**2
        joint = self.options.form == "joint"
        multipliers = _solve_joint(prior, index) if joint else _solve_moment(prior, feature)
        if self.options.abs_multipliers:
            multipliers = multipliers.abs()
        elif not joint and (multipliers < 0).any():
            warnings.warn(
                f"With {len(prior)} classes a MaxEnt multiplier is negative, so the term rewards a violated "
                "constraint, as in the authors' code. That can cost much accuracy, depending on the order of the "
                "classes. Its option abs_multipliers=true changes that.",
                stacklevel=2,
            )
        self.feature: Tensor = nn.Buffer(feature)
        self.multipliers: Tensor = nn.Buffer(multipliers)

    def forward(self, batch: Batch) -> Tensor:
        if self._is_symmetric:
            # The constraints hold on the true class's indicator. With two classes that is the class index.
            own = batch.of_label(batch.probs)
            violation = (own - self.prior[batch.labels].to(own.dtype)).abs() + (1 - own)
            return _SYMMETRIC_MULTIPLIER * violation.mean(-1)
        feature = self.feature.to(batch.logits.dtype)
        multipliers = self.multipliers[batch.labels].to(feature.dtype)
        mean = batch.probs @ feature
        violation = (mean - self.prior_mean).abs() + (mean - feature[batch.labels]).abs()
        if self.options.form != "joint":
            return (multipliers * violation).mean(-1)
        variance = (batch.probs * (feature - mean[..., None]) ** 2).sum(-1)
        spread = (variance - self.prior_variance).abs() + variance
        return (multipliers[..., 0] * violation + multipliers[..., 1] * spread).mean(-1)


def _solve_moment(prior: Tensor, feature: Tensor) -> Tensor:
    """For each class, the root of ``sum_k f_k exp(-1 - x f_k) = target``, by Newton on its logarithm."""
    log_target = ((prior @ feature + feature) / 2).log()
    root = torch.zeros_like(feature)
    positive = feature[1:]
    for _ in range(_NEWTON_STEPS):
        exponents = positive.log() - 1 - root[:, None] * positive
        residual = exponents.logsumexp(1) - log_target
        if residual.abs().max() < 1e-12:
            return root
        root = root + residual / (exponents.softmax(1) @ positive)
    raise InputError("MaxEnt has no multipliers for these class frequencies: train on at least two classes.")


def _solve_joint(prior: Tensor, index: Tensor) -> Tensor:
    """For each class, the two multipliers that minimise the convex dual, by damped Newton."""
    mean = (prior @ index + index) / 2
    variance = (prior @ (index - mean) ** 2 + (index - mean) ** 2) / 2
    targets = torch.stack([mean, variance], 1)
    features = torch.stack([index.expand(len(index), -1), (index - mean[:, None]) ** 2], 2)

    def dual(point: Tensor) -> tuple[Tensor, Tensor]:
        mass = (-1 - (features @ point[..., None])[..., 0]).exp()
        return mass.sum(1) + (point * targets).sum(1), mass

    point = torch.zeros_like(targets)
    for _ in range(_NEWTON_STEPS):
        value, mass = dual(point)
        weighted = (features * mass[..., None]).mT
        gradient = targets - weighted.sum(2)
        if gradient.norm(dim=1).max() <= 1e-8:
            return point
        step = torch.linalg.solve_ex(weighted @ features, gradient).result
        for _ in range(50):
            accepted = dual(point - step)[0] <= value + 1e-13 * value.abs()
            if accepted.all():
                break
            step = torch.where(accepted[:, None], step, step / 2)
        point = point - step
    raise InputError(
        f"MaxEnt's joint form has no solution for these {len(index)} classes. Use form=mean or form=variance."
    )
