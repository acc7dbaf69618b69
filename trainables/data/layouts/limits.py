"""The largest files that are read. Each is checked before the file is unpacked into memory."""

from dataclasses import dataclass
from pathlib import Path

from trainables.errors import InputError


@dataclass(frozen=True)
class Limit:
    most: int
    unit: str
    advice: str = "Give a sample of its rows, or predict in several parts."

    def check(self, count: float, path: Path) -> None:
        if count > self.most:
            raise InputError(f"{path} passes the limit of {self.most:,} {self.unit}. {self.advice}")


TABLE_BYTES = Limit(10**9, "bytes, unpacked")
LINE_BYTES = Limit(64 * 10**6, "bytes in one line", "Is it the right file?")
ROWS = Limit(10**7, "rows")
COLUMNS = Limit(10**5, "columns", "Save the features as an array in an .npz file.")
CELLS = Limit(10**8, "cells")
WORKBOOK_BYTES = Limit(5 * 10**8, "bytes for a workbook, unpacked", "Save the table as CSV or Parquet.")
WORKBOOK_CELLS = Limit(2 * 10**7, "cells for a workbook, empty ones included", WORKBOOK_BYTES.advice)
ARRAY_BYTES = Limit(16 * 10**9, "bytes of arrays, unpacked", "Give a sample of them, or save images as files.")
ARRAY_PACKING = Limit(100, "times its own size, unpacked", "If that is intended, save it with numpy.savez.")
"""For arrays of more than ``TABLE_BYTES``."""
