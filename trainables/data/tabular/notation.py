"""A table's one way of writing numbers and dates, which decides cells such as ``1.234`` and ``01/02/2024``.

Most cells can be read in only one way, and need no decision. For the others, training goes by what the rest of the
file shows. A trained model goes by what a row alone allows, so that the row has one answer in any batch; the rest of
the file can then contradict that, but never change it.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trainables.data.tabular.cells import GAPS, LONGEST_VALUE, dates_in, mapped, numbers_in
from trainables.errors import InputError
from trainables.parts.options import Strict

Kind = Literal["number", "measurement", "date", "category", "text", "ignore"]
DecimalMark = Literal["point", "comma"]
DateOrder = Literal["mdy", "dmy"]

_GAPS = pa.array(GAPS, pa.large_string())
_HABITS = {",": "point", ";": "comma"}
"""The decimal mark that goes with a delimiter."""


class Notation(Strict):
    """``None`` stands for what is not known."""

    delimiter: str | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None


@dataclass(frozen=True)
class Typed:
    table: pd.DataFrame
    notation: Notation
    conflicts: Sequence[str]
    """Where the table contradicts the reading that a row alone gets."""

    def checked(self) -> "Typed":
        """A file is refused for a conflict, where text in memory only gets a warning."""
        if self.conflicts:
            raise InputError(self.conflicts[0])
        return self


@dataclass(frozen=True)
class _Question:
    setting: str
    kinds: tuple[Kind, ...]
    meanings: Mapping[str, str]
    """Of each value of the setting, in the order of ``readings``."""
    readings: Callable[[str], tuple[Any, Any]]
    presumed: Callable[[str, Notation, Notation | None], str | None]

    @property
    def advice(self) -> str:
        choices = " or ".join(f"data.{self.setting}={answer}" for answer in self.meanings)
        return f"Say which with --set {choices}, or give typed values in place of text."


@dataclass
class _Survey:
    """The text cells that bear on a question, each with its column."""

    proofs: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each answer, a cell that allows no other."""
    doubts: dict[str, list[str]] = field(default_factory=dict)


def _presumed_decimal(cell: str, own: Notation, trained: Notation | None) -> str | None:
    mark = "comma" if "," in cell else "point"
    known = trained.decimal if trained else None
    if trained and known and own.delimiter in (None, trained.delimiter):
        return known
    if own.delimiter not in _HABITS:
        return "point" if mark == "point" and not own.delimiter else None
    habit = _HABITS[own.delimiter]
    return habit if habit in (mark, known or "point") else None


def _presumed_order(cell: str, own: Notation, trained: Notation | None) -> str | None:
    known = trained.date_order if trained else None
    if re.match(r"\s*\d+\.", cell):  # where dates have points, the day comes first
        return None if known == "mdy" else "dmy"
    is_from_elsewhere = trained and trained.delimiter and own.delimiter not in (None, trained.delimiter)
    return None if is_from_elsewhere else known


_NUMBERS = _Question(
    "decimal",
    ("number", "measurement"),
    {"point": "a decimal point", "comma": "a decimal comma"},
    numbers_in,
    _presumed_decimal,
)
_DATES = _Question(
    "date_order", ("date",), {"mdy": "the month first", "dmy": "the day first"}, dates_in, _presumed_order
)


def typed(
    table: pd.DataFrame, where: str, own: Notation, kinds: Mapping[str, Kind], trained: Notation | None = None
) -> Typed:
    """The table with a value in place of each cell that can be read in two ways, and plain numbers as floats.

    ``own`` is what the file's delimiter and the user's settings say. A column that is not in ``kinds`` holds numbers,
    or dates, if most of its different cells do.
    """
    columns = dict(table.items())
    kinds = {**{name: "category" for name, cells in columns.items() if cells.dtype == "category"}, **kinds}
    texts = {name: cells for name, cells in columns.items() if cells.dtype.kind in "OU"}
    plain = {
        name: found
        for name, cells in texts.items()
        if kinds.get(name, "number") in _NUMBERS.kinds and (found := _plain(cells))
    }
    samples = {
        name: plain[name].samples if name in plain else _distinct(cells)
        for name, cells in texts.items()
        if kinds.get(name) not in ("category", "text", "ignore")
    }
    answers = {}
    conflicts: list[str] = []
    for question in (_NUMBERS, _DATES):
        survey = _surveyed(question, samples, kinds)
        answer = getattr(own, question.setting) or _answer(question, survey, where, own, trained, conflicts)
        answers[question.setting] = answer
        decided = partial(_decided, question=question, answer=answer, own=own, trained=trained)
        for name, (doubt, *_) in survey.doubts.items():
            if name not in plain or decided(doubt) != float(doubt.replace(",", ".")):
                plain.pop(name, None)
                columns[name] = pd.Series(mapped(decided, columns[name], object), table.index, object)
    columns |= {name: found.numbers for name, found in plain.items()}
    return Typed(pd.DataFrame(columns, table.index), own.model_copy(update=answers), conflicts)


