"""A CSV or Parquet file of texts or image paths, with labels and optional split, group and domain columns."""

import csv
import gzip
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes

from trainables.data.images import SUFFIXES
from trainables.data.layouts.listing import SPLIT_NAMES, LayoutOptions, Listing, fold
from trainables.errors import InputError

_USUAL_NAMES = {
    "input": ("text", "path", "image", "file", "filename", "image path", "file path", "review", "sentence", "comment"),
    "label": ("label", "class", "target", "category"),
    "split": ("split",),
    "group": ("group", "patient", "group id", "patient id"),
    "domain": ("domain", "site"),
}
_HEADER_SEARCH = 50
# Western code pages cannot be told apart reliably, so any other needs data.encoding.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]

Rows = Iterator[tuple[int, Sequence[str]]]
"""Cells, each row with the number of its line."""


def read_table(path: Path, options: LayoutOptions) -> Listing:
    try:
        rows, notes = (_parquet(path), []) if path.suffix.lower() == ".parquet" else _delimited(path, options)
        columns = _columns(path, rows, options)
    except (OSError, EOFError, csv.Error, UnicodeError, LookupError) as error:
        raise InputError(f"Cannot read {path}: {error}. Save it as UTF-8 CSV, or set data.encoding.") from None
    items = columns["input"]
    is_images = 2 * sum(item.lower().endswith(SUFFIXES) for item in items) > len(items)
    if is_images:
        items = [str(path.parent / item.replace("\\", "/")) for item in items]
    splits, groups, domains = (columns.get(role, ()) for role in ("split", "group", "domain"))
    return Listing(
        path, "images" if is_images else "texts", items, columns["label"], splits, groups, domains, notes=notes
    )


def _parquet(path: Path) -> Rows:
    from pyarrow import ArrowInvalid, parquet

    try:
        table = parquet.read_table(path)
    except ArrowInvalid as error:
        raise InputError(f"{path} is not a Parquet file: {error}") from None
    yield 0, table.column_names
    rows = (row.values() for batch in table.to_batches(4096) for row in batch.to_pylist())
    yield from enumerate((["" if cell is None or cell != cell else str(cell) for cell in row] for row in rows), 1)


def _delimited(path: Path, options: LayoutOptions) -> tuple[Rows, list[str]]:
    """The delimiter is the one under which some early line is the header."""
    content = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    guess = None if options.encoding else from_bytes(content, cp_isolation=_ENCODINGS, threshold=1.0).best()
    encoding = options.encoding or (guess.encoding if guess else "utf_8")
    text = content.decode(encoding).removeprefix("\ufeff")
    notes = (
        [f"{path.name} was read as {encoding}; data.encoding sets another."] if encoding == "cp1252" and guess else []
    )
    csv.field_size_limit(1 << 26)

    def rows(delimiter: str, start: int) -> Rows:
        lines = islice(io.StringIO(text, newline=None), start, None)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=delimiter != "\t")
        try:
            yield from ((start + reader.line_num, row) for row in reader)
        except csv.Error as error:
            raise InputError(f"{path}, line {start + reader.line_num}: {error}. Check its quotation marks.") from None

    for start, line in enumerate(text[:100_000].splitlines()[:_HEADER_SEARCH]):
        for delimiter in ",;\t|":
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if {"input", "label"} <= set(_positions(header, options)):
                return rows(delimiter, start), notes
    raise _no_header(path, text[:200].partition("\n")[0].strip())


def _positions(header: Sequence[str], options: LayoutOptions) -> dict[str, int]:
    names = [_column_name(cell) for cell in header]
    positions = {}
    for role, usual in _USUAL_NAMES.items():
        chosen = getattr(options, f"{role}_column")
        for name in usual if chosen is None else [_column_name(chosen)] * bool(chosen):
            if name in names:
                positions[role] = names.index(name)
                break
    return positions


def _columns(path: Path, rows: Rows, options: LayoutOptions) -> dict[str, list[str]]:
    _, header = next(rows)
    positions = _positions(header, options)
    if not {"input", "label"} <= set(positions):
        raise _no_header(path, ", ".join(header))
    for role in _USUAL_NAMES:
        if (chosen := getattr(options, f"{role}_column")) and role not in positions:
            raise InputError(f"{path} has no column '{chosen}' for data.{role}_column. It has: {', '.join(header)}.")
        if (
            role in positions
            and sum(_column_name(cell) == _column_name(header[positions[role]]) for cell in header) > 1
        ):
            raise InputError(f"{path} has two columns called '{header[positions[role]]}'. Rename one.")
    columns: dict[str, list[str]] = {role: [] for role in positions}
    for line, row in rows:
        if not any(cell.strip() for cell in row) or row == header:
            continue
        if any(cell.strip() for cell in row[len(header) :]):
            raise InputError(f"{path}, line {line}: more cells than the header has. Put quotes around its text.")
        for role, position in positions.items():
            value = row[position].strip() if position < len(row) else ""
            columns[role].append(_clean(role, value, f"{path}, line {line}"))
    if not columns["label"]:
        raise InputError(f"{path} has a header but no rows.")
    return columns


def _clean(role: str, value: str, where: str) -> str:
    if not value:
        raise InputError(f"{where}: the {role} is empty. Fill it in, or remove the row.")
    if role == "split":
        if fold(value) not in SPLIT_NAMES:
            raise InputError(f"{where}: the split is '{value}'. Use train, val or test.")
        return SPLIT_NAMES[fold(value)]
    return value if role == "input" else re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", value)  # spreadsheets write 1 as 1.0


def _column_name(cell: str) -> str:
    return fold(re.sub(r"[_-]", " ", cell))


def _no_header(path: Path, first: str) -> InputError:
    return InputError(
        f"{path} needs a header with a 'label' column and a 'text' or 'path' column, but begins '{first}'. "
        "Rename them, or add --set data.label_column=NAME --set data.input_column=NAME."
    )
