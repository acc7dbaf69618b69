"""Gradient-boosted trees, grown by LightGBM (Ke et al., 2017).

Each fold has two boosters, whose logits are blended. One takes the best threshold at each split, which suits sharp
rules. The other draws its thresholds at random, which suits smooth boundaries.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from trainables.data.info import DataInfo
from trainables.data.splitting import FOLDS, Folds
from trainables.learners.one_step import OneStepLearner
from trainables.learners.rivals.out_of_fold import Stopping, blend
from trainables.learners.rivals.scaled_columns import Columns, count_columns, is_table
from trainables.learners.rivals.trees import Tree, Trees
from trainables.parts.registry import register

_ROUNDS_A_CHECK = 10
_PATIENCE = 20
_MOST_TREES = 1800
"""Of one booster. A round grows a tree for each class, so many classes get fewer rounds, at a higher rate."""
_LEAST_PROGRESS = 10
"""The rate times the rounds that are allowed."""
_MOST_CLASSES = 100
_MOST_COLUMNS = 100
_SECONDS_A_TREE = 3e-4
_SECONDS_A_CELL = 4e-9


class Boosted(nn.Module):
    def __init__(self, columns: Columns, trees: Trees, offsets: Tensor) -> None:
        super().__init__()
        self.columns = columns
        self.trees = trees
        self.offsets: Tensor = nn.Buffer(offsets)

    def forward(self, rows: Tensor) -> Tensor:
        return self.offsets + self.trees(self.columns(rows))


@dataclass(frozen=True)
class Boosters:
    """One of LightGBM's for each fold. Their scores add to the prior's."""

    by_fold: list[Any]
    rounds: int
    out_of_fold: Tensor

    def trees(self, fold: int, weight: float) -> Iterator[Tree]:
        """Round by round. A booster that ran out of splits is filled up with trees that add nothing."""
        booster = self.by_fold[fold]
        groups = booster.num_model_per_iteration()
        outputs = weight * _logits(np.ones(1) if groups == 1 else np.ones((1, 1)))
        texts = booster.model_to_string(self.rounds).partition("end of trees")[0].split("\nTree=")[1:]
        for text in texts:
            fields = dict(line.split("=") for line in text.splitlines() if "=" in line)
            columns, left, right = (_array(fields[key], int) for key in ("split_feature", "left_child", "right_child"))
            thresholds, leaves = (_array(fields[key], float) for key in ("threshold", "leaf_value"))
            yield Tree(columns, thresholds, np.stack([left, right], 1), leaves[:, None] * outputs)
        yield from [Tree.constant(0 * outputs[0])] * (self.rounds * groups - len(texts))


@register
class Boosting(OneStepLearner):
    name = "boosting"

    class Options(OneStepLearner.Options):
        rounds: PositiveInt = 600
        """At most. It stops once the out-of-fold NLL does not fall."""
        rate: PositiveFloat = 0.1

    options: Options

    @classmethod
    def suits(cls, data: DataInfo) -> bool:
        return is_table(data) and len(data.classes) <= _MOST_CLASSES

    @classmethod
    def seconds(cls, data: DataInfo) -> float:
        trees = FOLDS * min(cls.Options().rounds * _groups(len(data.classes)), _MOST_TREES)
        cells = data.sizes["train"] * min(count_columns(data), 2 * _MOST_COLUMNS)
        return trees * (_SECONDS_A_TREE + _SECONDS_A_CELL * cells)

    def fit_folds(
        self, rows: Tensor, labels: Tensor, folds: Folds, data: DataInfo
    ) -> tuple[nn.Module, Iterable[nn.Module]]:
        columns = Columns.fit(rows, data)
        prior = (labels.bincount(minlength=len(data.classes)) + 0.5).log()
        sharp, smooth = self.boost(columns.of_all(rows), labels, folds, prior)
        weights, offsets = blend(sharp.out_of_fold, smooth.out_of_fold, labels)
        kinds = list(zip((sharp, smooth), weights, strict=True))
        grown = (tree for fold in range(folds.count) for kind, weight in kinds for tree in kind.trees(fold, weight))
        trees = Trees.of(grown, folds.count, _groups(len(prior)))
        members = trees, *map(trees.member, range(folds.count))
        bag, *by_fold = (Boosted(columns, own, sum(weights) * prior + offsets) for own in members)
        return bag, by_fold

    def boost(self, values: Tensor, labels: Tensor, folds: Folds, prior: Tensor) -> list[Boosters]:
        """Those with the best thresholds, and those with random ones."""
        import lightgbm

        rounds = min(self.options.rounds, max(_MOST_TREES // _groups(len(prior)), _ROUNDS_A_CHECK))
        rate = max(self.options.rate, min(_LEAST_PROGRESS / rounds, 0.5) if rounds < self.options.rounds else 0)
        shared = _parameters(len(values), values.shape[1], len(prior))
        start = prior.expand(len(labels), -1) if len(prior) > 2 else prior.diff().expand(len(labels))
        table = lightgbm.Dataset(values.numpy(), labels.numpy(), init_score=start.numpy(), params=shared)
        subsets = [table.subset(rest.tolist()) for rest, _ in folds]
        held = [(rows, values[rows].numpy()) for _, rows in folds]
        least = min(max(len(labels) // (10 * len(prior)), 1), 20)
        kinds = (
            {"learning_rate": 0.7 * rate, "min_data_in_leaf": least, "max_delta_step": 5},
            {"learning_rate": rate, "min_data_in_leaf": math.ceil(least / 4), "lambda_l2": 1, "extra_trees": True},
        )
        found = []
        for kind in kinds:
            seeds = torch.randint(1 << 30, (folds.count,)).tolist()
            own = [
                lightgbm.Booster(shared | kind | {"seed": seed}, rows)
                for seed, rows in zip(seeds, subsets, strict=True)
            ]
            found.append(_in_step(own, held, labels, prior, rounds))
        return found

    def load(self, state: dict[str, Tensor], data: DataInfo) -> nn.Module:
        return Boosted(Columns.load(state), Trees.load(state), state["offsets"])


def _parameters(rows: int, columns: int, classes: int) -> dict[str, Any]:
    return {
        "objective": "multiclass" if classes > 2 else "binary",
        "num_class": _groups(classes),
        "num_leaves": min(max(round(math.sqrt(rows) / 4), 4), 64),
        "max_depth": 7,
        "feature_fraction": min(0.6, _MOST_COLUMNS / columns) if columns > 2 else 1,
        "max_bin": 127,
        "min_data_in_bin": 1 if rows < 1000 else 3,
        "use_missing": False,  # a gap has an indicator of its own
        "feature_pre_filter": False,
        "metric": "None",
        "num_threads": torch.get_num_threads(),
        "force_col_wise": True,
        "deterministic": True,
        "verbosity": -1,
    }


def _in_step(
    boosters: list[Any], held: list[tuple[Tensor, np.ndarray]], labels: Tensor, prior: Tensor, rounds: int
) -> Boosters:
    """All folds take the number of rounds that is best for their pooled predictions."""
    stopping = Stopping(labels, _PATIENCE)
    logits = prior.repeat(len(labels), 1)
    for done in range(0, rounds, _ROUNDS_A_CHECK):
        step = min(done + _ROUNDS_A_CHECK, rounds)
        for booster, (rows, values) in zip(boosters, held, strict=True):
            before = booster.current_iteration()
            for _ in range(done, step):
                booster.update()
            scores = booster.predict(values, before, raw_score=True, num_threads=torch.get_num_threads())
            logits[rows] += torch.from_numpy(_logits(scores))
        stopping.improves(step, logits)
        if stopping.is_over(step):
            break
    return Boosters([booster.free_dataset() for booster in boosters], stopping.best_step, stopping.best_logits)


def _groups(classes: int) -> int:
    """How many trees a round grows."""
    return classes if classes > 2 else 1


def _logits(scores: np.ndarray) -> np.ndarray:
    """Of two classes, LightGBM scores only the second."""
    return scores if scores.ndim == 2 else np.stack([np.zeros_like(scores), scores], 1)


def _array(text: str, kind: type) -> np.ndarray:
    return np.array(text.split(), kind)
