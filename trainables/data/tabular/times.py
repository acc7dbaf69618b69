"""A column that says when each row happened: dates, months or quarters as people write them, or plain numbers."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trainables.data.info import Clock
from trainables.data.tabular.cells import as_days, as_number, is_gap, mapped, spelling, written
from trainables.data.tabular.encoding import days_among_dates
from trainables.data.tabular.names import column_name
from trainables.data.tabular.notation import Notation, typed
from trainables.errors import InputError

_PERIODS = [
    re.compile(r"(?P<year>\d{4})[-/. ]?(q(?P<quarter>[1-4])|m?(?P<month>\d\d?|[a-z]{3,9}))"),
    re.compile(r"(q(?P<quarter>[1-4])|(?P<month>\d\d?|[a-z]{3,9}))[-/., ]+(?P<year>\d{4})"),
]
_NAMES_A_TIME = re.compile(r"\b(date|datetime|time|timestamp|month|period|day)\b")
_SAMPLE = 50
_SECONDS_A_DAY = 86_400
_NUMBERED_DATES: list[tuple[float, float, Callable[[Any], float]]] = [
    (20_000, 60_000, days_among_dates),
    (1900_01, 2100_01, lambda number: days_among_dates(100 * number + 1)),
    (1900_01_01, 2100_01_01, days_among_dates),
    (6e8, 2e9, lambda seconds: seconds / _SECONDS_A_DAY),
    (6e11, 2e12, lambda milliseconds: milliseconds / 1000 / _SECONDS_A_DAY),
]
"""Numbers are dates if all lie in one range: a spreadsheet's serial days, 202401, 20240131, or Unix time."""


@dataclass(frozen=True)
class Times:
    values: np.ndarray
    """Days since 1970 if they are dates, and NaN for an empty cell."""
    clock: Clock

    def months(self) -> list[str]:
        """Such as 2024-03, or empty where a row has no date."""
        if not self.clock.has_dates:
            return [""] * len(self.values)
        days = np.floor(self.values).astype("datetime64[D]")
        return [month.replace("NaT", "") for month in np.datetime_as_string(days, "M").tolist()]


def read_times(cells: pd.Series, title: str, where: str, own: Notation, trained: Clock | None = None) -> Times:
    """``own`` is what the file's delimiter and the user's settings say. A date in doubt is read as in training."""
    before = Notation(date_order=trained.date_order) if trained else None
    found = typed(pd.DataFrame({title: cells}), where, own, {}, before).checked()
    cells = found.table[title]
    is_given = ~mapped(is_gap, cells, bool)
    values = _days(cells, is_given)
    has_dates = values is not None
    values = mapped(as_number, cells, np.float64) if values is None else values
    if (unread := is_given & np.isnan(values)).any():
        raise InputError(
            f"In {where}, '{written(cells[unread].iloc[0])[:80]}' in the time column '{title}' is no date with a year "
            f"({unread.sum():,} in all). Write such as 2024-01-31 or 2024-01, or give numbers that grow with time."
        )
    return Times(values, Clock(has_dates=has_dates, date_order=found.notation.date_order))


def holds_dates(cells: pd.Series, title: str) -> bool:
    """By a sample. Numbers such as 20240131 count only under a title that says so."""
    sample = cells.dropna()
    sample = sample.iloc[:: max(1, len(sample) // _SAMPLE)]
    if cells.dtype.kind in "biuf" and not _NAMES_A_TIME.search(column_name(title)):
        return False
    sample = sample[~mapped(is_gap, sample, bool)]
    are_numbers = np.isfinite(mapped(as_number, sample, np.float64))
    if sample.nunique() < 2 or (are_numbers.any() and not _NAMES_A_TIME.search(column_name(title))):
        return False
    days = _days(sample, np.ones(len(sample), bool))
    return days is not None and 2 * np.isfinite(days).sum() > len(days)


def _days(cells: pd.Series, is_given: np.ndarray) -> np.ndarray | None:
    """``None`` for plain numbers, such as years or a running count."""
    numbers = mapped(as_number, cells, np.float64)
    known = numbers[np.isfinite(numbers)]
    if not len(known) or len(known) < is_given.sum():
        days = mapped(_day, cells, np.float64)
        return days if np.isfinite(days).any() else None
    for low, high, to_days in _NUMBERED_DATES:
        if low <= known.min() and known.max() < high:
            days = mapped(to_days, pd.Series(numbers), np.float64)
            return days if np.isfinite(days[is_given]).all() else None
    return None


def _day(cell: Any) -> float:
    """A month or a quarter counts from its first day."""
    if not math.isnan(days := days_among_dates(cell)):
        return days
    for found in filter(None, (form.fullmatch(spelling(cell)) for form in _PERIODS)):
        month = found["month"] or 3 * int(found["quarter"]) - 2
        return as_days(f"{found['year']}-{month}-1")
    return math.nan
