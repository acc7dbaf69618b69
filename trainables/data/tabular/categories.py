"""When two cells are the same category: if they hold the same value, however it is typed or spelt."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from trainables.data.tabular.cells import GAPS, as_days, dates_in, mapped, numbers_in, spelling

_BARE_NUMBER = re.compile(r"-?\d{0,15}([.,]\d+)?(e[+-]?\d+)?")
_ANSWERS = {
    **dict.fromkeys(["true", "yes", "t", "y", "1", "1.0"], 1.0),
    **dict.fromkeys(["false", "no", "f", "n", "0", "0.0"], 0.0),
}
_BETWEEN_WORDS = re.compile(r"(?<=\w)[\s_-]+(?=\w)")


def identity(name: str) -> str:
    """What the spellings of one value share: ``2`` and ``2.0``, ``Never-married`` and ``never married.``"""
    if name in GAPS:
        return ""
    if _BARE_NUMBER.fullmatch(name) and (number := numbers_in(name.replace(",", "."))[0]) is not None:
        return repr(number + 0)
    if len(moments := {moment for moment in dates_in(name) if isinstance(moment, datetime)}) == 1:
        return f"day {as_days(*moments)}"
    return _BETWEEN_WORDS.sub(" ", name.removesuffix(".") or name)


def mark(name: str) -> int:
    """By which a value can be recognised without being stored."""
    return zlib.crc32(identity(name).encode(errors="replace"))


def named(cells: pd.Series) -> np.ndarray:
    """Each cell as the commonest spelling of its value."""
    spellings = mapped(spelling, cells, object)
    counts = Counter(spellings)
    are_answers = all(name in GAPS or not math.isnan(answer_in(name)) for name in counts)
    commonest: dict[object, str] = {}
    names = {
        name: commonest.setdefault(answer_in(name) if are_answers and name not in GAPS else identity(name), name)
        for name in sorted(counts, key=lambda name: (-counts[name], name))
    }
    return np.array([names[name] for name in spellings], object)


def finder(categories: Sequence[str]) -> Callable[[Any], int]:
    """From a cell to the position of its category, or to their count if it has none."""
    exact = {name: position for position, name in enumerate(categories)}
    alike = {identity(name): position for name, position in exact.items()}
    answers = {answer_in(name): position for name, position in exact.items()}
    answers = answers if {0, 1} <= answers.keys() else {}  # an `f` beside an `m` is no `false`

    def position(cell: Any) -> int:
        if (name := spelling(cell)) in exact:
            return exact[name]
        if not math.isnan(answer := answer_in(name)) and answer in answers:
            return answers[answer]
        return alike.get(identity(name), len(categories))

    return position


def answer_in(name: str) -> float:
    """1 for a spelling of yes, 0 for one of no, and otherwise NaN."""
    return _ANSWERS.get(name, math.nan)
