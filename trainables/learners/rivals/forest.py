"""Extremely randomised trees (Geurts et al., 2006), grown by scikit-learn.

https://doi.org/10.1007/s10994-006-6226-1
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from trainables.data.info import DataInfo
from trainables.data.splitting import FOLDS, Folds
from trainables.learners.one_step import OneStepLearner
from trainables.learners.rivals.out_of_fold import recalibration, scaled
from trainables.learners.rivals.scaled_columns import Columns, count_columns, is_table
from trainables.learners.rivals.trees import Tree, Trees
from trainables.parts.registry import register

_FLOORS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3)
_FOLD_SAVING = 4
"""A fold's forest has this many times fewer trees."""
_MOST_COLUMNS = 50
_DEPTH = 32
_SECONDS_A_TREE = 2e-3
_SECONDS_A_CELL = 7e-8


class Votes(nn.Module):
    """A class that no tree votes for keeps its share in ``floor``, which grows with the class's size."""

    def __init__(self, columns: Columns, trees: Trees, floor: Tensor, factor: Tensor, offsets: Tensor) -> None:
        super().__init__()
        self.columns = columns
        self.trees = trees
        self.floor: Tensor = nn.Buffer(floor)
        self.factor: Tensor = nn.Buffer(factor)
        self.offsets: Tensor = nn.Buffer(offsets)

    def forward(self, rows: Tensor) -> Tensor:
        return (_shares(self.trees, self.columns(rows)) + self.floor).log() * self.factor + self.offsets


@register
class Forest(OneStepLearner):
    name = "forest"

    class Options(OneStepLearner.Options):
        trees: PositiveInt = 200
        """Of the forest that ships, which grows on all rows."""
        rows: PositiveInt = 10_000
        """A tree grows on a sample of at most this many, which bounds its size."""

    options: Options

    @classmethod
    def suits(cls, data: DataInfo) -> bool:
        return is_table(data)

    @classmethod
    def seconds(cls, data: DataInfo) -> float:
        options = cls.Options()
        cells = min(data.sizes["train"], options.rows) * _tried(count_columns(data))
        return options.trees * (1 + FOLDS / _FOLD_SAVING) * (_SECONDS_A_TREE + _SECONDS_A_CELL * cells)

    def fit_folds(
        self, rows: Tensor, labels: Tensor, folds: Folds, data: DataInfo
    ) -> tuple[nn.Module, Iterable[nn.Module]]:
        columns = Columns.fit(rows, data)
        values = columns.of_all(rows)
        classes = len(data.classes)

        def forest(among: Tensor, count: int) -> Trees:
            return Trees.of((as_tree(self.grow(values, labels, among), classes) for _ in range(count)), members=1)

        forests = [forest(rest, math.ceil(self.options.trees / _FOLD_SAVING)) for rest, _ in folds]
        shares = torch.empty(len(rows), classes)
        for trees, (_, held) in zip(forests, folds, strict=True):
            shares[held] = _shares(trees, values[held])
        spread = functional.normalize((labels.bincount(minlength=classes) + 0.5).sqrt(), p=1, dim=0)
        floor = min((size * spread for size in _FLOORS), key=lambda own: scaled((shares + own).log(), labels).nll)
        factor, offsets = recalibration((shares + floor).log(), labels)
        forests.append(forest(torch.arange(len(rows)), self.options.trees))
        *by_fold, whole = (Votes(columns, own, floor, torch.tensor(factor), offsets) for own in forests)
        return whole, by_fold

    def grow(self, values: Tensor, labels: Tensor, among: Tensor) -> Any:
        """One of scikit-learn's trees. A whole forest of them would take gigabytes where classes are many."""
        from sklearn.tree import ExtraTreeClassifier

        seed = int(torch.randint(1 << 31, ()))
        sample = among[np.random.default_rng(seed).choice(len(among), min(len(among), self.options.rows), False)]
        tree = ExtraTreeClassifier(
            criterion="entropy", max_features=_tried(values.shape[1]), max_depth=_DEPTH, random_state=seed
        )
        return tree.fit(values.index_select(0, sample).numpy(), labels[sample].numpy())

    def load(self, state: dict[str, Tensor], data: DataInfo) -> nn.Module:
        return Votes(Columns.load(state), Trees.load(state), state["floor"], state["factor"], state["offsets"])


def as_tree(estimator: Any, classes: int) -> Tree:
    """Its leaves hold the share of each class, including those that its rows lacked."""
    nodes = estimator.tree_
    is_leaf = nodes.children_left < 0
    is_split = ~is_leaf
    numbers = np.where(is_leaf, -is_leaf.cumsum(), is_split.cumsum() - 1)
    children = numbers[np.stack([nodes.children_left, nodes.children_right], 1)[is_split]]
    leaves = np.zeros((is_leaf.sum(), classes), np.float32)
    leaves[:, estimator.classes_] = nodes.value[is_leaf, 0]
    return Tree(nodes.feature[is_split], nodes.threshold[is_split], children, leaves)


def _shares(trees: Trees, values: Tensor) -> Tensor:
    return trees(values) / trees.roots.shape[1]


def _tried(columns: int) -> int:
    """How many columns a split chooses among."""
    return min(math.ceil(columns / 2), _MOST_COLUMNS)
