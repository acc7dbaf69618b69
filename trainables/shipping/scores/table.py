"""A table of another model's scores. The columns' names say whether they are logits, and their values never do."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trainables.data.containers import as_pandas
from trainables.data.layouts.grid import Sheet
from trainables.data.layouts.labels import class_indices, class_names, side_of, without_full_stops
from trainables.data.layouts.table import as_names, read_sheet
from trainables.data.tabular.cells import Percentage, as_number, is_bound, mapped, numbers_in, written
from trainables.data.tabular.names import column_name
from trainables.errors import InputError
from trainables.learners.scores import Kind, ScoreReading
from trainables.shipping.scores.columns import (
    ScoreOptions,
    header_tests,
    label_names,
    positions_of,
    score_columns,
    unclear_score,
)
from trainables.support.wording import listed

_LEAST_CONFIDENCE = 0.495
"""Of two classes, the predicted one has half or more, but for rounding."""
_TELLING_ROWS = 20
"""So many scores that are all on one side are no accident."""
_PERCENT_ADVICE = "Say which with --set data.percent=true or false. In Python, pass fractions as probabilities=."


@dataclass(frozen=True)
class ScoreTable:
    origin: str
    kind: Kind
    values: np.ndarray
    classes: list[str]
    """Of the columns of ``values``; empty if there is one column, for the positive class."""
    sheet: Sheet
    columns: dict[str, list[str]] = field(default_factory=dict)
    """The cells of the other roles."""
    notes: Sequence[str] = ()
    reading: ScoreReading = field(default_factory=ScoreReading)

    def filled(self, role: str) -> list[str]:
        if role not in self.columns:
            raise InputError(f"{self.origin} has no {role} column. Name it with --set data.{role}_column=NAME.")
        if "" in (cells := self.columns[role]):
            line = self.sheet.lines[cells.index("")]
            raise InputError(f"{self.origin}, line {line}: no {role}. Add it, or drop the row.")
        return cells

    def in_order_of(self, classes: Sequence[str]) -> np.ndarray:
        if not self.classes and len(classes) == 2:
            return self.values
        positions = positions_of(self.classes, classes)
        if positions is None or len(self.classes) != len(classes):
            raise InputError(f"{self.origin} needs a column of scores for each of {listed(classes)}, and no other.")
        return self.values[:, np.array(positions)]


def read_score_table(
    source: Any, options: ScoreOptions, fitted: ScoreReading | None = None, classes: Sequence[str] = ()
) -> ScoreTable:
    """From a path or a DataFrame. To predict, give the calibrator's ``fitted`` reading and its ``classes``."""
    origin = str(source) if isinstance(source, Path) else "The DataFrame"
    if isinstance(source, Path):
        sheet = read_sheet(source, options.encoding, header_tests(options, fitted), label_names(options))
    else:
        sheet = Sheet.of(as_pandas(source))
    header = sheet.header
    found = score_columns(header, options, fitted, origin)
    if not sheet.lines:
        raise InputError(f"{origin} has a header but no rows. Add them.")
    values = np.stack([_numbers(sheet, at, found.kind, origin) for at in found.positions], 1)
    notes = [*sheet.notes, f"{origin} has {sheet.tally()}."] if sheet.skipped.total() else list(sheet.notes)
    columns = {
        "site" if role == "domain" else role: as_names(mapped(written, sheet.columns[at], object).tolist())
        for role, at in found.roles.items()
        if at not in found.positions
    }
    if "label" in columns:
        columns["label"], remarks = without_full_stops(columns["label"])
        notes += remarks
    table = ScoreTable(origin, found.kind, values, found.classes, sheet, columns, notes)
    if not found.classes:
        at = found.positions[0]
        role: Any = next(role for role, position in found.roles.items() if position == at)
        table = replace(table, reading=ScoreReading(column=header[at], role=role))
        if role != "logit":
            table = _as_fractions(table, mapped(_is_percentage, sheet.columns[at], bool), options.percent, fitted)
        if role == "confidence":
            table = _for_both_classes(table, header[found.roles["prediction"]], classes)
        elif role == "probability" and not fitted and options.prediction_column != "":
            table = _if_it_follows_a_prediction(table, sheet, found.roles)
    used = {*found.positions, *(at for role, at in found.roles.items() if role != "prediction")}
    used |= {at for at, title in enumerate(header) if title == table.reading.prediction}
    ignored = [name for at, name in enumerate(header) if at not in used and name.strip()]
    return replace(table, notes=[*table.notes, *[f"These columns are not used: {listed(ignored)}."] * bool(ignored)])


def _numbers(sheet: Sheet, at: int, kind: Kind, origin: str) -> np.ndarray:
    cells = sheet.columns[at]
    if cells.dtype.kind in "iuf":
        values = cells.to_numpy(np.float64, na_value=np.nan)
    else:
        values = mapped(lambda cell: _number(cell, kind), cells, np.float64)
    for row in np.flatnonzero(np.isnan(values))[:1]:
        cell = written(cells.iloc[row])[:40]
        raise InputError(
            f"{origin}, line {sheet.lines[row]}: '{cell}' in {sheet.header[at]} is no number. Mend or drop it."
        )
    return values


