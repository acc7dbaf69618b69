"""How often each row counts in a metric."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

_MOST_LOTS = 1000


def deal_lots(groups: Tensor, random: torch.Generator) -> Tensor:
    """Each row's lot, numbered from 0. A lot is a group, unless there are very many.

    Those are dealt into lots at random, which keeps the variance of a mean and bounds the work of an interval.
    """
    distinct, members = groups.unique(return_inverse=True)
    return (torch.randperm(len(distinct), generator=random) % _MOST_LOTS)[members]


@dataclass(frozen=True)
class Weights:
    """One or more draws. The rows of a lot share a weight, so that all the draws together are one matrix product."""

    counts: Tensor
    """Draws x lots."""
    lot_of_row: Tensor | None
    """``None`` if all the rows are one lot."""
    rows: Tensor
    """Draws x 1: the total weight of the rows."""

    @classmethod
    def of(cls, counts: Tensor, lot_of_row: Tensor) -> Self:
        return cls(counts, lot_of_row, counts @ lot_of_row.bincount(minlength=counts.shape[1]).double()[:, None])

    @classmethod
    def once(cls, rows: int) -> Self:
        one = torch.ones(1, 1, dtype=torch.float64)
        return cls(one, None, rows * one)

    @property
    def lots(self) -> int:
        return self.counts.shape[1]

    def mean(self, values: Tensor) -> Tensor:
        """For each draw."""
        sums = values.sum() if self.lot_of_row is None else self.lot_of_row.bincount(values, self.lots)
        return self.of_sums(sums.view(-1, 1))[:, 0]

    def shares(self, values: Tensor, cells: Tensor, size: int) -> Tensor:
        """Draws x ``size``: what the rows of each cell add to the mean of ``values``."""
        index = cells if self.lot_of_row is None else self.lot_of_row * size + cells
        return self.of_sums(index.bincount(values, self.lots * size).view(self.lots, size))

    def of_sums(self, sums: Tensor) -> Tensor:
        """The same from each lot's sums, as lots x cells."""
        return self.counts @ sums / self.rows
