"""How many independent examples grouped rows are worth. It needs no PyTorch."""

import numpy as np
from numpy.typing import ArrayLike


def crowding_of(groups: ArrayLike) -> float:
    """The size of a row's group, on average. ``groups`` has a number for each row."""
    sizes = np.unique(np.asarray(groups), return_counts=True)[1].astype(float)
    return float(sizes @ sizes / sizes.sum()) if len(sizes) else 1.0


def effective_groups(groups: ArrayLike) -> int:
    """How many groups of one size would give as sure a mean (Kish, 1965)."""
    return round(np.size(np.asarray(groups)) / crowding_of(groups))


def design_effects(residuals: np.ndarray, bins: np.ndarray, groups: np.ndarray, size: int) -> np.ndarray:
    """For each of ``size`` bins, how many times as much its mean residual varies as that of independent rows would.

    One correlation within groups is measured over all the bins. A single group shows none, and gives 1.
    """
    distinct, members = np.unique(groups, return_inverse=True)
    if len(distinct) in (1, len(groups)):
        return np.ones(size)
    counts = np.bincount(bins, minlength=size).clip(1)
    centred = residuals - (np.bincount(bins, residuals, size) / counts)[bins]
    cells, cell_of_row, cell_counts = np.unique(members * size + bins, return_inverse=True, return_counts=True)
    bin_of_cell = cells % size
    # Centring takes the more from a group, the more of its bin it fills. One that fills it all shows nothing.
    others = (1 - cell_counts / counts[bin_of_cell]).clip(1e-9)
    of_sums = np.bincount(bin_of_cell, np.bincount(cell_of_row, centred) ** 2 / others, size)
    of_rows = (np.bincount(bins, centred**2, size) + of_sums / counts) / counts
    pairs = np.bincount(bin_of_cell, cell_counts * (cell_counts - 1.0), size)
    is_shared = np.bincount(bin_of_cell, minlength=size) > 1
    found = (of_sums - counts * of_rows)[is_shared].sum()
    of_copies = (pairs * of_rows)[is_shared].sum()
    correlation = np.clip(found / of_copies, 0, 1) if of_copies > 0 else 1
    return 1 + correlation * pairs / counts
