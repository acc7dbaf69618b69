"""What one cell holds. It is a typed value, such as a float or a date, or text as somebody wrote it.

Two cells are the same category if they hold the same value, however it is typed or spelt.
"""

import math
import re
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from trainables.data.tabular.names import MISSING, fold

LONGEST_VALUE = 48
"""Longer text is neither a number nor a date."""
GAPS = {"", "none", *MISSING}
"""``None`` is among them because pandas reads it as a gap, and a file must give what its DataFrame does."""

_TRUTH = {"true": 1.0, "false": 0.0}
_UNITS = re.compile(r"\s*[$€£¥₹₩₽%]\s*")
_BOUND = re.compile(r"^([<>]=?|[≤≥])\s*|(?<=\d)\s*\+$")
_NEGATIVE = re.compile(r"\((.+)\)|(.+?) ?-|- ?(.+)")
_NUMBERS = [
    re.compile(rf"\+?((\d+{mark}?\d*|{mark}\d+)(e[+-]?\d+)?|(?!0)\d{{1,3}}{groups}({mark}\d*)?)")
    for mark, groups in ((r"\.", r"((,\d\d)+,\d{3}|([, ']\d{3})+)"), (",", r"([. ']\d{3})+"))
]
_PUNCTUATION = str.maketrans({"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"})
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<first>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/. ]) ?(?P<second>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?"
    r",?(?P=mark) ?(?P<third>\d{1,4})(?:(?:t|,? )(?P<clock>\d\d?:\d\d.*))?",
    re.ASCII,
)
_CLOCK = re.compile(r"(\d\d?)(:.*?) ?([ap]m)?")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_FIRST_SHORT_YEAR = 1950
_SECONDS_A_DAY = 86_400
_BARE_NUMBER = re.compile(r"-?\d{0,15}([.,]\d+)?(e[+-]?\d+)?")
_ANSWERS = {
    **dict.fromkeys(["true", "yes", "t", "y", "1", "1.0"], 1.0),
    **dict.fromkeys(["false", "no", "f", "n", "0", "0.0"], 0.0),
}
_BETWEEN_WORDS = re.compile(r"(?<=\w)[\s_-]+(?=\w)")


class Percentage(float):
    """A fraction that a workbook shows as a percentage."""


def mapped(function: Callable[[Any], Any], cells: pd.Series, dtype: type) -> np.ndarray:
    """Each distinct cell is read once."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    values = distinct.to_numpy() if cells.dtype.kind == "f" else distinct.tolist()  # a float32 stays one
    return np.fromiter(map(function, values), dtype, len(values))[codes]


def written(cell: Any) -> str:
    """As a clean CSV file would hold it. A spreadsheet's 1.0 is 1."""
    if isinstance(cell, str):
        return cell.strip()
    if pd.isna(cell):
        return ""
    return str(cell).removesuffix(".0").removesuffix(" 00:00:00")


def spelling(cell: Any) -> str:
    """In one letter case and spacing. It is empty for a sign of a missing value."""
    text = fold(written(cell))
    return "" if text in MISSING else text


def is_gap(cell: Any) -> bool:
    return spelling(cell) in GAPS


def is_bound(cell: Any) -> bool:
    """Whether it is written as ``<0.01`` or ``3+`` are."""
    return isinstance(cell, str) and bool(_BOUND.search(fold(cell)))


def numbers_in(text: str) -> tuple[float | None, float | None]:
    """What it is with a decimal point, and with a decimal comma. A bound is its number."""
    if len(text) > LONGEST_VALUE:
        return None, None
    bare = _UNITS.sub("", _BOUND.sub("", fold(text).translate(_PUNCTUATION), count=1))
    sign = 1
    if negative := _NEGATIVE.fullmatch(bare):
        sign, bare = -1, "".join(filter(None, negative.groups()))
    point, comma = (
        sign * float(re.sub(others, "", bare).replace(",", ".")) if pattern.fullmatch(bare) else None
        for pattern, others in zip(_NUMBERS, ("[, ']", "[. ']"), strict=True)
    )
    return point, comma


def dates_in(text: str) -> tuple[datetime | None, datetime | None]:
    """What it is with the month first, and with the day first."""
    found = _DATE.fullmatch(fold(text)) if len(text) <= LONGEST_VALUE else None
    if not found:
        return None, None
    first, second, third, clock = found.group("first", "second", "third", "clock")
    if first.isdigit() and len(first) == 4:
        return (_moment(first, second, third, clock),) * 2
    month_first, day_first = _moment(third, first, second, clock), _moment(third, second, first, clock)
    return (month_first, day_first) if (first + second).isdigit() else (month_first or day_first,) * 2


def as_number(cell: Any) -> float:
    """NaN if it is no finite number. Text that can be read in two ways is for ``notation.typed`` to decide first."""
    value: Any = None
    if isinstance(cell, str):
        value = _either(_either(*numbers_in(cell)), _TRUTH.get(fold(cell)))
    elif isinstance(cell, Real | Decimal | np.bool_):
        value = cell
    return float(value) if value is not None and abs(float(value)) < math.inf else math.nan


def as_days(cell: Any) -> float:
    """Since 1970, or NaN. A time that names no zone is in UTC."""
    if isinstance(cell, str):
        cell = _either(*dates_in(cell))
    elif isinstance(cell, np.datetime64):
        cell = pd.Timestamp(cell)
    if not isinstance(cell, date) or cell is pd.NaT:
        return math.nan
    moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / _SECONDS_A_DAY


def _either(first: Any, second: Any) -> Any:
    return second if first is None else first


def _moment(year: str, month: str, day: str, clock: str | None) -> datetime | None:
    if len(year) not in (2, 4):
        return None
    month = next((str(number) for number, name in enumerate(_MONTHS, 1) if name.startswith(month)), month)
    try:
        full_year = int(year) if len(year) == 4 else _FIRST_SHORT_YEAR + (int(year) - _FIRST_SHORT_YEAR) % 100
        return datetime.combine(date(full_year, int(month), int(day)), _time(clock or "0:00"))
    except ValueError:
        return None


def _time(clock: str) -> time:
    found = _CLOCK.fullmatch(clock.replace("utc", "z").replace("gmt", "z"))
    assert found is not None
    hour = int(found[1]) % 12 + 12 * (found[3] == "pm") if found[3] else int(found[1])
    return time.fromisoformat(f"{hour:02}{found[2].replace(' ', '').upper()}")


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
