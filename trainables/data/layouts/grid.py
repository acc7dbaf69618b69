"""A table's cells under their header, with a count of the rows that are neither. Typed cells stay typed."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

import pandas as pd

from trainables.data.tabular.names import column_name
from trainables.errors import InputError
from trainables.support.wording import counted

HEADER_SEARCH = 50
"""The header is among this many first rows."""
_LONGEST_TITLE = 300
IsHeader = Callable[[Sequence[str]], bool]
Row = tuple[int, list[Any]]
"""Cells, with the number of the line on which they start."""


class Limit(Enum):
    """The largest files that are read. Each limit is checked before the file is unpacked into memory."""

    TABLE_BYTES = 10**9, "bytes, unpacked"
    LINE_BYTES = 64 * 10**6, "bytes in one line", "Is it the right file?"
    ROWS = 10**7, "rows"
    COLUMNS = 10**5, "columns", "Save the features as an array in an .npz file."
    CELLS = 10**8, "cells"
    WORKBOOK_BYTES = 5 * 10**8, "bytes for a workbook, unpacked", "Save the table as CSV or Parquet."
    WORKBOOK_CELLS = 2 * 10**7, "cells for a workbook, empty ones included", "Save the table as CSV or Parquet."
    ARRAY_BYTES = 16 * 10**9, "bytes of arrays, unpacked", "Give a sample of them, or save images as files."
    ARRAY_PACKING = 100, "times its own size, unpacked", "If that is intended, save it with numpy.savez."
    """For arrays of more than ``TABLE_BYTES``."""

    def __init__(
        self, most: int, unit: str, advice: str = "Give a sample of its rows, or predict in several parts."
    ) -> None:
        self.most = most
        self._message = f"passes the limit of {most:,} {unit}. {advice}"

    def check(self, count: float, path: Path) -> None:
        if count > self.most:
            raise InputError(f"{path} {self._message}")


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    columns: list[pd.Series]
    lines: Sequence[int]
    skipped: Counter[str] = field(default_factory=Counter)
    notes: Sequence[str] = ()
    delimiter: str | None = None
    nested: frozenset[int] = frozenset()
    """The columns that hold bytes, lists or records. Their cells are left empty."""
    label: int | None = None
    """If the table is an X and its y: the column of y. Every other is a feature, whatever it is called."""

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Sheet":
        columns = [cells for _, cells in frame.reset_index(drop=True).items()]
        return cls(list(map(str, frame.columns)), columns, range(1, len(frame) + 1))

    def tally(self) -> str:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.skipped.items())
        found = counted(len(self.lines) + self.skipped.total(), "row")
        used = f"{len(self.lines):,} used and {self.skipped.total():,} skipped ({reasons})" if reasons else "all used"
        return f"{found} besides its header, {used}"


def _are_titles(cells: Sequence[Any], names: set[str]) -> bool:
    first = str(cells[0])
    is_a_title = len(first) <= _LONGEST_TITLE and column_name(first) in names
    return is_a_title and {column_name(str(cell)) for cell in cells} == names


def without_filler(
    rows: Iterable[Row], header: Sequence[str], is_title: Callable[[int], bool], skipped: Counter[str], path: Path
) -> Iterator[Row]:
    """The rows that hold data, each as wide as the header. The others are counted in ``skipped``."""
    names = [column_name(cell) for cell in header]
    own_names = set(names)
    for number, row in rows:
        if row.count("") + row.count("-") * (len(header) > 1) == len(row):
            skipped["blank"] += 1
        elif _are_titles(cells := row + [""] * (len(header) - len(row)), own_names):
            if [column_name(str(cell)) for cell in cells] != names:
                raise InputError(f"{path}, line {number}: the header comes again in another order. Keep to one order.")
            skipped["repeating the header"] += 1
        elif is_title(number):
            skipped["repeating the header"] += 1
        elif any(cells[len(header) :]):
            raise InputError(f"{path}, line {number}: more cells than the header has. Put quotes around its text.")
        else:
            yield number, cells[: len(header)]
