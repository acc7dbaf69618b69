"""Ridge regression on the tokens and pairs of tokens that a text holds, weighted by how rare they are.

It sees the whole stored text and its exact words, both of which a backbone's features lose.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, normalize, pad

from trainables.data.info import DataInfo
from trainables.data.splitting import FOLDS, Folds
from trainables.learners.one_step import OneStepLearner
from trainables.learners.rivals.heads import class_shares
from trainables.learners.rivals.ridge import Link, Tuning, centred_targets
from trainables.parts.registry import register

_MOST_BUCKETS = 1 << 20
_BUCKETS_A_TOKEN = 16
_PRIMES = 1_000_000_007, 998_244_353
_MOST_TERMS = 1 << 17
_MOST_WEIGHTS = 1 << 22
_COLUMN_SIZE = 0.125
"""The largest value of a table's feature, beside a text of length one."""
_CHUNK_TOKENS = 1 << 19
_GRAM_ROWS = 64
_MOST_STEPS = 100
_TOLERANCE = 0.01
_SECONDS_TO_TUNE = 1.0
_SECONDS_A_SCORE = 2e-6
_SECONDS_A_TOKEN = 5e-7


class Terms(nn.Module):
    """From stored rows to each row's terms, by number, and their values. Term 0 is padding, and has no value.

    If the texts are a table's, each feature of its other columns is a further term.
    """

    def __init__(self, slots: Tensor, rarities: Tensor, scales: Tensor, data: DataInfo) -> None:
        """``slots`` has the term of each token, and then of each bucket that pairs are hashed to."""
        super().__init__()
        self._data = data
        self.slots: Tensor = nn.Buffer(slots)
        self.rarities: Tensor = nn.Buffer(rarities)
        self.scales: Tensor = nn.Buffer(scales)

    @classmethod
    def fit(cls, rows: Tensor, data: DataInfo) -> Self:
        """It keeps the commonest terms of those that stand in two texts or more."""
        chunks = [data.for_backbone(chunk) for chunk in _chunks(rows)]
        tokens = sum(int((chunk != data.padding_id).sum()) for chunk in chunks)
        texts_with = torch.zeros(data.vocabulary + min(_MOST_BUCKETS, _BUCKETS_A_TOKEN * tokens + 1), dtype=torch.long)
        for chunk in chunks:
            found = _distinct(_places(chunk, data, len(texts_with)), data.padding_id)
            texts_with += found.flatten().bincount(minlength=len(texts_with))
        texts_with[data.padding_id] = 0
        kept = (texts_with > 1).nonzero()[:, 0]
        most = min(_MOST_TERMS, _MOST_WEIGHTS // len(data.classes))
        kept = kept[texts_with[kept].argsort(descending=True, stable=True)[:most]]
        slots = torch.zeros(len(texts_with), dtype=torch.int32)
        slots[kept] = torch.arange(1, len(kept) + 1, dtype=torch.int32)
        rarities = ((1 + len(rows)) / (1 + texts_with[kept])).log() + 1
        largest = rows[:, : data.column_features].abs().amax(0).float()
        return cls(slots, pad(rarities, (1, 0)), torch.where(largest > 0, 1 / largest, 0), data)

    @classmethod
    def load(cls, state: Mapping[str, Tensor], data: DataInfo) -> Self:
        return cls(state["terms.slots"], state["terms.rarities"], state["terms.scales"], data)

    @property
    def count(self) -> int:
        return len(self.rarities) + len(self.scales)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        terms = _distinct(self.slots[_places(self._data.for_backbone(rows), self._data, len(self.slots))].long(), 0)
        values = normalize(self.rarities[terms])
        if not len(self.scales):
            return terms, values
        columns = _COLUMN_SIZE * (rows[:, : len(self.scales)] * self.scales).clamp(-1, 1)
        numbers = torch.arange(len(self.rarities), self.count, device=rows.device).expand_as(columns)
        return torch.cat([terms, numbers], 1), torch.cat([values, columns], 1)


class WordsHead(nn.Module):
    def __init__(self, terms: Terms, weights: Tensor, link: Link) -> None:
        super().__init__()
        self.terms = terms
        self.weights: Tensor = nn.Buffer(weights)
        self.link = link

    def forward(self, rows: Tensor) -> Tensor:
        terms, values = self.terms(rows)
        if torch.compiler.is_compiling():  # ONNX would loop over the rows to sum a bag
            return self.link((values[:, None] @ self.weights[terms])[:, 0])
        return self.link(embedding_bag(terms, self.weights, mode="sum", per_sample_weights=values))


@register
class Words(OneStepLearner):
    name = "words"
    view = "inputs"
    reads = ("texts",)

    @classmethod
    def suits(cls, data: DataInfo) -> bool:
        return True

    @classmethod
    def seconds(cls, data: DataInfo) -> float:
        a_row = FOLDS * _SECONDS_A_SCORE * len(data.classes) + _SECONDS_A_TOKEN * data.shape[0]
        return _SECONDS_TO_TUNE + data.sizes["train"] * a_row

    def fit_folds(
        self, rows: Tensor, labels: Tensor, folds: Folds, data: DataInfo
    ) -> tuple[nn.Module, Iterable[nn.Module]]:
        terms = Terms.fit(rows, data)
        shares = class_shares(labels, data)
        tuning = Tuning(labels, folds, shares)
        penalty = tuning.penalty(Sparse.of(terms, rows[tuning.rows]).gram())
        matrix = Sparse.of(terms, rows)
        transposed = matrix.transposed()
        targets = centred_targets(labels, shares)
        fits = [*(folds.of_row != fold for fold in range(folds.count)), torch.ones(len(rows), dtype=torch.bool)]
        weights = [ridge_weights(matrix, transposed, targets, is_fitted, penalty) for is_fitted in fits]
        scores = torch.empty_like(targets)
        for own, (_, held) in zip(weights, folds, strict=False):
            scores[held] = (matrix @ own)[held]
        link = Link.fit(scores, labels, shares)
        *by_fold, whole = (WordsHead(terms, own, link) for own in weights)
        return whole, by_fold

    def load(self, state: dict[str, Tensor], data: DataInfo) -> nn.Module:
        return WordsHead(Terms.load(state, data), state["weights"], Link.load(state))


@dataclass(frozen=True)
class Sparse:
    """A matrix, row by row: how many values each has, and their columns."""

    lengths: Tensor
    columns: Tensor
    values: Tensor
    width: int

    @classmethod
    def of(cls, terms: Terms, rows: Tensor) -> Self:
        chunks = map(terms, _chunks(rows))
        parts = (((values != 0).sum(1), own[values != 0], values[values != 0]) for own, values in chunks)
        lengths, columns, values = map(torch.cat, zip(*parts, strict=True))
        return cls(lengths, columns, values, terms.count)

    def __matmul__(self, dense: Tensor) -> Tensor:
        starts = self.lengths.cumsum(0) - self.lengths
        return embedding_bag(self.columns, dense, starts, mode="sum", per_sample_weights=self.values)

    def transposed(self) -> "Sparse":
        order = self.columns.argsort(stable=True)
        rows = torch.repeat_interleave(self.lengths)
        return Sparse(self.columns.bincount(minlength=self.width), rows[order], self.values[order], len(self.lengths))

    def gram(self) -> Tensor:
        """The products of every two rows."""
        transposed = self.transposed()
        units = torch.eye(len(self.lengths)).split(_GRAM_ROWS, 1)
        return torch.cat([self @ (transposed @ own.contiguous()) for own in units], 1)


def ridge_weights(matrix: Sparse, transposed: Sparse, targets: Tensor, is_fitted: Tensor, penalty: float) -> Tensor:
    """Each term's, from the rows that ``is_fitted`` marks. Conjugate gradients solve the dual problem."""
    mask = is_fitted[:, None].float()
    residual = targets * mask
    solution, direction = torch.zeros_like(targets), residual.clone()
    size = residual.square().sum()
    enough = _TOLERANCE**2 * size
    for _ in range(_MOST_STEPS):
        if size <= enough:
            break
        image = (matrix @ (transposed @ direction)).mul_(mask).add_(direction, alpha=penalty)
        step = size / (direction * image).sum()
        solution += step * direction
        residual -= step * image
        size, before = residual.square().sum(), size
        direction = residual + size / before * direction
    return transposed @ solution


def _places(tokens: Tensor, data: DataInfo, count: int) -> Tensor:
    """Where each token and each pair of neighbours stands among ``count`` slots. Padding keeps its own place."""
    tokens = tokens.long()
    first, second = tokens[:, :-1], tokens[:, 1:]
    buckets = data.vocabulary + (first * _PRIMES[0] + second * _PRIMES[1]) % (count - data.vocabulary)
    return torch.cat([tokens, buckets.masked_fill(second == data.padding_id, data.padding_id)], 1)


def _distinct(numbers: Tensor, blank: int) -> Tensor:
    """Each row's, sorted, with ``blank`` in place of every repeat."""
    ordered = numbers.sort(1).values
    return torch.cat([ordered[:, :1], ordered[:, 1:].masked_fill(ordered[:, 1:] == ordered[:, :-1], blank)], 1)


def _chunks(rows: Tensor) -> tuple[Tensor, ...]:
    return rows.split(max(1, _CHUNK_TOKENS // rows.shape[1]))
