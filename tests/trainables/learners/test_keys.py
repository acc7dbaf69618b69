"""A trial's key changes when its result would, and only then."""

import pytest

from tests.helpers.tiny import trainer
from trainables.learners import corrections
from trainables.learners.setup import Setup
from trainables.learners.trial import Training
from trainables.losses.acls import ACLS
from trainables.networks.classifier import Anatomy
from trainables.parts.first_defaults import FIRST_DEFAULTS
from trainables.parts.registry import Method


def key(components=("acls",), **changes):
    made = trainer(components, **changes)
    setup = Setup(made.data.info, made.spec.model, Anatomy(True, (5,)))
    return setup.spec(made.spec.recipe, made.spec.training, 0).key()


def test_a_changed_default_gives_a_new_key(monkeypatch):
    before = key()
    stated = key(options={"acls": {"margin": 3}})

    class Options(ACLS.Options):
        margin: float = 3.0

    monkeypatch.setattr(ACLS, "Options", Options)
    assert key() == stated != before
    assert key(options={"acls": {"margin": 6}}) == before


def test_a_changed_training_default_gives_a_new_key():
    class Later(Training):
        lr: float = 0.2

    assert Later().identity() != Training().identity() == Later(lr=0.05).identity()


def test_a_correction_renames_only_the_trials_that_it_applies_to(monkeypatch):
    before = key(), key(["cpc"])
    fix = corrections.Correction(99, "ACLS had a wrong sign", lambda use: use.part.name == "acls")
    monkeypatch.setattr(corrections, "CORRECTIONS", [*corrections.CORRECTIONS, fix])
    assert key() != before[0] and key(["cpc"]) == before[1]


@pytest.mark.parametrize("name", FIRST_DEFAULTS)
def test_a_new_option_of_a_released_method_is_listed_so_that_stored_keys_stay(name):
    options = Training if name == "training" else Method.named(name).Options
    assert {option for option, field in options.model_fields.items() if not field.is_required()} == set(
        FIRST_DEFAULTS[name]
    )
