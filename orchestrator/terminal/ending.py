"""How a command ends: the verdict, the warnings, a small table and the next command, all on one screen."""

import shlex
import textwrap
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from orchestrator.terminal import COLUMNS, format_table

LINES = 30
_FEW_ROWS = 3
_INDENT = "  "
_SECOND_HALF = "\0"
"""Follows each character that takes two columns, while lengths are being measured."""


@dataclass(frozen=True)
class SmallTable:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    """How many columns, from the left, name their row."""
    leading: Collection[int] = ()
    """The rows that stay longest when there is no room for all."""

    def lines(self, most_rows: int) -> list[str]:
        by_need = sorted(range(len(self.rows)), key=lambda row: row not in self.leading)
        rows = [self.header, *(self.rows[row] for row in sorted(by_need[:most_rows]))]
        header, *cells = _narrowed([[_measurable(cell) for cell in row] for row in rows], self.labels)
        count = f" ({len(cells)} of {len(self.rows):,} rows)" * (len(cells) < len(self.rows))
        return [*_wrapped(self.caption + count), *format_table(header, cells, self.labels).split("\n")]


@dataclass(frozen=True)
class Ending:
    """Where it would not fit, the tables give way first. Only then is a sentence cut short, and it says so."""

    verdict: Sequence[str]
    warnings: Sequence[str] = ()
    """The gravest first, each with its label."""
    tables: Sequence[SmallTable] = ()
    places: Mapping[str, str] = field(default_factory=dict)
    """By label, a path or a command, quoted for a shell."""
    next_step: str = ""
    command: str = ""
    rest: str = "The report has it in full."
    """Where to read what was cut."""

    def __str__(self) -> str:
        for lines in self._layouts():
            if len(lines) <= LINES:
                break
        return "\n".join(lines).replace(_SECOND_HALF, "")

    def _layouts(self) -> Iterator[list[str]]:
        """The fullest first."""
        for rows in range(LINES, _FEW_ROWS - 1, -1):
            yield self._lines(self.tables, rows)
        for count in reversed(range(len(self.tables))):
            yield self._lines(self.tables[:count], _FEW_ROWS)
        shortened = replace(self, warnings=[*self.warnings, f"Some of this is cut short. {self.rest}"])
        for most_lines in range(LINES, 0, -1):
            yield shortened._lines(most_lines=most_lines)
        for count in reversed(range(min(len(self.warnings), LINES))):
            more = f"There are {len(self.warnings) - count:,} more warnings and notes. {self.rest}"
            yield replace(self, warnings=[*self.warnings[:count], more])._lines(most_lines=1)

    def _lines(self, tables: Sequence[SmallTable] = (), most_rows: int = 0, most_lines: int | None = None) -> list[str]:
        width = max(map(len, self.places), default=0) + 2
        last = [line for label, text in self.places.items() for line in _command(f"{label}:".ljust(width), text)]
        last += _wrapped(self.next_step and f"Next: {self.next_step}")
        blocks = [
            [line for text in self.verdict for line in _wrapped(text, most_lines)],
            [line for text in self.warnings for line in _wrapped(text, most_lines)],
            *(table.lines(most_rows) for table in tables),
            last + _command(_INDENT, self.command) * bool(self.command),
        ]
        return [line for block in blocks if block for line in ("", *block)][1:]


@lru_cache(maxsize=1024)
def _measurable(text: str) -> str:
    """On one line, without control characters, and as long as it is wide."""
    shown = (letter for letter in " ".join(text.split()) if unicodedata.category(letter) != "Cc")
    return "".join(letter.ljust(_width(letter), _SECOND_HALF) for letter in shown)


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in ("W", "F") else 1 for letter in text)


def _wrapped(text: str, most_lines: int | None = None) -> list[str]:
    measurable = _measurable(text)
    width = COLUMNS - (_SECOND_HALF in measurable)  # a line may end between the halves of a character
    lines = textwrap.wrap(measurable, width, subsequent_indent=_INDENT, break_on_hyphens=False)
    if most_lines and len(lines) > most_lines:
        return [*lines[: most_lines - 1], f"{lines[most_lines - 1][: COLUMNS - 5]} ..."]
    return lines


def _narrowed(rows: list[list[str]], labels: int) -> list[list[str]]:
    """Long names lose their middle, since they often differ only at the end. Then the last columns are left out."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    while sum(widths) + 2 * (len(widths) - 1) > COLUMNS:
        widest = max(range(labels), key=widths.__getitem__)
        if widths[widest] > COLUMNS // 6:
            widths[widest] -= 1
        else:
            widths.pop()
    return [[_clipped(cell, width) for cell, width in zip(row, widths, strict=False)] for row in rows]


def _clipped(cell: str, width: int) -> str:
    if len(cell) <= width:
        return cell
    half = (width - 4) // 2
    return _measurable(f"{cell[:half]}...{cell[-half:]}")


def _command(prefix: str, command: str) -> list[str]:
    """One that is too long goes on after a backslash, so that it can still be pasted."""
    if _width(prefix + command) <= COLUMNS:
        return [prefix + command]
    lines = [prefix]
    for word in shlex.split(command):
        for piece in _pieces(word, COLUMNS - len(prefix) - 2):
            if _width(lines[-1] + piece) > COLUMNS - 2:
                lines[-1] += "\\"
                lines.append(_INDENT * lines[-1].endswith(" \\"))
            lines[-1] += piece
        lines[-1] += " "
    return [*lines[:-1], lines[-1].rstrip()]


def _pieces(word: str, width: int) -> list[str]:
    """Each is quoted by itself, and a shell joins them."""
    pieces = [""]
    for letter in word:
        if _width(shlex.quote(pieces[-1] + letter)) > width:
            pieces.append("")
        pieces[-1] += letter
    return [shlex.quote(piece) for piece in pieces]
