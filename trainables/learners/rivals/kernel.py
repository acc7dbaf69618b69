"""Ridge regression with a Gaussian kernel: exact for few rows, and Nyström's approximation for many."""

from collections.abc import Iterable

import torch
from pydantic import Field
from torch import Tensor, nn

from trainables.data.info import DataInfo
from trainables.data.splitting import Folds
from trainables.learners.one_step import OneStepLearner
from trainables.learners.rivals.heads import class_shares, count_read, descend, fit_reader, load_reader, spread
from trainables.learners.rivals.ridge import Link, Tuning, centred_targets, solve, solve_among
from trainables.parts.registry import register

_MOST_ROWS = 50_000
_MOST_STORED_VALUES = 1 << 23
_CHUNK_ROWS = 2048
_JITTER = 0.01
"""Lets the landmarks' kernel be factorised in single precision, even if some are copies."""
_SECONDS_TO_TUNE = 1.0
_SECONDS_AN_OPERATION = 2e-11


class KernelHead(nn.Module):
    def __init__(self, columns: nn.Module, landmarks: Tensor, width: Tensor, weights: Tensor, link: Link) -> None:
        super().__init__()
        self.columns = columns
        self.landmarks: Tensor = nn.Buffer(landmarks)
        self.width: Tensor = nn.Buffer(width)
        self.weights: Tensor = nn.Buffer(weights)
        self.link = link

    def forward(self, rows: Tensor) -> Tensor:
        """Large weights cancel, so it works in double precision, lest the batch or the runtime change the result."""
        similarities = gaussian(self.columns(rows).double(), self.landmarks.double(), self.width.double())
        return self.link((similarities @ self.weights.double()).float())


@register
class Kernel(OneStepLearner):
    name = "kernel"

    class Options(OneStepLearner.Options):
        rows: int = Field(6000, ge=2, le=20_000)
        """Up to this many it is exact, and keeps them all. Beyond that it keeps half this many, as landmarks."""

    options: Options

    @classmethod
    def suits(cls, data: DataInfo) -> bool:
        """On a table's columns it adds nothing to the trees and networks."""
        return bool(data.encoded) or not data.from_table

    @classmethod
    def seconds(cls, data: DataInfo) -> float:
        rows, features = min(data.sizes["train"], _MOST_ROWS), count_read(data)
        kept = _count_landmarks(rows, features, cls.Options().rows)
        solving = 1.5 * rows**3 if kept == rows else 3 * rows * kept**2 + 3 * kept**3
        return _SECONDS_TO_TUNE + _SECONDS_AN_OPERATION * (solving + 6 * rows * kept * features)

    def fit_folds(
        self, rows: Tensor, labels: Tensor, folds: Folds, data: DataInfo
    ) -> tuple[nn.Module, Iterable[nn.Module]]:
        order = torch.randperm(len(rows))[:_MOST_ROWS]
        labels, folds = labels[order], Folds(folds.count, folds.of_row[order])
        columns, values = fit_reader(rows[order], data)
        shares = class_shares(labels, data)
        width, penalty = _tuned(values, Tuning(labels, folds, shares))
        landmarks = values[: _count_landmarks(len(values), values.shape[1], self.options.rows)].clone()
        targets = centred_targets(labels, shares)
        if len(landmarks) == len(values):
            weights, scores = _exact(values, targets, folds, width, penalty)
        else:
            weights, scores = _nystrom(values, landmarks, targets, folds, width, penalty)
        link = Link.fit(scores, labels, shares)
        *by_fold, whole = (KernelHead(columns, landmarks, torch.tensor(width), own, link) for own in weights)
        return whole, by_fold

    def load(self, state: dict[str, Tensor], data: DataInfo) -> nn.Module:
        tensors = state["landmarks"], state["width"], state["weights"]
        return KernelHead(load_reader(state, data), *tensors, Link.load(state))


def gaussian(rows: Tensor, others: Tensor, width: Tensor | float) -> Tensor:
    halves = (rows @ others.T).sub_(rows.square().sum(1, keepdim=True) / 2).sub_(others.square().sum(1) / 2)
    return halves.clamp_(max=0).div_(width * width).exp_()


def _count_landmarks(rows: int, features: int, most: int) -> int:
    most = max(2, min(most, _MOST_STORED_VALUES // features))
    return rows if rows <= most else most // 2


def _tuned(values: Tensor, tuning: Tuning) -> tuple[float, float]:
    """The width and the penalty."""
    sample = values[tuning.rows]
    usual = spread(sample)
    gram = gaussian(sample, sample, usual)
    ratio = descend(lambda ratio: tuning.nll(gram ** (ratio**-2)), 1, factor=1.4, steps=3)
    return usual * ratio, tuning.penalty(gram ** (ratio**-2))


def _exact(values: Tensor, targets: Tensor, folds: Folds, width: float, penalty: float) -> tuple[list[Tensor], Tensor]:
    """The weights of each fold's fit and of the fit to all rows, and the out-of-fold scores."""
    gram = gaussian(values, values, width)
    weights = [solve_among(gram, targets, rest, penalty) for rest, _ in folds]
    scores = torch.empty_like(targets)
    for own, (_, held) in zip(weights, folds, strict=True):
        scores[held] = gram[held] @ own
    return [*weights, solve(gram, targets, penalty)], scores


def _nystrom(
    values: Tensor, landmarks: Tensor, targets: Tensor, folds: Folds, width: float, penalty: float
) -> tuple[list[Tensor], Tensor]:
    """As ``_exact``, with weights on the landmarks alone. Every row still counts in the fit."""
    gram = gaussian(landmarks, landmarks, width)
    gram.diagonal().add_(_JITTER)
    root = torch.linalg.cholesky(gram, upper=True)
    grams = torch.zeros(folds.count, *root.shape)
    moments = torch.zeros(folds.count, len(root), targets.shape[1])
    for fold, (_, held) in enumerate(folds):
        for chunk in held.split(_CHUNK_ROWS):
            similarities = gaussian(values[chunk], landmarks, width)
            features = torch.linalg.solve_triangular(root, similarities, upper=True, left=False)
            grams[fold].addmm_(features.T, features)
            moments[fold].addmm_(features.T, targets[chunk])
    all_grams, all_moments = grams.sum(0), moments.sum(0)
    fits = [solve(all_grams - grams[fold], all_moments - moments[fold], penalty) for fold in range(folds.count)]
    fits.append(solve(all_grams, all_moments, penalty))
    weights = [torch.linalg.solve_triangular(root, own, upper=True) for own in fits]
    scores = torch.empty_like(targets)
    for own, (_, held) in zip(weights, folds, strict=False):
        for chunk in held.split(_CHUNK_ROWS):
            scores[chunk] = gaussian(values[chunk], landmarks, width) @ own
    return weights, scores
