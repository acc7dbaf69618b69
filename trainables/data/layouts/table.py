"""A CSV or Parquet file of texts or image paths, with labels and optional split, group and domain columns."""

import csv
import gzip
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Literal

from charset_normalizer import from_bytes

from trainables.data.images import SUFFIXES
from trainables.data.layouts.listing import SPLIT_NAMES, LayoutOptions, Listing, fold
from trainables.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet")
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

Kind = Literal["images", "texts"]
Rows = Iterator[tuple[int, Sequence[str]]]
"""Cells, each row with the number of its line."""


def read_table(path: Path, options: LayoutOptions) -> Listing:
    columns, notes = _read(path, options, {"input", "label"})
    splits, groups, domains = (columns.get(role, ()) for role in ("split", "group", "domain"))
    return Listing(path, *_items(path, columns["input"]), columns["label"], splits, groups, domains, notes=notes)


def read_inputs(path: Path, options: LayoutOptions) -> tuple[Kind, list[str]]:
    """The texts or image paths alone. Other columns may be missing or empty."""
    others = {f"{role}_column": "" for role in _USUAL_NAMES if role != "input"}
    return _items(path, _read(path, options.model_copy(update=others), {"input"})[0]["input"])


def read_text(path: Path, options: LayoutOptions) -> tuple[str, list[str]]:
    """A file's content, and a note if its encoding was a guess."""
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
        guess = None if options.encoding else from_bytes(content, cp_isolation=_ENCODINGS, threshold=1.0).best()
        encoding = options.encoding or (guess.encoding if guess else "utf_8")
        text = content.decode(encoding).removeprefix("\ufeff")
    except (OSError, EOFError, UnicodeError, LookupError) as error:
        raise InputError(f"Cannot read {path}: {error}. Save it as UTF-8, or set data.encoding.") from None
    guessed = bool(guess) and encoding == "cp1252"
    return text, [f"{path.name} was read as {encoding}; data.encoding sets another."] * guessed


def _read(path: Path, options: LayoutOptions, needed: set[str]) -> tuple[dict[str, list[str]], list[str]]:
    try:
        rows, notes = (_parquet(path), []) if path.suffix.lower() == ".parquet" else _delimited(path, options, needed)
        return _columns(path, rows, options, needed), notes
    except (OSError, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {error}. Save it as UTF-8 CSV.") from None


def _items(path: Path, cells: list[str]) -> tuple[Kind, list[str]]:
    if 2 * sum(cell.lower().endswith(SUFFIXES) for cell in cells) > len(cells):
        return "images", [str(path.parent / cell.replace("\\", "/")) for cell in cells]
    return "texts", cells


def _parquet(path: Path) -> Rows:
    from pyarrow import ArrowInvalid, parquet

    try:
        table = parquet.read_table(path)
    except ArrowInvalid as error:
        raise InputError(f"{path} is not a Parquet file: {error}") from None
    yield 0, table.column_names
    rows = (row.values() for batch in table.to_batches(4096) for row in batch.to_pylist())
    yield from enumerate((["" if cell is None or cell != cell else str(cell) for cell in row] for row in rows), 1)


def _delimited(path: Path, options: LayoutOptions, needed: set[str]) -> tuple[Rows, list[str]]:
    """The delimiter is the one under which some early line is the header."""
    text, notes = read_text(path, options)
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
            if needed <= set(_positions(header, options)):
                return rows(delimiter, start), notes
    raise _no_header(path, text[:200].partition("\n")[0].strip(), needed)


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


def _columns(path: Path, rows: Rows, options: LayoutOptions, needed: set[str]) -> dict[str, list[str]]:
    _, header = next(rows)
    positions = _positions(header, options)
    if not needed <= set(positions):
        raise _no_header(path, ", ".join(header), needed)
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
    if not columns["input"]:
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


def _no_header(path: Path, first: str, needed: set[str]) -> InputError:
    if "label" not in needed:
        return InputError(
            f"{path} needs a 'text' or 'path' column, but begins '{first}'. Add --set data.input_column=NAME."
        )
    return InputError(
        f"{path} needs a header with a 'label' column and a 'text' or 'path' column, but begins '{first}'. "
        "Rename them, or add --set data.label_column=NAME --set data.input_column=NAME."
    )