@dataclass(frozen=True)
class _Plain:
    """A column that holds only digits and one kind of decimal mark, as most do. It is read all at once."""

    numbers: np.ndarray
    samples: list[str]
    """One cell that proves the mark and one that leaves it in doubt, where there are such."""


def _plain(cells: pd.Series) -> _Plain | None:
    if not isinstance(cells.dtype, pd.StringDtype):
        return None
    texts = pa.array(cells, pa.large_string())
    given = pc.if_else(pc.is_in(pc.ascii_lower(texts), _GAPS), None, texts)
    for mark in ".,":
        are_plain = pc.match_substring_regex(given, rf"^-?(0|[1-9]\d{{0,14}})([{mark}]\d+)?([eE][+-]?\d\d?)?$")
        if pc.all(are_plain, min_count=0).as_py():
            marked = given.filter(pc.match_substring(given, mark))
            in_doubt = pc.match_substring_regex(marked, rf"^-?[1-9]\d{{0,2}}[{mark}]\d{{3}}$")
            samples = [cell for own in (in_doubt, pc.invert(in_doubt)) for cell in marked.filter(own)[:1].to_pylist()]
            return _Plain(np.asarray(pc.replace_substring(given, mark, ".").cast(pa.float64())), samples)
    return None


def _distinct(cells: pd.Series) -> list[str]:
    """Those that are text, and no gap."""
    texts = (cell for cell in cells.unique().tolist() if isinstance(cell, str))
    return [cell for cell in texts if len(cell) > LONGEST_VALUE or cell.strip().lower() not in GAPS]


def _surveyed(question: _Question, samples: Mapping[str, Sequence[str]], kinds: Mapping[str, Kind]) -> _Survey:
    survey = _Survey()
    for name, cells in samples.items():
        if name in kinds and kinds[name] not in question.kinds:
            continue
        readable = {cell: pair for cell in cells if (pair := question.readings(cell)) != (None, None)}
        if name not in kinds and 2 * len(readable) < len(cells):
            continue
        for cell, pair in readable.items():
            if None in pair:
                survey.proofs.setdefault(list(question.meanings)[pair[0] is None], (cell, name))
            elif pair[0] != pair[1]:
                survey.doubts.setdefault(name, []).append(cell)
    return survey


def _answer(
    question: _Question, survey: _Survey, where: str, own: Notation, trained: Notation | None, conflicts: list[str]
) -> str | None:
    """What the table shows, or else what is presumed. It raises if a cell stays in doubt."""
    shown = next(iter(survey.proofs)) if len(survey.proofs) == 1 else None
    proofs = {
        answer: f"'{cell}' in '{name}' has {question.meanings[answer]}"
        for answer, (cell, name) in survey.proofs.items()
    }
    presumptions: dict[str | None, str] = {}
    for name, cells in survey.doubts.items():
        for cell in cells:
            presumptions.setdefault(question.presumed(cell, own, trained), f"'{cell}' in '{name}'")
    if trained:
        conflicts += [
            f"In {where}, {doubt} is read with {question.meanings[presumed]}, as it would be alone, but {proof}. "
            f"{question.advice}"
            for presumed, doubt in presumptions.items()
            for answer, proof in proofs.items()
            if presumed not in (None, answer)
        ]
        presumptions = {presumed: doubt for presumed, doubt in presumptions.items() if presumed is None}
    if presumptions and not shown and (proofs or None in presumptions or len(presumptions) > 1):
        doubt = presumptions.get(None) or next(iter(presumptions.values()))
        cause = " and ".join(proofs.values()) or "no other cell shows which"
        raise InputError(
            f"In {where}, {doubt} is ambiguous: it could have {' or '.join(question.meanings.values())}, and {cause}. "
            f"{question.advice}"
        )
    return shown or next(iter(presumptions), None)


def _decided(cell: Any, question: _Question, answer: str | None, own: Notation, trained: Notation | None) -> Any:
    if not isinstance(cell, str) or None in (pair := question.readings(cell)) or pair[0] == pair[1]:
        return cell
    if trained and not getattr(own, question.setting):
        answer = question.presumed(cell, own, trained) or answer
    return pair[list(question.meanings).index(str(answer))]
