"""An Excel workbook's table. Numbers, dates and truth values keep their types."""

import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from trainables.data.layouts.grid import HEADER_SEARCH, IsHeader, Limit, Row, Sheet, without_filler
from trainables.data.tabular.cells import Percentage, written
from trainables.errors import InputError
from trainables.support.wording import counted, listed

Filled = tuple[int, dict[int, Any]]
"""A row's number, and its filled cells by position. One stray cell far away must not cost all those before it."""


def read_workbook(path: Path, tests: Sequence[IsHeader]) -> Sheet:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            Limit.WORKBOOK_BYTES.check(sum(entry.file_size for entry in archive.infolist()), path)
        with (
            warnings.catch_warnings(action="ignore"),  # of styles and extensions that it does not know
            closing(load_workbook(path, read_only=True, data_only=True, keep_links=False)) as book,
        ):
            return _table({sheet.title: _rows(sheet, path) for sheet in book.worksheets}, tests, path)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a damaged archive or its XML fails in many ways
        raise InputError(f"{path} is not an Excel workbook ({error}). Save it again as .xlsx, or as CSV.") from None


def _rows(sheet: Any, path: Path) -> Iterator[Filled]:
    sheet.reset_dimensions()
    visited = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        Limit.ROWS.check(number, path)
        Limit.WORKBOOK_CELLS.check(visited := visited + len(row), path)
        if cells := {
            at: value for at, cell in enumerate(row) if cell.value is not None and (value := _value(cell)) != ""
        }:
            yield number, cells


def _value(cell: Any) -> Any:
    if isinstance(cell.value, str):
        return cell.value.strip()
    is_scaled = cell.data_type == "n" and cell.number_format.endswith(("0%", "#%", " %"))
    return Percentage(cell.value) if is_scaled else cell.value


def _table(sheets: dict[str, Iterator[Filled]], tests: Sequence[IsHeader], path: Path) -> Sheet:
    """From the first sheet that has such a header, or else the first that has any cell."""
    tops = {title: top for title, rows in sheets.items() if (top := list(islice(rows, HEADER_SEARCH)))}
    if not tops:
        return Sheet([], [], [])
    passing = (
        (title, at) for title, top in tops.items() for test in tests for at, row in enumerate(top) if test(_titles(row))
    )
    title, at = next(passing, (next(iter(tops)), 0))
    start, header = tops[title][at][0], _titles(tops[title][at])
    skipped: Counter[str] = +Counter({"above the header": start - 1})
    outside: list[int] = []

    def rows() -> Iterator[Row]:
        previous = start
        for count, (number, cells) in enumerate(chain(tops[title][at + 1 :], sheets[title]), 1):
            Limit.WORKBOOK_CELLS.check(count * len(header), path)
            outside.extend(number for position in cells if position >= len(header))
            if min(cells) < len(header):
                skipped.update(+Counter(blank=number - previous - 1))
                previous = number
                yield number, [cells.get(position, "") for position in range(len(header))]

    kept = list(without_filler(rows(), header, lambda _: False, skipped, path))
    notes = [f"Of the sheets in {path.name} ({listed(list(tops))}), only {title} is read."] if len(tops) > 1 else []
    if outside:
        notes.append(
            f"{path.name} has {counted(len(outside), 'cell')} to the right of its header, from row {outside[0]:,}. "
            "Such cells are not read."
        )
    columns = [_column([cells[position] for _, cells in kept]) for position in range(len(header))]
    return Sheet(header, columns, [number for number, _ in kept], skipped, notes)


def _titles(row: Filled) -> list[str]:
    return [written(row[1].get(position)) for position in range(max(row[1]) + 1)]


def _column(cells: list[Any]) -> pd.Series:
    """Of one type, where its cells have one."""
    column = pd.Series([None if cell == "" else cell for cell in cells], dtype=object)
    return column if any(isinstance(cell, Percentage) for cell in cells) else column.infer_objects()
