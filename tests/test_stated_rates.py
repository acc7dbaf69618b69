"""Intervals cover, and tests fire by chance, as often as they say. This is benchmarks/intervals.py on fewer runs."""

import pytest

from benchmarks import intervals
from benchmarks.sampling import DESIGNS

pytestmark = pytest.mark.slow
HARD = ["copies", "unequal groups", "2% positives"]


@pytest.mark.parametrize("design", HARD)
@pytest.mark.parametrize(
    "simulation, runs", [("two_classes", 120), ("sweeps", 50), ("resolution", 200), ("alarms", 100)]
)
def test_a_stated_rate_holds(simulation, runs, design):
    rates = intervals.rates(getattr(intervals, simulation), DESIGNS[design], runs)
    assert {name: str(rate) for name, rate in rates.items() if not rate.is_kept} == {}
    assert all(rate.given > runs / 5 for rate in rates.values())


def test_a_difference_is_covered_when_seeds_differ_much():
    (rate,) = intervals.rates(intervals.unsteady_seeds, DESIGNS["plain"], 150).values()
    assert rate.value > 0.94


def test_intervals_do_not_cover_by_being_wide():
    rates = intervals.rates(intervals.two_classes, DESIGNS["plain"], 150)
    widths = sorted(rate.width for rate in rates.values())
    assert widths[-2] < 1.35 and widths[-1] < 2  # the widest is the ECE's, which also allows for its bias


def test_three_groups_give_no_interval_for_a_difference():
    assert [str(rate) for rate in intervals.rates(intervals.sweeps, DESIGNS["3 groups"], 2).values()] == ["unknown"] * 3


@pytest.mark.parametrize("design", HARD)
def test_the_floor_is_a_calibrated_models_mean_ece(design):
    assert intervals.floor(DESIGNS[design], 200) == pytest.approx(1, abs=0.1)
