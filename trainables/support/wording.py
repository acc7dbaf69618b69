"""Counts and lists as they read in a sentence, and users' text that stays text in CSV and Markdown."""

import csv
import io
import re
from collections.abc import Iterable, Sequence


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def listed(items: Sequence[str], limit: int = 12, separator: str = ", ") -> str:
    shown = separator.join(items[:limit])
    return f"{shown} and {len(items) - limit:,} more" if len(items) > limit else shown


def listed_shares(names: Iterable[str], shares: Iterable[float]) -> str:
    return listed([f"{name} {share:.1%}" for name, share in zip(names, shares, strict=True)])


def to_csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([inert(cell) for cell in row] for row in rows)
    return text.getvalue()


def inert(cell: object) -> object:
    """An apostrophe keeps a cell from being run as a formula. A plain number, such as the class -1, needs none."""
    risky = isinstance(cell, str) and re.match(r"\s*[=+@-]|[\t\r]", cell) and not re.fullmatch(r"[+-]?[\d.]+", cell)
    return f"'{cell}" if risky else cell


def escaped(value: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(str(value).split()))
