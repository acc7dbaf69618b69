"""Examples in whatever a Python program holds them: lists, arrays, tensors, Series, DataFrames and ``Dataset``s."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset

from trainables.errors import InputError


def as_pandas(values: Any) -> Any:
    """A frame or a column of Polars or Arrow as that of pandas. Anything else passes unchanged."""
    if hasattr(values, "collect_schema"):  # it may be lazy
        values = values.lazy().collect()
    return values.to_pandas() if hasattr(values, "to_pandas") and not isinstance(values, pd.DataFrame) else values


def as_frame(content: Any) -> pd.DataFrame:
    """From a dict of columns, or from a list of dicts. Each cell stays what it is, whatever stands beside it."""
    try:
        return pd.DataFrame(content, dtype=object)
    except (ValueError, TypeError) as error:
        raise InputError(f"A dict must hold columns of one length, or one value for each column: {error}") from None


def as_array(values: Any, what: str) -> np.ndarray:
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    if isinstance(values, list | tuple):
        values = [as_array(item, what) if isinstance(item, Tensor) else item for item in values]
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"The examples in {what} differ in shape. Pad or resize them to one.") from None


def dataset_items(dataset: Dataset[Any]) -> list[Any]:
    if isinstance(dataset, IterableDataset):
        return list(dataset)
    if not hasattr(dataset, "__len__"):
        raise InputError("The Dataset has no length. Give it a __len__.")
    return [dataset[index] for index in range(len(dataset))]
