"""Ridge regression on one-hot labels, from the rows' similarities, and the link that turns its scores into logits."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from trainables.data.splitting import Folds
from trainables.learners.rivals.heads import descend
from trainables.learners.rivals.out_of_fold import recalibration, scaled

_TUNING_ROWS = 1500
_PENALTY = 0.3
_KNEES = (0.02, 0.06, 0.2, 0.6, 2.0)
_MARGIN = 6
"""Between the logits of scores of one and zero, before a temperature is fitted."""


class Link(nn.Module):
    """Scores estimate probabilities, but stray below zero. So it is linear up to ``knee``, then logarithmic."""

    def __init__(self, shares: Tensor, knee: Tensor, factor: Tensor, offsets: Tensor) -> None:
        """``shares`` are the classes' frequencies, which the regression is centred on."""
        super().__init__()
        self.shares: Tensor = nn.Buffer(shares)
        self.knee: Tensor = nn.Buffer(knee)
        self.factor: Tensor = nn.Buffer(factor)
        self.offsets: Tensor = nn.Buffer(offsets)

    @classmethod
    def fit(cls, scores: Tensor, labels: Tensor, shares: Tensor) -> Self:
        """From out-of-fold scores."""
        _, knee = _best_knee(scores + shares, labels)
        factor, offsets = recalibration(_bent(scores + shares, torch.tensor(knee)), labels)
        return cls(shares, torch.tensor(knee), torch.tensor(factor), offsets)

    @classmethod
    def load(cls, state: Mapping[str, Tensor]) -> Self:
        """From the state of a model that holds it as ``link``."""
        return cls(*(state[f"link.{name}"] for name in ("shares", "knee", "factor", "offsets")))

    def forward(self, scores: Tensor) -> Tensor:
        return self.factor * _bent(scores + self.shares, self.knee) + self.offsets


def _bent(estimates: Tensor, knee: Tensor) -> Tensor:
    return (estimates / knee).asinh() * (_MARGIN / (1 / knee).asinh())


def _best_knee(estimates: Tensor, labels: Tensor) -> tuple[float, float]:
    """The lowest NLL, and the knee that gives it."""
    return min((scaled(_bent(estimates, torch.tensor(knee)), labels).nll, knee) for knee in _KNEES)


def centred_targets(labels: Tensor, shares: Tensor) -> Tensor:
    return one_hot(labels, len(shares)) - shares


def solve(gram: Tensor, targets: Tensor, penalty: float) -> Tensor:
    """``(gram + penalty I)^-1 targets``. It overwrites ``gram``, which may be large."""
    gram.diagonal().add_(penalty)
    return torch.cholesky_solve(targets, torch.linalg.cholesky(gram))


def solve_among(gram: Tensor, targets: Tensor, among: Tensor, penalty: float) -> Tensor:
    """Each row's coefficients in a fit to some of them. The others' are zero."""
    own = solve(gram.index_select(0, among).index_select(1, among), targets[among], penalty)
    return torch.zeros_like(targets).index_copy_(0, among, own)


class Tuning:
    """A sample of the rows, in their own folds.

    A penalty is the noise of a Gaussian process, and a width its length scale, so neither depends much on the rows'
    number.
    """

    def __init__(self, labels: Tensor, folds: Folds, shares: Tensor) -> None:
        self.rows = torch.randperm(len(labels))[:_TUNING_ROWS]
        self._labels = labels[self.rows]
        self._folds = Folds(folds.count, folds.of_row[self.rows])
        self._shares = shares

    def nll(self, gram: Tensor, penalty: float = _PENALTY) -> float:
        """Out of fold, given the similarities among ``rows``."""
        targets = centred_targets(self._labels, self._shares)
        scores = torch.empty_like(targets)
        for rest, held in self._folds:
            scores[held] = gram[held] @ solve_among(gram, targets, rest, penalty)
        return _best_knee(scores + self._shares, self._labels)[0]

    def penalty(self, gram: Tensor) -> float:
        return descend(lambda penalty: self.nll(gram, penalty), _PENALTY, factor=3, steps=3)
