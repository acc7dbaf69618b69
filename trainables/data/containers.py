"""Examples in whatever a Python program holds them: lists, arrays, tensors, Series, DataFrames and ``Dataset``s."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import ConcatDataset, Dataset, IterableDataset

from trainables.data.normalisation import Normalisation, are_pixels
from trainables.errors import InputError

_OVERSHOOT = 0.25
"""Of the range. Resampling and rounding push values a little beyond it."""
_FEWEST_LEVELS = 32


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
    return [dataset[index] for index in range(dataset_length(dataset))]


def dataset_length(dataset: Dataset[Any]) -> int:
    if not hasattr(dataset, "__len__"):
        raise InputError("The Dataset has no length. Give it a __len__.")
    return len(dataset)


def dataset_classes(dataset: Any) -> list[str]:
    """Their names, as torchvision's data sets have them, also behind a ``Subset`` or a ``ConcatDataset``."""
    names: Any = getattr(dataset, "classes", None)
    if hasattr(names, "__len__"):
        return list(map(str, names))
    parts = dataset.datasets if isinstance(dataset, ConcatDataset) else [getattr(dataset, "dataset", None)]
    found = {tuple(dataset_classes(part)) for part in parts if isinstance(part, Dataset)} - {()}
    if len(found) > 1:
        raise InputError("The parts of the ConcatDataset number their classes differently. Give them the same classes.")
    return list(*found)


def as_pixels(values: np.ndarray, where: str, normalisation: Normalisation | None = None) -> np.ndarray:
    """N x H x W x C uint8, from N x H x W, N x H x W x C or N x C x H x W numbers from 0 to 1 or to 255.

    With a ``normalisation``, floats have been through it.
    """
    values = values[..., None] if values.ndim == 3 else values
    if values.shape[3] not in (1, 3) and values.shape[1] in (1, 3):
        values = values.transpose(0, 2, 3, 1)
    if normalisation and values.dtype.kind == "f":
        if not are_pixels(values := normalisation.undone(values)):
            raise InputError(
                f"The floats in {where} are not normalised as the training images were, by the mean "
                f"{normalisation.mean} and the deviation {normalisation.std}. Normalise them so, or give uint8 pixels."
            )
        values = (values * 255).round().clip(0, 255).astype(np.uint8)
    if values.dtype != np.uint8:
        values = (values * (255.0 / _white(values, where))).round().clip(0, 255).astype(np.uint8)
    return np.ascontiguousarray(values)


def _white(values: np.ndarray, where: str) -> int:
    low = float(values.min())
    high = float(values.max())
    if -_OVERSHOOT <= low <= high <= 1 + _OVERSHOOT:
        return 1
    lit = values[values != 0]
    fractions = lit[lit != lit.round()] if values.dtype.kind == "f" else lit[:0]
    # Rounded as if they ran to 255, values on a smaller scale would lose nearly all their detail.
    is_dim = len(fractions) > 0 and (high < _FEWEST_LEVELS or 2 * (abs(fractions) < 1).sum() > len(lit))
    slack = 255 * _OVERSHOOT if len(fractions) else 0
    if is_dim or not -slack <= low <= high <= 255 + slack:
        raise InputError(
            f"The pixels in {where} run from {low:g} to {high:g}. Save them as 0-255 or 0-1, or "
            "say in data.mean and data.std how they were normalised. If they are no images, set data.raw_arrays=true."
        )
    return 255


def table_in(inputs: Any) -> pd.DataFrame | None:
    """If the inputs have named columns: as a DataFrame, a dict of columns, or one dict or many for rows."""
    inputs = as_pandas(inputs)
    if isinstance(inputs, Mapping):
        return as_frame([inputs] if all(map(pd.api.types.is_scalar, inputs.values())) else dict(inputs))
    if isinstance(inputs, list | tuple) and inputs and all(isinstance(row, Mapping) for row in inputs):
        return as_frame(list(inputs))
    return inputs if isinstance(inputs, pd.DataFrame) else None
