"""Text files, and the tables that they hold: CSV, TSV and the like."""

import csv
import gzip
import math
import re
import zlib
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from charset_normalizer import from_bytes

from trainables.data.layouts.columns import matches
from trainables.data.layouts.grid import HEADER_SEARCH, IsHeader, Limit, Row, Sheet, without_filler
from trainables.errors import InputError

# Western code pages cannot be told apart reliably, so any other needs data.encoding.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
"""For a table of one column, in which a comma is part of the cell."""
_BLOCK_BYTES = 1 << 22
_BLOCK_CELLS = 1 << 18
_FENCE = "```"


def read_text(path: Path, encoding: str | None) -> tuple[str, list[str]]:
    """A file's content with plain line ends, and a note if its encoding was a guess."""
    try:
        _check_size(path)
        content = b"".join(_blocks(path))
        readings = list(() if encoding else from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf))
        # They come best first, by how much they look like prose. Odd symbols in valid UTF-8 must not count against it.
        guess = min(readings, key=lambda reading: reading.encoding != "utf_8" or b"\0" in content, default=None)
        text = content.decode(encoding or (guess.encoding if guess else "utf_8")).removeprefix("\ufeff")
    except (OSError, EOFError, zlib.error, UnicodeError, LookupError) as error:
        raise InputError(f"Cannot read {path}: {error}. Save it as UTF-8, or set data.encoding.") from None
    is_a_guess = guess and guess.encoding == "cp1252"
    notes = [f"{path.name} was read as cp1252; data.encoding sets another."] if is_a_guess else []
    return text.replace("\r\n", "\n").replace("\r", "\n"), notes


def read_delimited(path: Path, encoding: str | None, tests: Sequence[IsHeader], label_names: Sequence[str]) -> Sheet:
    lines, notes = _lines(path, encoding)
    csv.field_size_limit(Limit.LINE_BYTES.most)
    start, delimiter = _find_header(lines, tests)
    Limit.COLUMNS.check(lines[start].count(delimiter) + 1, path)
    Limit.CELLS.check(sum(line.count(delimiter) + 1 for line in lines), path)
    titles = {line.strip() for line in lines[:start]} | ({_FENCE} if lines[0].startswith(_FENCE) else set())

    def sheet(rows: Iterator[Row]) -> Sheet:
        header = next(rows, (0, []))[1]
        skipped: Counter[str] = +Counter({"above the header": start})
        kept = without_filler(rows, header, lambda number: lines[number - 1].strip() in titles, skipped, path)
        columns, numbers = _columns(kept, len(header))
        return Sheet(header, columns, numbers, skipped, notes, None if delimiter == _NO_DELIMITER else delimiter)

    try:
        _check_padded_size(lines, start, delimiter, path)
        spans: list[slice] = []
        found = sheet(_parsed(lines, start, delimiter, spans, path))
        _refuse_stray_quotes(lines, spans, delimiter, found, label_names, path)
    except InputError:
        # TSV has no quoting unless its writer chose to, so there a quotation mark can be plain text.
        if delimiter != "\t" or len({line.count("\t") for line in lines[start:] if line.strip()}) > 1:
            raise
        notes.append(f"The quotation marks in {path.name} do not pair up, so each line is a row and they are text.")
        return sheet((at, list(map(str.strip, line.split("\t")))) for at, line in enumerate(lines[start:], start + 1))
    return found


def _blocks(path: Path) -> Iterator[bytes]:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield block


def _check_size(path: Path) -> None:
    """Holds one block at a time."""
    Limit.TABLE_BYTES.check(path.stat().st_size, path)
    with path.open("rb") as file:
        if path.suffix.lower() == ".gz" and file.read(2) == b"\x1f\x8b":
            file.seek(max(0, path.stat().st_size - 4))
            # Where a whole gzip file states its size. No content is packed to less than a thousandth.
            if (stated := int.from_bytes(file.read(), "little")) < 1040 * path.stat().st_size:
                Limit.TABLE_BYTES.check(stated, path)
    size = ends = unbroken = 0
    for block in _blocks(path):
        own_ends = block.count(b"\n") or block.count(b"\r")
        size, ends, unbroken = size + len(block), ends + own_ends, 0 if own_ends else unbroken + len(block)
        Limit.TABLE_BYTES.check(size, path)
        Limit.ROWS.check(ends, path)
        Limit.LINE_BYTES.check(unbroken, path)


