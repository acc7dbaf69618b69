"""How each column is read, as training settled it, in plain values that a bundle stores as JSON."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from trainables.data.info import Binned
from trainables.data.tabular.cells import (
    Percentage,
    answer_in,
    as_days,
    as_number,
    finder,
    identity,
    is_bound,
    is_gap,
    mapped,
    mark,
    spelling,
    written,
)
from trainables.data.tabular.names import locate
from trainables.data.tabular.notation import Kind, Notation, Typed, typed
from trainables.data.texts import Tokenizer
from trainables.parts.options import Strict
from trainables.support.wording import counted

_SERIAL_OF_1970 = 25_569
_SERIAL_DAYS = (10_000, 80_000)
"""From 1927 to 2119. A smaller number could be a year."""
COLUMNS = "columns.json"


class Column(Strict):
    name: str
    kind: Literal["number", "date", "category", "text"]
    categories: tuple[str, ...] = ()
    """Each has an indicator, and a last one stands for all others, unseen ones included."""
    rare: tuple[int, ...] = ()
    """The marks of the categories that training had too seldom to learn."""
    reads_bounds: bool = False
    """Whether ``<0.01`` and ``3+`` are their numbers."""
    is_flag: bool = False
    """Whether it held only 0 and 1, for which no and yes will do."""
    percentages: Literal["points", "fractions"] | None = None
    """If it held any: whether 15% was 15, as in text, or 0.15, as in a workbook."""
    median: float = 0
    has_gaps: bool = False
    edges: tuple[float, ...] = ()
    """Of the piecewise-linear embedding (Gorishniy et al., 2022). Without any, the number passes unchanged."""
    common: tuple[float, ...] = ()
    """Values that each have an indicator too."""

    def values(self, cells: pd.Series) -> np.ndarray:
        """One number for each cell, or NaN. A category's is its position, and a text's only tells it from others."""
        if self.kind == "text":
            return mapped(lambda cell: math.nan if is_gap(cell) else mark(spelling(cell)), cells, np.float64)
        if self.kind == "category":
            return mapped(finder(self.categories), cells, np.float64)
        if self.kind == "date":
            return mapped(days_among_dates, cells, np.float64)
        if cells.dtype.kind not in "biuf":
            return mapped(self._number, cells, np.float64)
        numbers = cells.to_numpy(np.float64, na_value=np.nan)
        return np.where(np.isfinite(numbers), numbers, np.nan)

    def features(self, values: Tensor) -> Tensor:
        return Embedding([self])(values[:, None])

    def surprises(self, cells: pd.Series, values: np.ndarray) -> list[str]:
        """What the cells hold that training did not prepare the model for, each as it would follow "has"."""
        is_category = self.kind == "category"
        if not len(odd := cells[values == len(self.categories) if is_category else np.isnan(values)]):
            return []
        are_gaps = mapped(is_gap, odd, bool)
        strays = odd[~are_gaps]
        had_gaps = self.has_gaps
        if is_category:
            rare = set(self.rare)
            strays = strays[~mapped(lambda cell: mark(spelling(cell)) in rare, strays, bool)]
            had_gaps = mark("") in rare or "" in map(identity, self.categories)
        found = []
        if len(strays):
            example = f"such as '{written(strays.iloc[0])[:40]}' ({len(strays):,} in all)"
            found.append(
                f"categories in '{self.name}' that are unseen in training, {example}. They count as one rare category."
                if is_category
                else f"cells in '{self.name}' that are no {self.kind}, {example}. They count as missing."
            )
        if are_gaps.any() and not had_gaps:
            fate = {"category": "as a rare category", "text": "as an empty text"}.get(self.kind, "as the median")
            found.append(
                f"{counted(int(are_gaps.sum()), 'missing value')} in '{self.name}', where training had none. "
                f"Each counts {fate}."
            )
        return found

    def _number(self, cell: Any) -> float:
        if is_bound(cell) and not self.reads_bounds:
            return math.nan
        if math.isnan(number := as_number(cell)):
            return answer_in(spelling(cell)) if self.is_flag else number
        if self.percentages == "points" and isinstance(cell, Percentage):
            return round(number * 100, 12)
        return round(number / 100, 14) if self.percentages == "fractions" and "%" in str(cell) else number


def days_among_dates(cell: Any) -> float:
    """Among dates, a number is one as a spreadsheet counts them, or as in 20240131."""
    if math.isnan(number := as_number(cell)):
        return as_days(cell)
    if _SERIAL_DAYS[0] <= number < _SERIAL_DAYS[1]:
        return number - _SERIAL_OF_1970
    digits = written(cell)
    return as_days(f"{digits[:4]}-{digits[4:6]}-{digits[6:]}") if len(digits) == 8 else math.nan


class Embedding:
    """From the columns' values, in double precision, to what a network reads.

    It works on all columns at once, and in PyTorch so that an exported graph can hold it.
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        wanted: list[tuple[str, int, float, float]] = []
        self.binned: list[Binned] = []
        for at, column in enumerate(columns):
            if column.kind == "category":
                wanted += [("equal", at, position, 0) for position in range(len(column.categories) + 1)]
                continue
            if column.kind == "text":  # its words reach the model as tokens
                wanted.append(("gap", at, 0, 0))
                continue
            start = len(wanted)
            bins = zip(column.edges, column.edges[1:], strict=False)
            wanted += [("bin", at, low, high - low) for low, high in bins] or [("number", at, 0, 0)]
            # Nearly equal, so that a value which has passed through float32 still matches.
            wanted += [("equal", at, value, 1e-7 * abs(value)) for value in column.common]
            if column.edges:
                self.binned.append(Binned(start=start, stop=len(wanted), widths=tuple(np.diff(column.edges).tolist())))
            wanted += [("gap", at, 0, 0)] * column.has_gaps
        self._medians = torch.tensor([column.median for column in columns], dtype=torch.float64)
        self._groups = {}
        for form in sorted({form for form, *_ in wanted}):
            sources, *terms = zip(*(rest for own, *rest in wanted if own == form), strict=True)
            self._groups[form] = torch.tensor(sources), *(torch.tensor(term, dtype=torch.float64) for term in terms)
        self._order = torch.tensor(np.argsort([form for form, *_ in wanted], kind="stable").argsort().tolist())

    def __call__(self, values: Tensor) -> Tensor:
        filled = torch.where(values.isnan(), self._medians, values)
        blocks = []
        for form, (sources, start, width) in self._groups.items():
            block = (filled if form in ("bin", "number") else values).index_select(1, sources)
            if form == "bin":
                block = ((block - start) / width).clamp(0, 1) - 0.5
            elif form == "equal":
                block = (block - start).abs() <= width
            elif form == "gap":
                block = block.isnan()
            blocks.append(block.float())
        return torch.cat(blocks, 1).index_select(1, self._order)


