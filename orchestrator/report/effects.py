"""What each component contributes: Shapley values and interactions, or on/off effects if subsets are missing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import comb

from trainables.criterion.recipe import COMPONENTS
from trainables.metrics.smooth import Floats

Subset = frozenset[str]


@dataclass(frozen=True)
class Effect:
    """Of one component, or the interaction of two, from ``pairs`` paired differences."""

    components: tuple[str, ...]
    value: Floats
    pairs: int


@dataclass(frozen=True)
class Effects:
    is_exact: bool
    """With every subset the values are Shapley's. Otherwise they are plain means of the differences at hand."""
    single: list[Effect]
    pairwise: list[Effect]


def effects(values: Mapping[Subset, Floats], components: Sequence[str]) -> Effects:
    """Each value is an array of one shape, such as seeds x splits x metrics, and so is each effect."""
    is_exact = len(values) == 2 ** len(components)
    n = len(components)

    def effect(group: tuple[str, ...]) -> Effect | None:
        corners = [frozenset(part) for size in range(len(group) + 1) for part in combinations(group, size)]
        bases = [s for s in values if s.isdisjoint(group) and all(s | corner in values for corner in corners)]
        if not bases:
            return None
        differences = [sum((-1) ** (len(group) - len(c)) * values[s | c] for c in corners) for s in bases]
        weights = [1 / comb(n - len(group), len(s)) if is_exact else 1 for s in bases]
        return Effect(group, np.average(differences, 0, weights), len(bases))

    single, pairwise = (list(filter(None, map(effect, combinations(components, size)))) for size in (1, 2))
    return Effects(is_exact, single, pairwise)


def components_of(subsets: Iterable[Subset]) -> list[str]:
    names = {name for subset in subsets for name in subset}
    return [name for name in COMPONENTS if name in names] + sorted(names - set(COMPONENTS))
