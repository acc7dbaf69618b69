"""Opens a table's file, of whichever form."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from trainables.data.layouts.delimited import read_delimited
from trainables.data.layouts.grid import IsHeader, Sheet
from trainables.data.layouts.parquet import read_parquet
from trainables.data.layouts.workbook import read_workbook
from trainables.data.tabular.cells import as_number, mapped, spelling
from trainables.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")
_TOTALS = ("total", "totals", "grand total", "sum")


def read_sheet(path: Path, encoding: str | None, header_tests: Sequence[IsHeader], label_names: Sequence[str]) -> Sheet:
    """The header is the first early line that passes a test, and an earlier test wins. Failing that it is line 1."""
    if path.suffix.lower() == ".parquet":
        return read_parquet(path)
    if path.suffix.lower() == ".xlsx":
        sheet = read_workbook(path, header_tests)
    else:
        sheet = read_delimited(path, encoding, header_tests, label_names)
    if not any(sheet.header) and not sheet.lines:
        raise InputError(f"{path} is empty. Save the table again.")
    return _without_totals(sheet)


def _without_totals(sheet: Sheet) -> Sheet:
    """A last row that is called a total, and that holds the sum of a column, is no example."""

    def sums_up(cells: pd.Series) -> bool:
        numbers = mapped(as_number, cells, np.float64)
        return bool(numbers[-1] and np.isclose(np.nansum(numbers[:-1]), numbers[-1], rtol=1e-3))

    if len(sheet.lines) < 3 or spelling(sheet.columns[0].iloc[-1]).removesuffix(":") not in _TOTALS:
        return sheet
    if not any(map(sums_up, sheet.columns)):
        return sheet
    columns = [cells.iloc[:-1] for cells in sheet.columns]
    return replace(sheet, columns=columns, lines=sheet.lines[:-1], skipped=sheet.skipped + Counter({"of totals": 1}))
