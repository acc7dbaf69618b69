"""Opens a table's file, of whichever form."""

from collections.abc import Sequence
from pathlib import Path

from trainables.data.layouts.delimited import read_delimited
from trainables.data.layouts.grid import IsHeader, Sheet
from trainables.data.layouts.parquet import read_parquet
from trainables.data.layouts.workbook import read_workbook

TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")


def read_sheet(path: Path, encoding: str | None, header_tests: Sequence[IsHeader], label_names: Sequence[str]) -> Sheet:
    """The header is the first early line that passes a test, and an earlier test wins. Failing that it is line 1."""
    if path.suffix.lower() == ".parquet":
        return read_parquet(path)
    if path.suffix.lower() == ".xlsx":
        return read_workbook(path, header_tests)
    return read_delimited(path, encoding, header_tests, label_names)
