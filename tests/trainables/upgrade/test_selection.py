from types import SimpleNamespace

import pytest

from tests.helpers.reading import settings
from trainables.contest.objective import Objective
from trainables.errors import InputError
from trainables.upgrade import upgraded_config

SHIFTED = SimpleNamespace(sizes={"val": 100, "val_shift": 100})


def read(**config):
    return settings(**upgraded_config(config, "config.yaml"))


@pytest.mark.parametrize(
    "stated, metric, split, margin",
    [
        ({"select_on": "val"}, "nll", "val", 0.02),
        ({"select_on": "val_shift", "objective": [], "accuracy_margin": None}, "ece", "val_shift", 0.02),
        ({"objective": "brier", "accuracy_margin": 0, "shift_weight": 0.5}, "brier", "val_shift", 0),
    ],
)
def test_rule_1_becomes_ordinary_settings(stated, metric, split, margin):
    own = read(rule=1, **stated)
    assert own.objective_on(SHIFTED) == Objective(metrics=(metric,), split=split, accuracy_margin=margin)
    assert (own.extras, own.members, own.auto_calibrators) == ((), 1, False)


def test_rule_2_is_the_default_with_fixed_margins_and_there_was_no_other():
    fixed = settings(accuracy_margin=0.005, clean_margin=0.01)
    assert read(rule=2).model_dump() == read(format_version=1, rule=2).model_dump() == fixed.model_dump()
    assert read(rule=2, objective=["ece"], accuracy_margin=None).accuracy_margin == 0.02
    with pytest.raises(InputError, match="rule"):
        read(rule=3)
