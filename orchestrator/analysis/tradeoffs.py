"""How scores on one split go with those on another, across candidates."""

from collections.abc import Sequence

from scipy.stats import spearmanr


def rank_correlation(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Spearman's, or ``None`` where there are too few distinct values for one."""
    return float(spearmanr(first, second).statistic) if min(len(set(first)), len(set(second))) > 2 else None


def lower_front(points: Sequence[tuple[float, float]]) -> list[int]:
    """The indices of the points that no other beats on both coordinates, from left to right."""
    front: list[int] = []
    for index in sorted(range(len(points)), key=points.__getitem__):
        if not front or points[index][1] < points[front[-1]][1]:
            front.append(index)
    return front
