"""The rows that trained, calibrated or chose a model, and so which rows may certify it. Every route asks here.

A row is known by its mark, a hash of what the model reads. Rows that chance could repeat have the mark 0: meeting one
again is no leak, since the next input may well be the same.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from trainables.data.base import Data
from trainables.data.copies import copy_numbers

_NONE = torch.empty(0, dtype=torch.long)


@dataclass(frozen=True)
class Seen:
    marks: Tensor = _NONE
    groups: Tensor = _NONE
    sums: Tensor = _NONE
    """Of the hashes of all the rows of a file or split. They recognise it whole, though its rows have no marks."""

    @classmethod
    def in_sweep(cls, data: Data) -> Self:
        """Every split but those that are only reported, or were generated from another."""
        held_out = [] if data.info.folds else ["calib", "val"]  # if cross-fitted, they are train's own rows
        seen = cls()
        for name in ("train", *held_out, "calib_shift", "val_shift"):
            if name in data.marks:
                seen = seen.plus(data.distinctive_marks(name), data.splits[name].groups)
        parts = [["train"], held_out, ["train", *held_out], ["train", *held_out, "test"]]
        return seen.knowing(torch.cat([data.marks[name] for name in names]) for names in parts if names)

    def plus(self, marks: Tensor, groups: Tensor | None) -> Self:
        known = self.groups if groups is None else torch.cat([self.groups, groups]).unique()
        return type(self)(torch.cat([self.marks, marks[marks != 0]]).unique(), known, self.sums)

    def knowing(self, wholes: Iterable[Tensor]) -> Self:
        """``wholes`` are the hashes of the rows of each file or split."""
        sums = torch.stack([hashes.sum() for hashes in wholes])
        return type(self)(self.marks, self.groups, torch.cat([self.sums, sums]).unique())

    def holds(self, hashes: Tensor, is_distinctive: Tensor, parts: Sequence[Tensor] = ()) -> Tensor:
        """Which rows of new data it has met. ``parts`` pick out each split that the data names."""
        wholes = [rows for rows in parts if hashes[rows].sum() in self.sums]
        is_met = torch.stack(wholes).any(0) if wholes else torch.tensor(hashes.sum() in self.sums)
        return torch.isin(hashes, self.marks) | (is_met & ~is_distinctive)

    def certifying(self, marks: Tensor, groups: Tensor | None) -> Tensor:
        """Which rows may set a guarantee: those that share no copy or group with a seen one, each copy once."""
        is_first = torch.from_numpy(copy_numbers(marks.numpy(), (marks != 0).numpy())) == torch.arange(len(marks))
        is_new = is_first & ~torch.isin(marks, self.marks)
        return is_new if groups is None else is_new & ~torch.isin(groups, self.groups)


def certifying_test_rows(data: Data) -> Tensor:
    return Seen.in_sweep(data).certifying(data.distinctive_marks("test"), data.splits["test"].groups)
