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
from trainables.data.tabular.notation import Kind, Notation, Typed, typed
from trainables.errors import InputError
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

    def from_csv(self, table: pd.DataFrame) -> pd.DataFrame:
        """For the cells of a file that has been split at its commas, so that they are read as that file would be."""
        found = self._typed(table, Notation(delimiter=","))
        for conflict in found.conflicts:
            raise InputError(conflict)
        return found.table

    def reading(self, table: pd.DataFrame) -> Reading:
        found = self._typed(table, Notation())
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

    def _typed(self, table: pd.DataFrame, own: Notation) -> Typed:
        """The columns are found by name."""
        cells = table.iloc[:, locate(self.names, list(map(str, table.columns)), "The table")]
        return typed(
            cells.set_axis(self.names, axis=1).reset_index(drop=True), "the input", own, self.kinds, self.notation
        )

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
