"""A table's fitted preprocessing, as plain values that a bundle stores as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from trainables.data.layouts.columns import locate
from trainables.data.tabular.column import Column, Features
from trainables.data.tabular.notation import Kind, Notation, typed
from trainables.parts.options import Strict

COLUMNS = "columns.json"


@dataclass(frozen=True)
class Reading:
    values: np.ndarray
    """A number for each cell, as trees take them."""
    surprises: list[str]
    """By column: unreadable cells, unseen categories, and gaps where training had none."""
    conflicts: Sequence[str]

    def notes(self, subject: str) -> list[str]:
        return [*self.conflicts, *(f"{subject} has {surprise}" for surprise in self.surprises)]


class TableEncoding(Strict):
    columns: tuple[Column, ...]
    notation: Notation = Notation()
    """That of the training table."""

    @classmethod
    def read(cls, folder: Path) -> "TableEncoding":
        return cls.model_validate_json((folder / COLUMNS).read_bytes())

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def kinds(self) -> dict[str, Kind]:
        return {column.name: column.kind for column in self.columns}

    @cached_property
    def features(self) -> Features:
        return Features(self.columns)

    def reading(self, table: pd.DataFrame) -> Reading:
        """The columns are found by name."""
        own = table.iloc[:, locate(self.names, list(map(str, table.columns)), "The table")].set_axis(self.names, axis=1)
        found = typed(own.reset_index(drop=True), "the input", Notation(), self.kinds, self.notation)
        values = np.empty((len(table), len(self.columns)), order="F")
        surprises = []
        for at, (column, (_, cells)) in enumerate(zip(self.columns, found.table.items(), strict=True)):
            values[:, at] = column.values(cells)
            surprises += column.surprises(cells, values[:, at])
        return Reading(np.ascontiguousarray(values), surprises, found.conflicts)

    def values(self, table: pd.DataFrame) -> np.ndarray:
        return self.reading(table).values

    def __call__(self, table: pd.DataFrame) -> Tensor:
        return self.features(torch.from_numpy(self.values(table)))

    def save(self, folder: Path) -> None:
        folder.mkdir()
        (folder / COLUMNS).write_text(self.model_dump_json(exclude_defaults=True), "utf-8")


class Cells:
    """Reading a row gives its features, once ``encoding`` has been fitted on the training split."""

    def __init__(self, table: pd.DataFrame, notation: Notation) -> None:
        self.table = table
        self.notation = notation
        self.encoding: TableEncoding | None = None

    def __getitem__(self, indices: Tensor) -> Tensor:
        assert self.encoding is not None
        return self.encoding.features(torch.from_numpy(self.reading.values)[indices])

    @cached_property
    def reading(self) -> Reading:
        assert self.encoding is not None
        return self.encoding.reading(self.table)
