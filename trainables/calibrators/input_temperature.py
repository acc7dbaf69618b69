"""A temperature for each input, from how unfamiliar its features are (the distance is that of Lee et al., 2018).

https://arxiv.org/abs/1807.03888
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from trainables.calibrators.base import Calibrator, Predictions, minimise
from trainables.calibrators.temperature import solve_temperature
from trainables.parts.registry import register

_HALVES = 2
_SIGNS = 3
_MOST_DIRECTIONS = 64
_ROWS_PER_DIRECTION = 10
_FARTHEST = 5
"""In standard deviations. An input unlike any other gets no wilder temperature than this gives."""
_PENALTY = 10
_TINY = 1e-6


@register
class InputTemperature(Calibrator):
    """Log-linear in the gap between the top two logits, and in the features' log distances from clean ones.

    One distance is Mahalanobis's along their leading directions, and the other is what those directions leave out.
    On generated corruptions it learns the very kinds that would choose it, and fails on others.
    """

    name = "input-temperature"
    needs_features = True
    fitted_on = ("calib", "calib_shift")
    tried_on = "finalists"
    needs_real_shift = True
    keeps_predictions = True
    complexity = 3

    def __init__(self, classes: int, features: int, **options: Any) -> None:
        super().__init__(classes, features, **options)
        self.centres: Tensor = nn.Buffer(torch.zeros(_HALVES, 1, features))
        self.directions: Tensor = nn.Buffer(torch.zeros(_HALVES, features, _MOST_DIRECTIONS))
        self.spreads: Tensor = nn.Buffer(torch.ones(_HALVES, 1, _MOST_DIRECTIONS))
        self.sign_mean: Tensor = nn.Buffer(torch.zeros(_SIGNS))
        self.sign_spread: Tensor = nn.Buffer(torch.ones(_SIGNS))
        self.slopes = nn.Parameter(torch.zeros(_SIGNS))
        self.intercept = nn.Parameter(torch.zeros(()))

    @classmethod
    def suits(cls, rows: int, classes: int) -> bool:
        return rows >= 2 * _HALVES * _ROWS_PER_DIRECTION

    def fit(self, logits: Tensor, labels: Tensor, features: Tensor | None = None) -> None:
        self.fit_splits([Predictions(logits, labels, features)])

    def fit_splits(self, splits: Sequence[Predictions]) -> None:
        """Each half of the clean rows is measured against the other: against itself it would look too familiar."""
        whole = Predictions.join(splits)
        assert whole.features is not None
        clean = len(splits[0].labels)
        for half in range(_HALVES):
            self._describe(half, whole.features[half:clean:_HALVES])
        signs = self._signs(whole.logits, whole.features)
        rows = torch.arange(clean, device=signs.device)
        signs = torch.cat([signs[(rows + 1) % _HALVES, rows], signs[:, clean:].mean(0)])
        self.sign_mean.copy_(signs.mean(0))
        self.sign_spread.copy_(signs.std(0) + _TINY)
        nn.init.constant_(self.intercept, float(torch.tensor(solve_temperature(whole.logits, whole.labels)).log()))

        def objective() -> Tensor:
            nll = cross_entropy(whole.logits / self._temperatures(signs), whole.labels)
            return nll + _PENALTY * self.slopes.square().sum() / len(signs)

        minimise(self, objective)

    def forward(self, logits: Tensor, features: Tensor | None = None) -> Tensor:
        assert features is not None
        return logits / self._temperatures(self._signs(logits, features).mean(0))

    def _describe(self, half: int, features: Tensor) -> None:
        centre = features.mean(0)
        _, lengths, directions = torch.linalg.svd(features - centre, full_matrices=False)
        kept = min(_MOST_DIRECTIONS, features.shape[1] - 1, len(features) // _ROWS_PER_DIRECTION)
        spreads = lengths / len(features) ** 0.5
        self.centres[half, 0] = centre
        self.directions[half, :, :kept] = directions[:kept].T
        self.spreads[half, 0, :kept] = spreads[:kept] + 0.01 * spreads[0] + _TINY

    def _signs(self, logits: Tensor, features: Tensor) -> Tensor:
        """Halves x N x signs."""
        centred = features - self.centres
        along = centred @ self.directions
        inside = (along / self.spreads).square().sum(2)
        outside = (centred - along @ self.directions.mT).square().sum(2) + 1e-3 * along.square().sum(2)
        first, second = logits.topk(2).values.unbind(1)
        return torch.stack([(first - second).expand_as(inside), (inside + _TINY).log(), (outside + _TINY).log()], 2)

    def _temperatures(self, signs: Tensor) -> Tensor:
        standard = ((signs - self.sign_mean) / self.sign_spread).clamp(-_FARTHEST, _FARTHEST)
        return (standard @ self.slopes + self.intercept).exp()[:, None]