def _number(cell: Any, kind: Kind) -> float:
    """No score reaches a thousand, so a lone point or comma is a decimal mark. A logit may be infinite."""
    if not isinstance(cell, str):
        return float(cell) if isinstance(cell, float) else math.nan if isinstance(cell, bool) else as_number(cell)
    try:
        return float(cell.replace("_", "?").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        readings = [number for number in numbers_in(cell) if number is not None]
    if not readings or is_bound(cell) or ("%" in cell and kind == "logits"):
        return math.nan
    return min(readings, key=abs) / (100 if "%" in cell else 1)


def _is_percentage(cell: Any) -> bool:
    return isinstance(cell, Percentage) or (isinstance(cell, str) and "%" in cell)


def _as_fractions(
    table: ScoreTable, have_sign: np.ndarray, stated: bool | None, fitted: ScoreReading | None
) -> ScoreTable:
    """Cells that have a percent sign are fractions already. The others have one scale."""
    title = str(table.reading.column)
    bare = table.values[~have_sign, 0]
    if not len(bare):
        return table
    if stated is not None:
        is_percent = stated
    elif fitted:
        is_percent = _is_percent_again(bare, title, fitted, table.origin)
    else:  # one stray value above 1 must not turn a column of fractions into percentages
        is_percent = bool((bare > 1).mean() > 0.1 or ("%" in title and bare.max() > 1))
    values = np.where(have_sign[:, None], table.values, table.values / (100 if is_percent else 1))
    if values.min() < 0 or values.max() > 1:
        raise InputError(
            f"In {table.origin}, '{title}' runs from {table.values.min():g} to {table.values.max():g}, which neither "
            "fractions nor percentages do. Mend it; or, if these are logits, call the column logit; or, if they are "
            "small percentages, add --set data.percent=true."
        )
    scale = "percentages" if is_percent else "fractions"
    notes = [*table.notes, *[f"'{title}' is read as {scale}."] * (is_percent or "%" in title)]
    return replace(table, values=values, notes=notes, reading=table.reading.model_copy(update={"percent": is_percent}))


def _is_percent_again(bare: np.ndarray, title: str, fitted: ScoreReading, origin: str) -> bool:
    """A value up to 1 could be either. Its title and the fit decide it, and the other rows can only contradict that."""
    has_sign = "%" in title
    is_percent = fitted.percent if has_sign == ("%" in (fitted.column or "")) else has_sign
    are_small = bare <= 1
    if is_percent and len(bare) >= _TELLING_ROWS and are_small.all():
        raise InputError(f"In {origin}, '{title}' would be read as percentages, but none is above 1. {_PERCENT_ADVICE}")
    if not is_percent and not are_small.all() and bare[are_small].any():
        raise InputError(
            f"In {origin}, '{title}' has {bare.max():g}, but the calibrator was fitted on fractions, so "
            f"{bare[are_small].max():g} could be either. {_PERCENT_ADVICE}"
        )
    return is_percent or not are_small.all()


def _if_it_follows_a_prediction(table: ScoreTable, sheet: Sheet, roles: Mapping[str, int]) -> ScoreTable:
    """One class's probability cannot be high whichever class another column predicts."""
    scores = pd.Series(table.values[:, 0])
    if scores.min() < _LEAST_CONFIDENCE or "label" not in table.columns:
        return table
    classes = class_names(table.columns["label"], False)
    others = [at for at in range(len(sheet.header)) if at not in roles.values()]
    for at in [roles["prediction"]] if "prediction" in roles else others:
        cells = as_names(mapped(written, sheet.columns[at], object).tolist())
        ranges = scores.groupby(cells).agg(["min", "max"])
        if len(ranges) < 2 or ranges["min"].max() >= ranges["max"].min():
            continue
        if "prediction" in roles:
            return _for_both_classes(table, sheet.header[at], ())
        if None not in class_indices(set(cells), classes, False).values():
            cause = f"it is never below a half, whichever class '{sheet.header[at]}' has"
            raise unclear_score(str(table.reading.column), table.origin, cause)
    return table


def _for_both_classes(table: ScoreTable, title: str, classes: Sequence[str]) -> ScoreTable:
    """From the predicted class and its probability."""
    column = str(table.reading.column)
    classes = list(classes) or sorted(class_names(table.filled("label"), False), key=lambda name: side_of(name) or 0)
    if len(classes) != 2:
        raise InputError(
            f"{table.origin} has only the predicted class's probability, which is enough for two classes, and there "
            f"are {len(classes)}. Give a column p(<class>) for each; from a Hugging Face pipeline with top_k=None, or "
            "from PyCaret with raw_score=True."
        )
    scores = table.values[:, 0]
    if scores.min() < _LEAST_CONFIDENCE:
        cause = f"it goes down to {scores.min():g}, and the likelier of two classes has at least a half"
        raise unclear_score(column, table.origin, cause)
    cells = table.filled("prediction")
    indices = _predicted(set(cells), classes)
    if strangers := sorted(name for name, index in indices.items() if index is None):
        raise InputError(
            f"In {table.origin}, '{title}' predicts {listed(strangers)}, but the classes are {listed(classes)}. "
            "Write them alike."
        )
    second = np.where([indices[cell] == 1 for cell in cells], scores, 1 - scores)
    note = f"'{column}' is read as the probability of the class in '{title}'."
    reading = table.reading.model_copy(update={"role": "confidence", "prediction": title})
    values = np.stack([1 - second, second], 1)
    return replace(table, values=values, classes=classes, notes=[*table.notes, note], reading=reading)


def _predicted(names: set[str], classes: Sequence[str]) -> dict[str, int | None]:
    """By name; or else as POSITIVE, LABEL_1 and yes all are the second of 0 and 1."""
    indices = class_indices(names, classes, False)
    sides = [side_of(name) for name in classes]
    for name in (name for name, index in indices.items() if index is None and set(sides) == {0, 1}):
        side = side_of(column_name(name).removeprefix("label ") if name[0] != "-" else name)
        indices[name] = None if side is None else sides.index(side)
    return indices