def _check_padded_size(lines: Sequence[str], start: int, delimiter: str, path: Path) -> None:
    """Short rows are filled up to the header's width. A row may take several lines, so only many lines are parsed."""
    rows = (cells for _, cells in _parsed(lines, start, delimiter, [], path))
    width = len(next(rows, []))
    if len(lines) * width > Limit.CELLS.most:
        Limit.CELLS.check(sum(map(any, rows)) * width, path)


def _lines(path: Path, encoding: str | None) -> tuple[list[str], list[str]]:
    text, notes = read_text(path, encoding)
    if "\ufeff" in text:  # files that were joined end to end each bring this mark, and perhaps no final line break
        first = text.partition("\n")[0].rstrip()
        text = re.sub(rf"\n?\ufeff(?={re.escape(first)})|\n\ufeff", "\n", text)
    lines = text.split("\n")
    return lines[:-1] if lines[1:] and not lines[-1] else lines, notes


def _find_header(lines: Sequence[str], tests: Sequence[IsHeader]) -> tuple[int, str]:
    """The first early line that passes a test, and its delimiter. An earlier test wins. Failing all, it is line 1."""

    def cells(line: str, delimiter: str) -> list[str]:
        return next(csv.reader([line[:1_000_000]], delimiter=delimiter, skipinitialspace=True), [])

    passing = (
        (start, delimiter)
        for is_header in tests
        for start, line in enumerate(lines[:HEADER_SEARCH])
        for delimiter in [mark for mark in _DELIMITERS if mark in line] + [_NO_DELIMITER]
        if is_header(cells(line, delimiter))
    )
    start, delimiter = next(passing, (0, max(_DELIMITERS, key=lines[0].count)))
    return start, delimiter if len(cells(lines[start], delimiter)) > 1 else _NO_DELIMITER


def _parsed(lines: Sequence[str], start: int, delimiter: str, spans: list[slice], path: Path) -> Iterator[Row]:
    """Adds to ``spans`` the lines of each row that has several."""
    ended = (f"{line}\n" for line in islice(lines, start, None))
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=delimiter != "\t")
    at = start
    try:
        for row in reader:
            if (end := start + reader.line_num) > at + 1 or (row and row[-1].endswith("\n")):
                spans.append(slice(at, end))
            yield at + 1, list(map(str.strip, row))
            at = end
    except csv.Error as error:
        raise InputError(f"{path}, line {at + 1}: {error}. Check its quotation marks.") from None


def _columns(rows: Iterable[Row], width: int) -> tuple[list[pd.Series], Sequence[int]]:
    """In Arrow's form, which takes a fraction of the memory of Python's strings."""
    numbers = array("q")
    blocks = []
    while block := list(islice(rows, _BLOCK_CELLS // max(width, 1) + 1)):
        numbers.extend(number for number, _ in block)
        blocks.append(pa.array(chain.from_iterable(cells for _, cells in block), pa.large_string()))
    cells = pa.concat_arrays([pa.array([], pa.large_string()), *blocks])
    del blocks
    return [pd.Series(cells.take(np.arange(at, len(cells), width)), dtype="str") for at in range(width)], numbers


def _refuse_stray_quotes(
    lines: Sequence[str], spans: Sequence[slice], delimiter: str, sheet: Sheet, label_names: Sequence[str], path: Path
) -> None:
    """A stray quotation mark would fold the following rows into one cell."""
    labels = {at: set(sheet.columns[at].unique()) for at in matches(sheet.header, label_names) if spans}
    for span in spans:
        own = lines[span]
        try:
            list(csv.reader(own, delimiter=delimiter, skipinitialspace=True, strict=True))
            if _are_rows([line.split(delimiter) for line in own if line.strip()], len(sheet.header), labels):
                raise csv.Error(f"a quotation mark there joins {len(own)} lines that each look like a row")
        except csv.Error as error:
            raise InputError(f"{path}, line {span.start + 1}: {error}. Check its quotation marks.") from None


def _are_rows(lines: Sequence[Sequence[str]], width: int, labels: dict[int, set[str]]) -> bool:
    """Whether each has enough cells for a row and, where there are labels, most have a known one."""
    if width < 2 or len(lines) < 2 or any(len(cells) < width for cells in lines):
        return False
    if not labels:
        return len(lines) > 2 and all(len(cells) == width for cells in lines)
    # The stray marks stand in the text, so a label is found by counting from whichever end is nearer.
    known = [any({cells[at].strip(), cells[at - width].strip()} & own for at, own in labels.items()) for cells in lines]
    return sum(known) > max(1, len(lines) / 2)
