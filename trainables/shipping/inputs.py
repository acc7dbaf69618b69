"""From whatever a user passes to ``predict`` to the rows that the model was trained on, one for each example."""

import io
import math
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from trainables.data.containers import as_array, as_frame, as_pandas, as_pixels, dataset_items, table_in
from trainables.data.images import Images, UnreadableImages, is_file
from trainables.data.info import DataInfo
from trainables.data.layouts import columns
from trainables.data.layouts.listing import LayoutOptions, ModelLayout
from trainables.data.tabular.encoding import TableEncoding
from trainables.data.tabular.names import column_name, locate
from trainables.data.texts import Tokenizer
from trainables.errors import InputError
from trainables.support.wording import listed

_CHANNELS = (1, 3, 4)
_NESTED = (list, tuple, set, dict, bytearray, np.ndarray, Tensor)
_IMAGE_FILES = (str, os.PathLike, io.BytesIO, Image.Image)


@dataclass(frozen=True)
class Preprocessing:
    """It runs the same decoder and tokenizer as training did."""

    info: DataInfo
    tokenizer: Tokenizer | None = None
    encoding: TableEncoding | None = None

    def layout(self, settings: Mapping[str, Any]) -> ModelLayout:
        """From the user's ``data`` settings, so that a file is read as the model's own data was."""
        return LayoutOptions.parse(settings, "data").for_model(self.info, self.encoding)

    def batches(self, inputs: Any, batch_size: int) -> Iterator[Tensor]:
        """Goes on past unreadable images, so that one error can list them all."""
        items = examples_in(inputs, self.info)
        if self.encoding:
            reading = self.encoding.reading(items)
            for note in reading.notes("The input"):
                warnings.warn(note, stacklevel=2)
            for indices in torch.arange(len(items)).split(batch_size) if len(items) else ():
                yield self.encoding.rows(reading, indices, self.tokenizer)
            return
        faults: list[str] = []
        for start in range(0, len(items), batch_size):
            try:
                rows = self._rows(items[start : start + batch_size], start)
            except UnreadableImages as error:
                faults += error.faults
            if not faults:
                yield rows
        if faults:
            raise UnreadableImages(faults)

    def _rows(self, items: Any, start: int) -> Tensor:
        if self.tokenizer:
            return self.tokenizer(items)
        if self.info.kind == "features":
            return torch.tensor(items)
        names = [
            os.fspath(item) if isinstance(item, str | os.PathLike) else f"input {row}"
            for row, item in enumerate(items, start)
        ]
        images = Images(names, self.info.shape, lambda index: _opened(items[index]), self.info.stretched)
        return images[torch.arange(len(items))]


def examples_in(inputs: Any, info: DataInfo) -> Sequence[Any] | np.ndarray | pd.DataFrame:
    """Strings for a text model; paths, PIL images or H x W x C uint8 arrays; a table; or an array of features."""
    items = _unpacked(inputs, info)
    if info.from_table:
        return _table(items, info.columns)
    if info.kind == "features":
        return _features(items, info.shape)
    if isinstance(items, str | os.PathLike | Image.Image):
        items = [items]
        if info.kind == "texts" and isinstance(inputs, str) and "." in inputs and is_file(inputs):
            raise InputError(f"'{inputs}' is a file. Pass its texts; or, to classify that name, put it in a list.")
    return _texts(items) if info.kind == "texts" else _images(items, info)


def _unpacked(inputs: Any, info: DataInfo) -> Any:
    """As one example, a list or an array."""
    if isinstance(inputs, DataLoader | Set | bytes):
        raise InputError(f"Cannot predict from a {type(inputs).__name__}. Pass a list, an array or a Dataset.")
    if isinstance(inputs, Dataset):
        inputs = [item[0] if isinstance(item, tuple) else item for item in dataset_items(inputs)]
    inputs = as_pandas(inputs)
    if hasattr(inputs, "toarray"):
        inputs = inputs.toarray()
    if isinstance(inputs, pd.Series):
        names = set(map(column_name, info.columns))
        is_a_row = bool(names) and names <= {column_name(str(name)) for name in inputs.index}
        inputs = inputs.to_dict() if is_a_row else inputs.tolist()
    if isinstance(inputs, Mapping):
        if len(inputs) == 1 and not info.columns:
            return _unpacked(next(iter(inputs.values())), info)
        inputs = table_in(inputs)
    if isinstance(inputs, Tensor):
        return as_array(inputs, "the inputs")
    if isinstance(inputs, Iterable) and not isinstance(inputs, str | np.ndarray | pd.DataFrame):
        inputs = list(inputs)
        if inputs and all(isinstance(item, Mapping) for item in inputs):
            inputs = _records(inputs, info.columns)
    if isinstance(inputs, pd.DataFrame):
        return _columns(inputs, info)
    if isinstance(inputs, np.ndarray) and inputs.dtype.kind in "OU":
        return (inputs[:, 0] if inputs.shape[1:] == (1,) else inputs).tolist()
    return inputs


def _records(rows: Sequence[Mapping[Any, Any]], names: Sequence[str]) -> pd.DataFrame:
    """Each row's keys are matched on their own, so that how another row spells them changes nothing."""
    if not names:
        return as_frame(rows)
    own = {column_name(name): name for name in names} | {name: name for name in names}
    titles = {key: own.get(str(key)) or own.get(column_name(str(key)), key) for key in set().union(*rows)}
    renamed = [{titles[key]: cell for key, cell in row.items()} for row in rows]
    for row in (row for row, mended in zip(rows, renamed, strict=True) if len(mended) < len(row)):
        raise InputError(f"A row names one column twice: {listed(list(map(str, row)))}. Keep one.")
    return as_frame(renamed)


