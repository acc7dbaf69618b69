"""Where an input's features lie among the training data's. Distance is by nearest neighbours (Sun et al., 2022).

https://arxiv.org/abs/2204.06507
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from trainables.shipping.evidence.drift import DIRECTIONS, DISTANCE, Measures

_NEIGHBOUR = 10
_CHUNK_ROWS = 4096
_USUAL_SHARE = 0.95
_DIRECTIONS = 8
_FAINTEST_DIRECTION = 0.01
_SAME_PLACE = 0.05
"""The nearest neighbour's distance over the tenth's, below which an input is that training example."""


@dataclass(frozen=True)
class Familiarity:
    known: Tensor
    """The features of a sample of the training data."""
    directions: Tensor
    """Their leading principal directions, as columns."""
    usual: Tensor
    """The distances of held-out examples."""

    @classmethod
    def of(cls, training: Tensor) -> Self:
        """It expects nothing yet."""
        known = training.float().cpu()
        _, strengths, directions = torch.linalg.svd(known - known.mean(0), full_matrices=False)
        count = min(_DIRECTIONS, int((strengths > _FAINTEST_DIRECTION * strengths[0]).sum()))
        return cls(known, directions[:count].T, torch.empty(0))

    def expecting(self, held_out: Measures) -> Self:
        return replace(self, usual=torch.from_numpy(held_out[DISTANCE][:, 0] * self.spread).float())

    @cached_property
    def spread(self) -> float:
        """The unit of ``measures``: how far a training example lies from their mean."""
        return float(self.known.var(0, correction=0).sum().sqrt()) or 1.0

    def measures(self, features: Tensor) -> Measures:
        features = features.float().cpu()
        along = (features - self.known.mean(0)) @ self.directions
        measured = {DISTANCE: self._nearest(features)[:, -1:], DIRECTIONS: along}
        return {name: (values / self.spread).numpy() for name, values in measured.items()}

    def is_unfamiliar(self, distances: np.ndarray) -> np.ndarray:
        limit = float(self.usual.quantile(_USUAL_SHARE, interpolation="higher")) / self.spread
        return distances[:, 0] > limit + 1e-5

    def is_known(self, features: Tensor) -> Tensor:
        """Whether each is one of the examples in ``known``."""
        nearest = self._nearest(features)
        return nearest[:, 0] < _SAME_PLACE * nearest[:, -1] - 1e-5 * self.spread

    @cached_property
    def _exact(self) -> Tensor:
        """In single precision, a distance near zero would be mostly rounding."""
        return self.known.double()

    def _nearest(self, features: Tensor) -> Tensor:
        count = max(1, min(_NEIGHBOUR, len(self.known) // 10))
        distances = (torch.cdist(chunk.double(), self._exact) for chunk in features.cpu().split(_CHUNK_ROWS))
        return torch.cat([chunk.topk(count, largest=False).values for chunk in distances]).float()
