"""A table's cells as an ONNX graph takes them: a number for each, which a client can find with a short recipe."""

from typing import Any

import torch
from torch import Tensor, nn

from trainables.data.tabular.cells import GAPS, finder, identity
from trainables.data.tabular.encoding import Column, TableEncoding

_ANSWERS = ("yes", "no", "true", "false", "y", "n", "t", "f", "1", "0", "1.0", "0.0")


class Columns(nn.Module):
    """A category comes as its position among the column's spellings, so a client needs no rules for which are equal."""

    def __init__(self, encoding: TableEncoding) -> None:
        super().__init__()
        self._encoding = encoding
        self._spellings = [_spellings(column) for column in encoding.columns]
        meanings = [
            [*spellings.values(), len(column.categories)]
            for column, spellings in zip(encoding.columns, self._spellings, strict=True)
        ]
        self._meanings = torch.tensor([position for own in meanings for position in own], dtype=torch.float64)
        self._counts = torch.tensor(list(map(len, self._spellings)), dtype=torch.float64)
        self._starts = (self._counts + 1).cumsum(0) - (self._counts + 1)
        self._are_categories = torch.tensor([column.kind == "category" for column in encoding.columns])
        self._features = encoding.features

    def forward(self, cells: Tensor) -> Tensor:
        spellings = torch.where((cells >= 0) & (cells < self._counts), cells, self._counts)
        categories = self._meanings[(self._starts + spellings).long()]
        numbers = cells.masked_fill(cells.isinf(), torch.nan)
        return self._features(torch.where(self._are_categories, categories, numbers))

    def examples(self) -> Tensor:
        medians = torch.tensor([column.median for column in self._encoding.columns], dtype=torch.float64)
        return torch.stack([medians, medians + 1, medians + torch.nan])

    def metadata(self) -> dict[str, Any]:
        columns = [
            {"name": column.name, "kind": column.kind, "categories": list(spellings)}
            for column, spellings in zip(self._encoding.columns, self._spellings, strict=True)
        ]
        return {"columns": columns, "missing": sorted({*GAPS, "nat"})}


def _spellings(column: Column) -> dict[str, int]:
    """Its categories, and then other names that the bundle takes for them, each with the category's position."""
    position = finder(column.categories)
    others = (*map(identity, column.categories), *sorted(GAPS), *_ANSWERS)
    known = {name: at for at, name in enumerate(column.categories)}
    return known | {name: at for name in others if name not in known and (at := position(name)) < len(known)}
