"""Parquet files, which also carry a DataFrame from a user's program to the workers. Every column keeps its type."""

import io
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trainables.data.layouts.grid import Limit, Sheet
from trainables.data.tabular.cells import written
from trainables.data.tabular.names import two_columns
from trainables.errors import InputError

_LABEL = b"peacock.label"


def read_parquet(path: Path) -> Sheet:
    try:
        schema, table = _read(path)
        nested = frozenset(at for at, field in enumerate(schema) if _is_nested(field.type))
        described = (schema.pandas_metadata or {}).get("columns", ())
        categorical = {column["field_name"] for column in described if column["pandas_type"] == "categorical"}
        flat = iter(table.columns)
        columns = [
            pd.Series(np.nan, range(len(table))) if at in nested else _series(next(flat), field, categorical)
            for at, field in enumerate(schema)
        ]
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} is not a Parquet file: {error}") from None
    is_filled = np.full(len(table), bool(nested))
    for cells in columns:
        is_filled |= (cells.notna() & (cells != "")).to_numpy(bool, na_value=False)
        if is_filled.all():
            break
    else:
        columns = [cells[is_filled].reset_index(drop=True) for cells in columns]
    lines = (np.flatnonzero(is_filled) + 1).tolist()
    sheet = Sheet(schema.names, columns, lines, +Counter(blank=len(table) - len(lines)), nested=nested)
    return replace(sheet, label=len(columns) - 1) if _LABEL in (schema.metadata or {}) else sheet


def as_parquet(frame: pd.DataFrame, labels: np.ndarray | None = None) -> io.BytesIO:
    """With ``labels``, they are the last column, and the file says that every other is a feature."""
    from pyarrow import parquet

    frame = frame.rename(columns=str).reset_index(drop=True)
    if len(repeated := frame.columns[frame.columns.duplicated()]):
        raise two_columns("The DataFrame", repeated[0])
    columns = {name: _storable(cells) for name, cells in frame.items()}
    if labels is not None:
        columns[next(name for name in ("label", "the label y") if name not in columns)] = pd.Series(labels)
    try:
        table = pa.Table.from_pandas(pd.DataFrame(columns), preserve_index=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"The DataFrame must hold numbers, dates, texts or categories: {error}") from None
    marks = {} if labels is None else {_LABEL: b"last"}
    parquet.write_table(table.replace_schema_metadata(table.schema.metadata | marks), content := io.BytesIO())
    return content


def _read(path: Path) -> tuple[pa.Schema, pa.Table]:
    """The table lacks the nested columns. Its texts are dictionaries, so that their size is known in time."""
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        schema, layout = file.schema_arrow, file.metadata
    names = [field.name for field in schema if not _is_nested(field.type)]
    if len(set(schema.names)) < len(schema):
        raise two_columns(str(path), Counter(schema.names).most_common(1)[0][0])
    Limit.ROWS.check(layout.num_rows, path)
    Limit.COLUMNS.check(len(schema), path)
    Limit.CELLS.check(layout.num_rows * len(schema), path)
    groups = map(layout.row_group, range(layout.num_row_groups))
    chunks = (group.column(at) for group in groups for at in range(group.num_columns))
    flat = set(names)
    Limit.TABLE_BYTES.check(sum(own.total_uncompressed_size for own in chunks if own.path_in_schema in flat), path)
    with parquet.ParquetFile(path, read_dictionary=names) as file:
        table = file.read(names, use_threads=False)
    Limit.TABLE_BYTES.check(sum(_text_bytes(chunk) for column in table.columns for chunk in column.chunks), path)
    return schema, table


def _is_nested(kind: pa.DataType) -> bool:
    kind = getattr(kind, "storage_type", kind)
    return bool(pa.types.is_nested(kind) or "binary" in str(kind))


def _text_bytes(chunk: Any) -> int:
    if not pa.types.is_dictionary(chunk.type) or "string" not in str(chunk.type.value_type):
        return 0
    return pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0


def _series(column: pa.ChunkedArray, field: pa.Field, categorical: set[str]) -> pd.Series:
    if pa.types.is_dictionary(column.type) and not pa.types.is_dictionary(field.type):
        return column.cast(pa.large_string()).to_pandas().astype("str").str.strip()
    cells = column.to_pandas()
    return cells.astype("category") if field.name in categorical else cells


def _storable(cells: pd.Series) -> pd.Series:
    """Parquet has one type in a column, and none for the intervals of ``pd.cut``."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return cells.astype(object).map(written).astype("category")
    if isinstance(cells.dtype, pd.SparseDtype):
        return cells.sparse.to_dense()
    is_mixed = cells.dtype == object and pd.api.types.infer_dtype(cells).startswith(("mixed", "interval", "period"))
    if isinstance(cells.dtype, pd.IntervalDtype | pd.PeriodDtype) or (
        is_mixed and not any(map(pd.api.types.is_list_like, cells))
    ):
        return cells.astype(object).map(_beyond_doubt)
    return cells


def _beyond_doubt(cell: Any) -> str:
    """As text that no convention reads otherwise."""
    text = written(cell)
    return f"{text}0" if isinstance(cell, float) and text[-4:-3] == "." and "e" not in text else text
