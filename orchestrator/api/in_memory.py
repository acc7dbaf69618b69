"""Puts data from memory in the cache, so that every worker reads it as it would a user's file.

A file's folder is named after its content, so the same data resumes the same sweep.
"""

import hashlib
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from orchestrator.store.files import LocalStore
from trainables.data.containers import as_array, as_frame, as_pandas, dataset_items
from trainables.data.images import is_file, is_image_name
from trainables.data.layouts.labels import SEVERAL_TAGS
from trainables.data.layouts.parquet import as_parquet
from trainables.errors import InputError
from trainables.support.cache import cache_home

_WIDEST_TABLE = 256
_FORMS = "a path, an (X, y) pair, a DataFrame, or a Dataset of (input, label) pairs"


def as_path(data: Any, name: str, raw: bool) -> Path:
    """``raw`` keeps arrays of numbers as they are, where they would otherwise be taken for pixels."""
    if isinstance(data, str | os.PathLike):
        return Path(data).expanduser()
    if isinstance(data := as_pandas(data), pd.DataFrame):
        return _table(data, name)
    inputs, labels = _pair(data)
    if isinstance(inputs, pd.DataFrame) and _is_array(inputs):
        columns = np.array(list(map(str, inputs.columns)))
        np.savez(content := io.BytesIO(), x=inputs.to_numpy(np.float32, na_value=np.nan), y=labels, columns=columns)
        return _stored(f"{name}.npz", content)
    if isinstance(inputs, pd.DataFrame):
        return _table(inputs, name, labels)
    first = next(iter(inputs))
    if isinstance(first, Image.Image):
        return _table(pd.DataFrame({"path": [str(_picture(image)) for image in inputs], "label": labels}), name)
    if isinstance(first, str | os.PathLike):
        texts = [os.fspath(item) if isinstance(item, os.PathLike) else item for item in inputs]
        return _table(pd.DataFrame({"text": texts, "label": labels}), name)
    values = as_array(inputs, "X")
    np.savez(content := io.BytesIO(), x=values.astype(np.float32) if raw else values, y=labels)
    return _stored(f"{name}.npz", content)


def as_paths(shifts: Any, raw: bool) -> list[Path]:
    if isinstance(shifts, Mapping):
        return [as_path(data, str(name), raw) for name, data in shifts.items()]
    if not isinstance(shifts, list | tuple) or (len(shifts) == 2 and not _is_data(shifts[1])):
        return [as_path(shifts, "shift", raw)]
    return [as_path(data, f"shift-{number}", raw) for number, data in enumerate(shifts, 1)]


def is_signal(data: Any) -> bool:
    """Whether the inputs are arrays that a user's own network must get unchanged: all but plain pixels.

    Those are uint8, or 1 or 3 channels of floats from 0 to 1.
    """
    if not isinstance(data, Dataset | tuple | list):
        return False
    inputs, _ = _pair(data)
    if isinstance(inputs, pd.DataFrame) or not isinstance(next(iter(inputs)), np.ndarray | Tensor | list):
        return False
    values = as_array(inputs, "X")
    has_channels = values.ndim == 4 and bool({values.shape[1], values.shape[3]} & {1, 3})
    are_pixels = values.dtype == np.uint8 or (has_channels and 0 <= values.min() <= values.max() <= 1)
    return values.ndim > 2 and not are_pixels


def _is_array(frame: pd.DataFrame) -> bool:
    """Numbers in columns without names, or in too many to be read cell by cell."""
    is_uniform = isinstance(frame.columns, pd.RangeIndex) or frame.shape[1] > _WIDEST_TABLE
    return is_uniform and all(dtype.kind in "biuf" for dtype in frame.dtypes) and not frame.isna().any(axis=None)


def _is_data(value: Any) -> bool:
    return isinstance(as_pandas(value), str | os.PathLike | pd.DataFrame | Dataset | tuple)


def _pair(data: Any) -> tuple[Any, np.ndarray]:
    if isinstance(data, Dataset):
        items = dataset_items(data)
        if not all(isinstance(item, tuple | list) and len(item) > 1 for item in items):
            raise InputError("Each item of the Dataset must be a pair of an input and its label.")
        names = getattr(data, "classes", None)  # as torchvision's data sets have them
        data = [item[0] for item in items], [names[int(item[1])] if names else item[1] for item in items]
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
    if labels.ndim != 1:
        raise InputError(f"y must hold one class for each example, but has the shape {labels.shape}.")
    return inputs, labels.astype(str) if labels.dtype == object else labels


def _table(frame: pd.DataFrame, name: str, labels: np.ndarray | None = None) -> Path:
    """Paths in a table start at its folder, and in memory at the working directory."""

    def located(cell: Any) -> Any:
        is_path = isinstance(cell, os.PathLike) or (isinstance(cell, str) and is_image_name(cell) and is_file(cell))
        return str(Path(cell).absolute()) if is_path else cell

    frame = frame.copy(deep=False)
    for at, dtype in enumerate(frame.dtypes):
        if pd.api.types.is_string_dtype(dtype):
            frame.isetitem(at, frame.iloc[:, at].map(located))
    return _stored(f"{name}.parquet", as_parquet(frame, labels))


def _picture(image: Image.Image) -> Path:
    image.save(content := io.BytesIO(), "TIFF", exif=image.getexif())  # it holds every mode without loss
    return _stored("image.tiff", content)


def _stored(name: str, content: io.BytesIO) -> Path:
    if Path(name).name != name:
        raise InputError(f"'{Path(name).with_suffix('')}' cannot name a shift. Leave out the slash.")
    store = LocalStore(cache_home() / "in-memory" / hashlib.sha256(content.getbuffer()).hexdigest()[:16])
    if not store.exists(name):
        store.write(name, content.getvalue())
    return store.root / name
