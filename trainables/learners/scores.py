"""A model that the user already has. Its scores are its inputs, so its settings only say how those are read."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from trainables.learners.base import Learner
from trainables.parts.options import Strict

Kind = Literal["logits", "probabilities"]

_STAND_IN_GAP = 8
"""Nats between the lowest value and the next, beyond which it stands in for zero, as in ``log(p + 1e-12)``."""
_STAND_IN_SHARE = 0.01
_CHUNK_VALUES = 1 << 20


class ScoreReading(Strict):
    """How a table's one column of scores was read for the fit, so that later tables are read alike."""

    column: str | None = None
    """Its title. There is none if the scores were arrays, or had a column for each class."""
    role: Literal["probability", "logit", "confidence"] = "probability"
    percent: bool = False
    """Whether a bare number in it was a percentage."""
    prediction: str | None = None
    """For a confidence, which is the probability of the predicted class: the title of the column of that class."""


class Zeros(Strict):
    """Forests and rounded tables give probabilities of exactly zero, at which a true class's NLL is infinite.

    A class whose log-probability is ``-inf``, or below ``under``, gets the probability ``floor``.
    """

    floor: float
    under: float | None = None

    @classmethod
    def fit(cls, logits: Tensor, labels: Tensor) -> "Zeros":
        """The floor is how often a zero fell on the true class, and at most half the least other probability."""
        under = _stand_in_limit(logits)
        zeros = hits = 0
        least = 0.0
        step = max(1, _CHUNK_VALUES // logits.shape[1])
        for rows, truth in zip(logits.split(step), labels.split(step), strict=True):
            log_probs = rows.log_softmax(1)
            is_zero = _is_zero(log_probs, under)
            zeros += int(is_zero.sum())
            hits += int(is_zero.gather(1, truth[:, None]).sum())
            least = min(least, float(log_probs.masked_fill(is_zero, 0).min()))
        floor = min((hits + 0.5) / (zeros + 1), math.exp(max(least, -80)) / 2)
        return cls(floor=float(f"{floor:.2g}"), under=under)

    def found_in(self, logits: Tensor) -> Tensor:
        return logits.isneginf() if self.under is None else _is_zero(logits.log_softmax(-1), self.under)

    def lifted(self, logits: Tensor) -> Tensor:
        return torch.where(self.found_in(logits), logits.logsumexp(-1, keepdim=True) + math.log(self.floor), logits)


class Scores(Learner):
    """The one member of a bundle that holds only a calibrator. It is not registered, since a sweep has no scores."""

    name = "scores"
    view = "inputs"

    class Options(Learner.Options):
        takes: Kind = "logits"
        columns: tuple[str, ...] = ()
        """The title that each class's column had, if they had titles."""
        reading: ScoreReading = ScoreReading()
        zeros: Zeros | None = None

    options: Options

    def module(self) -> nn.Module:
        """From the other model's logits to those that a calibrator takes."""
        return _Lifted(self.options.zeros) if self.options.zeros else nn.Identity()


class _Lifted(nn.Module):
    def __init__(self, zeros: Zeros) -> None:
        super().__init__()
        self._zeros = zeros

    def forward(self, logits: Tensor) -> Tensor:
        return self._zeros.lifted(logits)


def _is_zero(log_probs: Tensor, under: float | None) -> Tensor:
    return log_probs.isneginf() if under is None else log_probs < under


def _stand_in_limit(logits: Tensor) -> float | None:
    """A log-probability in the gap above one very low value that many cells share, if there is such a value."""
    sample = logits[: max(1, _CHUNK_VALUES // logits.shape[1])]
    is_lowest = sample == sample.min()
    if is_lowest.all() or sample.min().isinf() or is_lowest.sum() < max(2, _STAND_IN_SHARE * len(sample)):
        return None
    log_probs = sample.log_softmax(1)
    highest = float(log_probs[is_lowest].max())
    next_lowest = float(log_probs[~is_lowest].min())
    return max(highest + 1, next_lowest - 100) if next_lowest - highest > _STAND_IN_GAP else None
