"""A correction of a model's logits from a site's few labels, shrunk towards leaving them as they are.

It is a temperature, a bias for each class, and a linear head on the directions in which the site's features vary most.
Unlabelled inputs show those directions, and then where each class lies along them.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from pydantic import NonNegativeInt
from scipy.special import log_softmax, softmax
from torch import Tensor, nn

from trainables.calibrators.adjustment import USUAL_LOG_CHANGE, Adjustment
from trainables.calibrators.base import Calibrator
from trainables.parts.part import Part
from trainables.parts.registry import register
from trainables.support.seeding import seeded

USUAL_BIAS = 1.0
_USUAL_HEAD = 3.0
"""The priors' deviations: of a class's bias, and of what the head adds to one logit of one input."""
_DIRECTIONS = 64
_CLUSTER_DIRECTIONS = 32
_FAINTEST_DIRECTION = 1e-3
_IMAGINED_ROWS = 2
"""Of each class, at the site's mean. They keep a rare class's own mean from straying."""
_LEAST_SPREAD = 0.05
"""Added to the variance within classes, as a share of the whole."""


@dataclass(frozen=True)
class Directions:
    """The leading principal directions of a site's features."""

    centre: Tensor
    axes: Tensor
    """Features x directions. Along each, the site has a variance of one."""
    shares: np.ndarray
    """Of the variance, by direction."""

    @classmethod
    def of(cls, features: Tensor) -> Self:
        """No feature counts for more than a typical one, whatever its unit."""
        centre = features.mean(0)
        spreads = features.std(0, correction=0)
        units = spreads.clamp(min=float(spreads[spreads > 0].median().nan_to_num(1)))
        with seeded("directions"):
            _, lengths, axes = torch.svd_lowrank((features - centre) / units, min(_DIRECTIONS, *features.shape), 4)
        is_kept = lengths > _FAINTEST_DIRECTION * lengths[0]
        variances = lengths[is_kept].double().numpy() ** 2
        axes = axes[:, is_kept] / units[:, None] / lengths[is_kept] * math.sqrt(len(features))
        return cls(centre, axes, variances / variances.sum())

    def __call__(self, features: Tensor) -> np.ndarray:
        return ((features - self.centre) @ self.axes).double().numpy()


@dataclass(frozen=True)
class Correction:
    """Maps to ``scale * logits + bias + places @ weights``, where ``places`` are along some ``Directions``."""

    scale: float
    bias: np.ndarray
    weights: np.ndarray

    def __call__(self, logits: np.ndarray, places: np.ndarray) -> np.ndarray:
        return self.scale * logits + self.bias + places @ self.weights

    @classmethod
    def fit(cls, logits: np.ndarray, places: np.ndarray, labels: np.ndarray, shares: np.ndarray, bias: float) -> Self:
        """That of highest posterior. ``bias`` is its prior's deviation, and ``shares`` are those of the directions."""
        from scipy.optimize import minimize

        deviations = np.append(bias, _USUAL_HEAD * np.sqrt(shares))
        design = np.column_stack([np.ones(len(labels)), places]) * deviations
        rows = np.arange(len(labels))

        def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
            """Each number of ``point`` is in deviations of its prior."""
            scaled = math.exp(USUAL_LOG_CHANGE * point[0]) * logits
            log_probabilities = log_softmax(scaled + design @ point[1:].reshape(len(deviations), -1), 1)
            errors = np.exp(log_probabilities)
            errors[rows, labels] -= 1
            gradient = np.append(USUAL_LOG_CHANGE * (errors * scaled).sum(), design.T @ errors)
            return point @ point / 2 - log_probabilities[rows, labels].sum(), point + gradient

        start = np.zeros(1 + len(deviations) * logits.shape[1])
        found = minimize(cost, start, method="L-BFGS-B", jac=True, options={"ftol": 1e-7, "maxiter": 300}).x
        terms = deviations[:, None] * found[1:].reshape(len(deviations), -1)
        return cls(math.exp(USUAL_LOG_CHANGE * found[0]), terms[0], terms[1:])

    def self_trained(
        self, labelled: np.ndarray, labels: np.ndarray, logits: np.ndarray, unlabelled: np.ndarray
    ) -> Self:
        """Halfway to a linear discriminant of all those places, in which its own predictions label the unlabelled.

        A second round of that was more accurate, and worse calibrated.
        """
        memberships = np.concatenate([np.eye(len(self.bias))[labels], softmax(self(logits, unlabelled), 1)])
        places = np.concatenate([labelled, unlabelled])[:, :_CLUSTER_DIRECTIONS]
        counts = memberships.sum(0) + _IMAGINED_ROWS
        means = places.T @ memberships / counts
        within = (places.T @ places - (means * counts) @ means.T) / len(places)
        slopes = np.linalg.solve(within + _LEAST_SPREAD * np.eye(len(within)), means)
        bias = np.log(counts / counts.mean()) - (means * slopes).sum(0) / 2
        weights = np.pad(slopes, ((0, len(self.weights) - len(slopes)), (0, 0)))
        return type(self)(self.scale / 2, (self.bias + bias) / 2, (self.weights + weights) / 2)

    def shrunk(self, share: float) -> Self:
        """It goes only that share of the way."""
        return type(self)(1 + share * (self.scale - 1), share * self.bias, share * self.weights)

    def adjustment(self) -> Adjustment:
        """All of it but the head."""
        return Adjustment(temperature=1 / self.scale, bias=tuple(self.bias.tolist()) if self.bias.any() else ())


@register
class SiteHead(Calibrator):
    """A ``Correction`` with its head, which may follow an earlier calibrator."""

    name = "site-head"
    needs_features = True

    class Options(Calibrator.Options):
        after: Part = Part(name="none", options={})
        after_features: NonNegativeInt = 0
        """The width of the features that the earlier one reads, if it reads any."""

    options: Options

    def __init__(self, classes: int, features: int, **options: Any) -> None:
        super().__init__(classes, features, **options)
        after = self.options.after
        self.earlier = Calibrator.named(after.name)(classes, self.options.after_features, **after.options)
        self.scale: Tensor = nn.Buffer(torch.ones(()))
        self.bias: Tensor = nn.Buffer(torch.zeros(classes))
        self.centre: Tensor = nn.Buffer(torch.zeros(features))
        self.weights: Tensor = nn.Buffer(torch.zeros(features, classes))

    @torch.no_grad()
    def fit(self, logits: Tensor, labels: Tensor, features: Tensor | None = None) -> None:
        assert features is not None
        directions = Directions.of(features.cpu())
        before = self._before(logits, features).double().cpu().numpy()
        found = Correction.fit(before, directions(features.cpu()), labels.cpu().numpy(), directions.shares, USUAL_BIAS)
        self.hold(found.adjustment(), directions, found.weights)

    def hold(self, adjustment: Adjustment, directions: Directions, weights: np.ndarray) -> None:
        self.scale.fill_(1 / adjustment.temperature)
        self.bias.copy_(torch.tensor(adjustment.bias or 0.0))
        self.centre.copy_(directions.centre)
        self.weights.copy_(directions.axes @ torch.from_numpy(weights).float())

    def forward(self, logits: Tensor, features: Tensor | None = None) -> Tensor:
        assert features is not None
        return self.scale * self._before(logits, features) + self.bias + (features - self.centre) @ self.weights

    def _before(self, logits: Tensor, features: Tensor) -> Tensor:
        return self.earlier(logits, features if self.earlier.needs_features else None).to(logits)
