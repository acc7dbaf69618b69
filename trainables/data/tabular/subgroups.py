"""The subgroups that a column divides its rows into: its categories, or bands of its numbers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from trainables.data.tabular.cells import GAPS, as_number, is_gap, mapped, named, written

UNSTATED = "(missing)"
"""Names the rows whose cell is empty."""
_OTHERS = "(others)"
_FEW_NUMBERS = 10
_MOST_SUBGROUPS = 20


def band_edges(cells: pd.Series) -> tuple[float, ...]:
    """The quartiles, if the column holds many different numbers. Otherwise each value is a subgroup."""
    numbers = mapped(as_number, cells, np.float64)
    known = numbers[np.isfinite(numbers)]
    if len(np.unique(known)) <= _FEW_NUMBERS or 2 * len(known) < (~mapped(is_gap, cells, bool)).sum():
        return ()
    edges = np.quantile(known, (0.25, 0.5, 0.75), method="higher")
    return tuple(np.unique(edges.clip(min=known[known > known.min()].min())).tolist())


def subgroups_of(cells: pd.Series, edges: Sequence[float]) -> list[str]:
    """Each row's, by name. A category has its commonest spelling."""
    if edges:
        numbers = mapped(as_number, cells, np.float64)
        names = np.array(_bands(edges))[np.digitize(numbers, edges)]
        return np.where(np.isnan(numbers), UNSTATED, names).tolist()
    values = named(cells)
    spellings = Counter(zip(values, mapped(written, cells, object), strict=True)).most_common()
    shown = {value: UNSTATED if value in GAPS else text for (value, text), _ in reversed(spellings)}
    return [shown[value] for value in values]


@dataclass(frozen=True)
class Subgroups:
    """Those of all the columns that a sweep reports on."""

    edges: Mapping[str, tuple[float, ...]]
    """Of each column's bands."""
    names: Sequence[str]
    """Such as ``sex: female``."""
    members: Tensor
    """Rows x subgroups."""

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        """A column's rarest categories count as one, if it has too many for a table."""
        edges = {str(title): band_edges(cells) for title, cells in table.items()}
        members: dict[str, np.ndarray] = {}
        for title, own in edges.items():
            of_row = np.array(subgroups_of(table[title], own), object)
            commonest = sorted(name for name, _ in Counter(of_row).most_common(_MOST_SUBGROUPS) if name != UNSTATED)
            shown = [*(_bands(own) if own else commonest), UNSTATED]
            rows = {name: of_row == name for name in shown}
            rows[_OTHERS] = ~np.any(list(rows.values()), 0)
            members |= {f"{title}: {name}": is_in for name, is_in in rows.items() if is_in.any()}
        return cls(edges, list(members), torch.from_numpy(np.stack(list(members.values()), 1)))


def _bands(edges: Sequence[float]) -> list[str]:
    texts = [f"{edge:,.10g}" for edge in edges]
    return [f"under {texts[0]}", *(f"{low} to under {high}" for low, high in pairwise(texts)), f"{texts[-1]} or more"]
