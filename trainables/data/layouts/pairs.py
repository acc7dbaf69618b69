"""Labelled examples in memory: an ``(X, y)`` pair, or a ``Dataset`` of pairs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from torch.utils.data import Dataset

from trainables.data.containers import as_array, as_frame, as_pandas, dataset_classes, dataset_items
from trainables.data.layouts.labels import SEVERAL_TAGS, has_several_hot
from trainables.errors import InputError

_FORMS = "a path, an (X, y) pair, a DataFrame, or a Dataset of (input, label) pairs"


def paired(items: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """The inputs and the labels of a Dataset's items."""
    if not all(isinstance(item, tuple | list) and len(item) > 1 for item in items):
        raise InputError("Each item of the Dataset must be a pair of an input and its label.")
    return [item[0] for item in items], [item[1] for item in items]


def named_labels(labels: Iterable[Any], classes: Sequence[str]) -> list[Any]:
    """Those that are one number are indices into any ``classes``."""

    def named(label: Any) -> Any:
        if not classes or isinstance(label, str) or as_array(label, "y").size != 1:
            return label
        if (index := as_array(label, "y").item()) not in range(len(classes)):
            raise InputError(f"The Dataset has {len(classes)} classes, but the label {index}. Mend its `classes`.")
        return classes[int(index)]

    return list(map(named, labels))


def as_pair(data: Any) -> tuple[Any, np.ndarray]:
    if isinstance(data, Dataset):
        inputs, given = paired(dataset_items(data))
        data = inputs, named_labels(given, dataset_classes(data))
    if isinstance(data, tuple | list) and len(data) == 2:
        data = list(map(as_pandas, data))
    if not isinstance(data, tuple | list) or len(data) != 2 or not all(hasattr(part, "__len__") for part in data):
        raise InputError(f"The data must be {_FORMS}, not a {type(data).__name__}.")
    inputs = data[0].toarray() if hasattr(data[0], "toarray") else data[0]
    if isinstance(inputs, Mapping) or (isinstance(inputs, list) and all(isinstance(row, Mapping) for row in inputs)):
        inputs = as_frame(inputs)
    if isinstance(data[1], list | pd.Series) and any(
        isinstance(y, list | set | tuple) and len(y) != 1 for y in data[1]
    ):
        raise InputError(f"y must hold one class for each example, but has lists. {SEVERAL_TAGS}")
    labels = as_array(data[1], "y")
    if len(inputs) != len(labels) or not len(labels):
        raise InputError(f"X has {len(inputs):,} examples and y has {len(labels):,}. Give one label for each example.")
    if missing := int(pd.isna(labels).sum()):
        raise InputError(f"{missing:,} of the labels are missing. Fill them in, or drop those examples.")
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if has_several_hot(labels):
        raise InputError(f"y must hold one class for each example, but marks several in a row. {SEVERAL_TAGS}")
    if labels.ndim != 1:
        raise InputError(f"y must hold one class for each example, but has the shape {labels.shape}.")
    return inputs, labels.astype(str) if labels.dtype == object else labels
