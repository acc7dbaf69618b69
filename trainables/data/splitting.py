"""Stratified, disjoint splits that depend on nothing but the labels and one seed."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from trainables.errors import InputError


def carve(
    labels: Tensor,
    sizes: Mapping[str, int | float | None],
    classes: Sequence[str],
    generator: torch.Generator,
) -> dict[str, Tensor]:
    """Indices for each named size, in order. The last one may be ``None``, for all that remains.

    Every class that occurs gets at least one example in every part.
    """
    counts = labels.bincount(minlength=len(classes))
    for name, count in zip(classes, counts.tolist(), strict=True):
        if 0 < count < len(sizes):
            raise InputError(
                f"The class '{name}' has {count} example(s), too few to appear in each of "
                f"{', '.join(sizes)}. Add examples, merge it with another class, or remove it."
            )
    wanted = {
        name: size if isinstance(size, int) else round(size * len(labels))
        for name, size in sizes.items()
        if size is not None
    }
    if sum(wanted.values()) + (None in sizes.values()) > len(labels):
        asked = ", ".join(f"data.{name}_size={size}" for name, size in wanted.items())
        raise InputError(f"There are {len(labels)} examples to split, too few for {asked}. Lower those sizes.")

    shuffled = torch.randperm(len(labels), generator=generator)
    by_class = shuffled[labels[shuffled].argsort(stable=True)].split(counts.tolist())
    parts, used = {}, torch.zeros_like(counts)
    for position, name in enumerate(sizes, 1):
        spare = (counts - used - (len(sizes) - position)).clamp(min=0)
        quota = _apportion(counts - used, wanted[name]).clamp(min=1).minimum(spare) if name in wanted else spare
        rows = [members[start : start + n] for members, start, n in zip(by_class, used, quota, strict=True)]
        parts[name], used = torch.cat(rows).sort().values, used + quota
    return parts


def long_tail_counts(classes: int, largest: int, imbalance: float) -> list[int]:
    """Class sizes that fall geometrically from ``largest`` to ``largest / imbalance``."""
    return [int(largest * (1 / imbalance) ** (index / (classes - 1))) for index in range(classes)]


def _apportion(counts: Tensor, total: int) -> Tensor:
    """Share ``total`` in proportion to ``counts``, by largest remainder."""
    shares, remainders = counts * total // counts.sum(), counts * total % counts.sum()
    shares[remainders.argsort(descending=True, stable=True)[: total - int(shares.sum())]] += 1
    return shares
