import numpy as np
import pytest

from tests.helpers.problems import drawn
from trainables import InputError, evaluate
from trainables.metrics.groups import effective_groups

LOGITS, LABELS = drawn(np.random.default_rng(0), 200, 3)
FLOOR = evaluate(LOGITS, LABELS)["ece_floor"]


def test_unequal_groups_are_worth_fewer():
    assert effective_groups(np.arange(100).repeat(7)) == 100
    assert effective_groups(np.arange(100).repeat(np.repeat([20, 2], [15, 85]))) == 35


def test_copies_do_not_lower_the_floor():
    rows = np.arange(200).repeat(20)
    assert evaluate(LOGITS[rows], LABELS[rows], groups=rows)["ece_floor"] == pytest.approx(FLOOR)


@pytest.mark.parametrize("groups", [np.arange(200), np.zeros(200), [f"site {row % 10}" for row in range(200)]])
def test_groups_whose_rows_do_not_err_together_leave_the_floor_as_it_is(groups):
    assert evaluate(LOGITS, LABELS, groups=groups)["ece_floor"] == pytest.approx(FLOOR, rel=0.05)


def test_every_row_needs_a_group():
    with pytest.raises(InputError, match="a group for each of the 200 rows"):
        evaluate(LOGITS, LABELS, groups=[1, 2])
