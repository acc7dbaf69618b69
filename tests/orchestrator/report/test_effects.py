from itertools import combinations, permutations

import numpy as np
import pytest

from orchestrator.report.sections.components import effects

NAMES = list("abcde")
SUBSETS = [frozenset(subset) for size in range(6) for subset in combinations(NAMES, size)]


def planted(subset):
    return np.array(7 + 2 * ("a" in subset) - 3 * ("b" in subset) + 4 * ({"b", "c"} <= subset), float)


def by_name(found):
    return {"".join(effect.components): float(effect.value) for effect in found}


def test_planted_effects_are_recovered():
    found = effects({subset: planted(subset) for subset in SUBSETS}, NAMES)
    assert found.is_exact and by_name(found.single) == pytest.approx({"a": 2, "b": -1, "c": 2, "d": 0, "e": 0})
    assert by_name(found.pairwise) == pytest.approx({a + b: 4 * (a + b == "bc") for a, b in combinations(NAMES, 2)})


@pytest.mark.parametrize("seed", range(3))
def test_values_are_means_over_orders_and_sum_to_the_full_difference(seed):
    values = dict(zip(SUBSETS, np.random.default_rng(seed).normal(size=32), strict=True))
    found = by_name(effects(values, NAMES).single)
    before = [frozenset(order[: order.index("c")]) for order in permutations(NAMES)]
    assert found["c"] == pytest.approx(np.mean([values[subset | {"c"}] - values[subset] for subset in before]))
    assert sum(found.values()) == pytest.approx(values[SUBSETS[-1]] - values[SUBSETS[0]])


def test_an_incomplete_set_gives_on_off_effects_and_says_so():
    found = effects({subset: planted(subset) for subset in SUBSETS if len(subset) >= 4}, NAMES)
    assert not found.is_exact and not found.pairwise and {effect.pairs for effect in found.single} == {1}
    assert by_name(found.single) == pytest.approx({"a": 2, "b": 1, "c": 4, "d": 0, "e": 0})
