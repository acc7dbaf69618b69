"""Puts data from memory in the cache, so that every worker reads it as it would a user's file.

A file's folder is named after its content, so the same data resumes the same sweep.
"""

import hashlib
import io
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from orchestrator.api.own_datasets import Gathered, drawn_once
from orchestrator.store.files import LocalStore
from trainables.data.containers import as_array, as_pandas
from trainables.data.images import is_file, is_image_name
from trainables.data.layouts.pairs import as_pair
from trainables.data.layouts.parquet import as_parquet
from trainables.errors import InputError
from trainables.support.cache import cache_home

_WIDEST_TABLE = 256


@dataclass(frozen=True)
class Copier:
    cache: Path = field(default_factory=cache_home)
    raw: bool = False
    """Whether arrays of numbers stay as they are, where they would otherwise be taken for pixels."""
    like: Gathered = field(default_factory=lambda: Gathered(None))
    """The training data, whose classes and normalisation a Dataset shares."""

    def path(self, data: Any, name: str, roles: Mapping[str, np.ndarray] = {}) -> Path:
        """``roles`` are a group or a split for each example, which is stored under its ``role_title``."""
        if isinstance(data, str | os.PathLike):
            return Path(data).expanduser()
        beside = {role_title(role): values for role, values in roles.items()}
        if isinstance(data := as_pandas(data), pd.DataFrame):
            return self._table(data.assign(**beside), name)
        inputs, labels = as_pair(drawn_once(data, name, self.like) if isinstance(data, Dataset) else data)
        if isinstance(inputs, pd.DataFrame) and _is_array(inputs):
            columns = np.array(list(map(str, inputs.columns)))
            return self._arrays(
                name, x=inputs.to_numpy(np.float32, na_value=np.nan), y=labels, columns=columns, **beside
            )
        if isinstance(inputs, pd.DataFrame):
            return self._table(inputs.assign(**beside), name, labels)
        first = next(iter(inputs))
        if isinstance(first, Image.Image):
            paths = [str(self._picture(image)) for image in inputs]
            return self._table(pd.DataFrame({"path": paths, "label": labels, **beside}), name)
        if isinstance(first, str | os.PathLike):
            texts = [os.fspath(item) if isinstance(item, os.PathLike) else item for item in inputs]
            return self._table(pd.DataFrame({"text": texts, "label": labels, **beside}), name)
        values = as_array(inputs, "X")
        return self._arrays(name, x=values.astype(np.float32) if self.raw else values, y=labels, **beside)

    def paths(self, shifts: Any) -> list[Path]:
        if isinstance(shifts, Mapping):
            return [self.path(data, str(name)) for name, data in shifts.items()]
        if not isinstance(shifts, list | tuple) or (len(shifts) == 2 and not _is_data(shifts[1])):
            return [self.path(shifts, "shift")]
        return [self.path(data, f"shift-{number}") for number, data in enumerate(shifts, 1)]

    def _arrays(self, name: str, **arrays: Any) -> Path:
        np.savez(content := io.BytesIO(), **arrays)
        return self._stored(f"{name}.npz", content)

    def _table(self, frame: pd.DataFrame, name: str, labels: np.ndarray | None = None) -> Path:
        """Paths in a table start at its folder, and in memory at the working directory."""

        def located(cell: Any) -> Any:
            is_path = isinstance(cell, os.PathLike) or (isinstance(cell, str) and is_image_name(cell) and is_file(cell))
            return str(Path(cell).absolute()) if is_path else cell

        frame = frame.copy(deep=False)
        for at, dtype in enumerate(frame.dtypes):
            if pd.api.types.is_string_dtype(dtype):
                frame.isetitem(at, frame.iloc[:, at].map(located))
        return self._stored(f"{name}.parquet", as_parquet(frame, labels))

    def _picture(self, image: Image.Image) -> Path:
        image.save(content := io.BytesIO(), "TIFF", exif=image.getexif())  # it holds every mode without loss
        return self._stored("image.tiff", content)

    def _stored(self, name: str, content: io.BytesIO) -> Path:
        if Path(name).name != name:
            raise InputError(f"'{Path(name).with_suffix('')}' cannot name a shift. Leave out the slash.")
        store = LocalStore(self.cache / "in-memory" / hashlib.sha256(content.getbuffer()).hexdigest()[:16])
        if not store.exists(name):
            store.write(name, content.getvalue())
        return store.root / name


def as_path(data: Any, name: str, raw: bool) -> Path:
    return Copier(raw=raw).path(data, name)


def role_title(role: str) -> str:
    return f"peacock_{role}"


def is_signal(data: Any) -> bool:
    """Whether the inputs are arrays that a user's own network must get unchanged: all but plain pixels.

    Those are uint8, or 1 or 3 channels of floats from 0 to 1.
    """
    if not isinstance(data, tuple | list):
        return False
    inputs, _ = as_pair(data)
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