@dataclass(frozen=True)
class Reading:
    values: np.ndarray
    """A number for each cell, as trees take them."""
    surprises: list[str]
    """By column: unreadable cells, unseen categories, and gaps where training had none."""
    conflicts: Sequence[str]
    texts: Sequence[str]
    """Each row's, if the table has columns of text."""

    def notes(self, subject: str) -> list[str]:
        return [*self.conflicts, *(f"{subject} has {surprise}" for surprise in self.surprises)]


class TableEncoding(Strict):
    columns: tuple[Column, ...]
    notation: Notation = Notation()
    """That of the training table."""

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def kinds(self) -> dict[str, Kind]:
        return {column.name: column.kind for column in self.columns}

    @cached_property
    def features(self) -> Embedding:
        return Embedding(self.columns)

    @property
    def text_columns(self) -> list[str]:
        return [column.name for column in self.columns if column.kind == "text"]

    def rows(self, reading: Reading, indices: Tensor, tokenizer: Tokenizer | None) -> Tensor:
        """As they are stored: the columns' features, and then the tokens of any texts."""
        features = self.features(torch.from_numpy(reading.values)[indices])
        if tokenizer is None:
            return features
        return torch.cat([features, tokenizer([reading.texts[index] for index in indices.tolist()]).float()], 1)

    def from_csv(self, table: pd.DataFrame) -> pd.DataFrame:
        """For the cells of a file that has been split at its commas, so that they are read as that file would be."""
        return self._typed(table, Notation(delimiter=",")).checked().table

    def reading(self, table: pd.DataFrame) -> Reading:
        found = self._typed(table, Notation())
        values = np.empty((len(table), len(self.columns)), order="F")
        surprises = []
        for at, (column, (_, cells)) in enumerate(zip(self.columns, found.table.items(), strict=True)):
            values[:, at] = column.values(cells)
            surprises += column.surprises(cells, values[:, at])
        texts = joined_texts(found.table[self.text_columns])
        return Reading(np.ascontiguousarray(values), surprises, found.conflicts, texts)

    def _typed(self, table: pd.DataFrame, own: Notation) -> Typed:
        """The columns are found by name."""
        cells = table.iloc[:, locate(self.names, list(map(str, table.columns)), "The table")]
        return typed(
            cells.set_axis(self.names, axis=1).reset_index(drop=True), "the input", own, self.kinds, self.notation
        )

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        (folder / COLUMNS).write_text(self.model_dump_json(exclude_defaults=True), "utf-8")


def joined_texts(table: pd.DataFrame) -> list[str]:
    """The cells of each row as one text, with a line for each that is not empty."""
    columns = [mapped(lambda cell: "" if is_gap(cell) else written(cell), cells, object) for _, cells in table.items()]
    return ["\n".join(filter(None, row)) for row in zip(*columns, strict=True)]


class Cells:
    """Its rows can be read once ``encoding``, and for texts ``tokenizer``, have been fitted on the training split."""

    def __init__(self, table: pd.DataFrame, notation: Notation, text_columns: Sequence[str]) -> None:
        self.table = table
        self.notation = notation
        self.text_columns = list(text_columns)
        self.encoding: TableEncoding | None = None
        self.tokenizer: Tokenizer | None = None

    def __getitem__(self, indices: Tensor) -> Tensor:
        assert self.encoding is not None
        return self.encoding.rows(self.reading, indices, self.tokenizer)

    @cached_property
    def reading(self) -> Reading:
        assert self.encoding is not None
        return self.encoding.reading(self.table)
