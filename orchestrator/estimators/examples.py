"""What an estimator's ``fit`` is given: classes, groups, copies and weights.

A weight becomes a number of repeats, and the repeats of a row stay in one group. So every learner, calibrator and
comparison is weighted, a plug-in's too, and none of them takes a repeat for new evidence.
"""

import pickle
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing, check_array, column_or_1d, indexable
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from torch import Tensor

from trainables.data.containers import as_array, as_pandas
from trainables.data.copies import copy_numbers, distinctive, joined_groups, marks_of
from trainables.data.layouts.labels import SEVERAL_TAGS
from trainables.data.splitting import Folds
from trainables.errors import InputError
from trainables.support.seeding import generator
from trainables.support.wording import counted

MOST_GROWTH = 4
"""Repeats make the data at most this many times as large."""


@dataclass(frozen=True)
class Examples:
    """Those whose weight is above zero."""

    inputs: Any
    classes: np.ndarray
    labels: Tensor
    groups: Tensor
    """The user's, joined where they share a copy. Without any, each example and its copies are one."""
    weights: np.ndarray | None
    is_kept: np.ndarray
    """For each row that was given."""

    @classmethod
    def of(cls, inputs: Any, y: Any, sample_weight: Any, groups: Any, classes: np.ndarray | None = None) -> Self:
        """``classes`` are those of a model that is fitted already."""
        y = _checked_labels(y)
        inputs, y = indexable(inputs, y)
        weights = None if sample_weight is None else _checked_weights(sample_weight, len(y))
        is_kept = np.ones(len(y), bool) if weights is None else weights > 0
        numbers = np.arange(len(y)) if groups is None else _numbered(groups, len(y))
        if not is_kept.all():
            inputs = _safe_indexing(inputs, np.flatnonzero(is_kept))
        present = np.unique(y := y[is_kept])
        if len(present) < 2:
            raise InputError("y has only one class, among the examples with any weight. A classifier needs two.")
        classes = present if classes is None else classes
        if strangers := [label for label in present.tolist() if label not in classes.tolist()]:
            raise InputError(f"y has the class {strangers[0]!r}, which the fitted estimator lacks: it has {classes}.")
        labels = pd.Index(classes.tolist(), dtype=object).get_indexer(y.tolist())
        joined = joined_groups(torch.from_numpy(numbers[is_kept]), _copies(inputs, labels))
        return cls(
            inputs, classes, torch.from_numpy(labels), joined, None if weights is None else weights[is_kept], is_kept
        )

    @property
    def names(self) -> list[str]:
        """Of the classes, as a bundle has them."""
        return list(map(str, (self.classes.astype(int) if self.classes.dtype.kind == "f" else self.classes).tolist()))

    def inputs_at(self, rows: Tensor) -> Any:
        return _safe_indexing(self.inputs, rows.numpy())

    def among_kept(self, given: np.ndarray) -> Tensor:
        """From row numbers in what was given."""
        return torch.from_numpy((self.is_kept.cumsum() - 1)[given][self.is_kept[given]])

    def held_back(self, seed: int) -> Tensor:
        """Which rows are in the fifth that only scores and certifies."""
        return Folds.deal(self.labels, self.groups, 5, generator(seed, "test")).of_row == 0

    def repeats(self, rows: Tensor) -> Tensor:
        """How often each of these rows stands. Fractions are rounded at random, so that each class keeps its total."""
        if self.weights is None:
            return torch.ones_like(rows)
        weights = self.weights[rows.numpy()]
        lightest = np.gcd.reduce(weights.astype(np.int64)) if _are_whole(weights) else weights.min()
        shares = weights / max(lightest, weights.mean() / MOST_GROWTH)
        chance = torch.rand(len(rows), generator=generator("repeats"), dtype=torch.float64).numpy()
        order = np.lexsort((chance, shares, self.labels[rows].numpy()))
        counts = np.diff(np.round(shares[order].cumsum()), prepend=0).astype(np.int64)
        return torch.from_numpy(counts[order.argsort()])

    def repeated(self, rows: Tensor) -> Tensor:
        return rows.repeat_interleave(self.repeats(rows))

    def require(self, fewest: int, rows: Tensor, purpose: str) -> None:
        """Each class must be in that many groups among these rows."""
        pairs = torch.stack([self.groups[rows], self.labels[rows]]).numpy()
        counts = np.bincount(np.unique(pairs, axis=1)[1], minlength=len(self.classes))
        if (count := int(counts.min())) < fewest:
            unit = "example" if len(self.groups.unique()) == len(self.groups) else "independent example"
            raise InputError(
                f"The class {self.names[counts.argmin()]!r} has {counted(count, unit)}"
                f"{' of enough weight' * (self.weights is not None)}, and {purpose} needs {fewest} of each class. "
                "Add examples, merge it with another class, or remove it."
            )


def _checked_labels(y: Any) -> np.ndarray:
    if y is None:
        raise InputError("This classifier requires y to be passed, but the target y is None.")
    y = check_array(y, accept_sparse=True, ensure_2d=False, dtype=None, input_name="y")
    if type_of_target(y) == "multilabel-indicator":
        raise InputError(f"y has a column for each of several tags. {SEVERAL_TAGS}")
    check_classification_targets(y := column_or_1d(y, warn=True))
    return y


def _checked_weights(sample_weight: Any, count: int) -> np.ndarray:
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (count,):
        raise InputError(f"sample_weight has the shape {weights.shape}. Give one for each of the {count:,} examples.")
    if weights.min() < 0 or not weights.any():
        raise InputError("No sample weight may be negative, and at least one weight must be above zero.")
    return weights


def _numbered(groups: Any, count: int) -> np.ndarray:
    names = np.asarray(groups)
    if names.shape not in ((count,), (count, 1)) or pd.isna(names).any():
        raise InputError(f"groups must name one group for each of the {count:,} examples, with none missing.")
    return pd.factorize(names.ravel())[0]


def _are_whole(weights: np.ndarray) -> bool:
    return bool(weights.max() < 2**53 and not (weights % 1).any())


def _copies(inputs: Any, labels: np.ndarray) -> np.ndarray:
    """For each row, the first that it copies. Rows that chance could make alike are no copies."""
    keys, columns = _hashes(inputs)
    if len(np.unique(keys)) == len(keys):
        return np.arange(len(keys))
    return copy_numbers(keys, distinctive(keys, columns, labels))


def _hashes(inputs: Any) -> tuple[np.ndarray, Iterable[np.ndarray]]:
    """Of each row; and the columns, which for anything but a table are those hashes alone."""
    inputs = as_array(inputs, "X") if isinstance(inputs, Tensor) else inputs
    if isinstance(inputs, np.ndarray) and inputs.ndim == 2 and inputs.dtype != object:
        return marks_of(inputs), inputs.T
    if issparse(inputs):
        keys = marks_of(inputs.indices[a:b].tobytes() + inputs.data[a:b].tobytes() for a, b in pairwise(inputs.indptr))
    elif isinstance(inputs := as_pandas(inputs), pd.DataFrame):
        codes = np.stack([pd.factorize(_hashable(cells))[0] for _, cells in inputs.items()], 1)
        return marks_of(codes), codes.T
    else:
        keys = marks_of(map(pickle.dumps, inputs))
    return keys, [keys]


def _hashable(cells: pd.Series) -> pd.Series:
    return cells.map(pickle.dumps) if cells.dtype == object else cells
