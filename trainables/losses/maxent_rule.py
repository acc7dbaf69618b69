"""Where MaxEnt departs from its authors' form. It is apart so that the list of corrections needs no PyTorch."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

_MOST_CLASSES = 4
"""Up to here, one of the authors' multipliers is negative even if the classes are balanced."""


def maxent_is_symmetric(options: Mapping[str, Any], counts: Sequence[float]) -> bool:
    """``counts`` are those of the classes. With a few more, a multiplier is negative if the last ones are common."""
    if not options.get("symmetric", True) or options["abs_multipliers"] or options["form"] == "joint":
        return False
    feature = [index ** (2 if options["form"] == "variance" else 1) for index in range(len(counts))]
    mean = sum(value * count for value, count in zip(feature, counts, strict=True)) / sum(counts)
    return len(counts) <= _MOST_CLASSES or (mean + feature[-1]) / 2 > sum(feature) / math.e