def _columns(frame: pd.DataFrame, info: DataInfo) -> Any:
    header = list(map(str, frame.columns))
    if info.from_table:
        return frame
    if info.kind == "features":
        if info.columns and not isinstance(frame.columns, pd.RangeIndex):
            frame = frame.iloc[:, locate(info.columns, header, "The DataFrame")]
        return frame.to_numpy()
    usual = columns.TEXT_NAMES if info.kind == "texts" else columns.PATH_NAMES
    found = [0] if len(header) == 1 else columns.matches(header, usual)
    if len(found) != 1:
        raise InputError(f"Pass the one column that holds the {info.kind}. The DataFrame has: {listed(header)}.")
    return frame.iloc[:, found[0]].tolist()


def _table(items: Any, names: Sequence[str]) -> pd.DataFrame:
    """Some of the training table's columns may have been left out, so position cannot stand in for a name."""
    if isinstance(items, list) and not items:
        return pd.DataFrame(columns=names)
    if not isinstance(items, pd.DataFrame):
        raise InputError(f"This model finds its columns by name. Pass a DataFrame, or dicts, with {listed(names)}.")
    table = items.iloc[:, locate(names, list(map(str, items.columns)), "The table")]
    for at, dtype in enumerate(table.dtypes):
        if pd.api.types.is_object_dtype(dtype) and any(isinstance(cell, _NESTED) for cell in table.iloc[:, at]):
            table.isetitem(
                at, pd.Series([_one_value(cell, names[at]) for cell in table.iloc[:, at]], table.index, object)
            )
    return table


def _one_value(cell: Any, column: str) -> Any:
    if isinstance(cell, np.ndarray | Tensor) and not cell.ndim:
        return cell.item()
    if isinstance(cell, _NESTED):
        raise InputError(f"The column '{column}' holds a {type(cell).__name__}. Give one value in each row.")
    return cell


def _texts(items: Any) -> list[str]:
    for row, item in enumerate(items if isinstance(items, list) else [items]):
        if not isinstance(item, str):
            raise InputError(f"This model reads texts, but input {row} is a {type(item).__name__}. Pass strings.")
    return items


def _features(items: Any, shape: tuple[int, ...]) -> np.ndarray:
    fault = f"This model reads rows of shape {shape}. Pass an array of finite numbers"
    try:
        with np.errstate(over="ignore"):
            rows = as_array(items, "the inputs").astype(np.float32, order="C", casting="unsafe")
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{fault}.") from None
    if rows.shape in (shape, (0,)) or (shape == (1,) and rows.ndim == 1):
        rows = rows.reshape(-1, *shape)
    if rows.shape[1:] != shape:
        raise InputError(f"{fault}, not one of shape {rows.shape}.")
    if not np.isfinite(rows).all():
        raise InputError(f"{fault}: row {np.argwhere(~np.isfinite(rows))[0, 0]} has NaN or infinity.")
    return rows


def _images(items: Any, info: DataInfo) -> Sequence[Any] | np.ndarray:
    shape = info.shape
    if isinstance(items, list) and not (items and isinstance(items[0], list)):
        return [item if isinstance(item, _IMAGE_FILES) else _one_image(item, info) for item in items]
    values = _numbers(items)
    if values.ndim == 2 and values.shape[1] in (math.prod(shape), math.prod(shape[:2])):
        raise InputError(f"An array of shape {values.shape} looks like flattened images. Give each the shape {shape}.")
    if values.ndim == 3 and values.shape[0] == 3 == shape[2] and values.shape[2] not in _CHANNELS:
        raise InputError(
            f"An array of shape {values.shape} could be one colour image or three grey ones. Put one image in a list, "
            "or give grey ones a last axis of size 1."
        )
    are_grey = values.ndim == 3 and (values.shape[2] not in _CHANNELS or (*values.shape[1:], 1) == shape)
    if values.ndim != 4 and not are_grey:
        return [_one_image(values, info)]
    if len(values):
        _one_image(values[0] != 0, info)  # checks the shape alone: the scale is judged on all of them
    return as_pixels(values, "the inputs", info.normalisation) if len(values) else []


def _one_image(item: Any, info: DataInfo) -> np.ndarray:
    values = _numbers(item)
    is_image = values.ndim in (2, 3) and values.size
    pixels = as_pixels(values[None], "the inputs", info.normalisation)[0] if is_image else values
    if pixels.ndim != 3 or not pixels.size or pixels.shape[2] not in _CHANNELS:
        raise InputError(f"An image must be H x W, H x W x C or C x H x W, but an input has shape {values.shape}.")
    return pixels


def _numbers(item: Any) -> np.ndarray:
    values = as_array(item, "the inputs")
    if values.dtype.kind not in "biuf":
        raise InputError("This model reads images. Pass paths, PIL images or arrays of pixels.")
    return values


def _opened(item: Any) -> Image.Image:
    if isinstance(item, str | os.PathLike | io.BytesIO):
        return Image.open(item)
    if isinstance(item, Image.Image):
        return item.copy()  # decoding turns and closes it
    return Image.fromarray(item[..., 0] if item.shape[2] == 1 else item)
