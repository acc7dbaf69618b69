import numpy as np
import pytest
import torch
from scipy.special import softmax

from trainables.shipping.evidence.drift import TRAITS, Profile, of_probabilities
from trainables.shipping.evidence.familiarity import Familiarity

CENTRES = 1.5 * np.eye(4, 12)
KNOWN = Familiarity.of(torch.tensor(CENTRES[np.arange(400) % 4] + np.random.default_rng(0).normal(size=(400, 12))))


def measured(x):
    probabilities = softmax(x @ CENTRES.T, 1)
    return {TRAITS: x.astype(np.float32), **KNOWN.measures(torch.tensor(x)), **of_probabilities(probabilities)}


def drawn(random, count, frequencies=(0.25,) * 4):
    labels = random.choice(4, count, p=frequencies)
    return CENTRES[labels] + random.normal(size=(count, 12)), labels


def profile(random, count=400):
    x, labels = drawn(random, count)
    return Profile.of(measured(x), labels, 4, np.arange(count))


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.slow
@pytest.mark.parametrize("count, copies", [(50, 1), (2000, 1), (50, 10)])
def test_held_out_batches_pass(random, count, copies):
    kinds = [profile(random).compare(measured(drawn(random, count)[0].repeat(copies, 0))).kind for _ in range(50)]
    assert kinds.count("none") >= 49


@pytest.mark.slow
def test_batches_of_groups_pass(random):
    def patients(count):
        x, labels = drawn(random, count)
        groups = np.arange(count).repeat(np.where(random.random(count) < 0.15, 20, 2))
        return x[groups] + 0.1 * random.normal(size=(len(groups), 12)), labels[groups], groups

    kinds = []
    for _ in range(50):
        x, labels, groups = patients(200)
        kinds.append(Profile.of(measured(x), labels, 4, groups).compare(measured(patients(200)[0])).kind)
    assert kinds.count("none") >= 49


@pytest.mark.parametrize(
    "change", [lambda x: x + 1, lambda x: x / 3, lambda x: 0 * x], ids=["farther out", "closer in", "all alike"]
)
def test_any_clear_change_is_drift(random, change):
    assert profile(random).compare(measured(change(drawn(random, 200)[0]))).kind == "drift"


def test_the_column_that_changed_is_named(random):
    x, _ = drawn(random, 200)
    x[:, 7] *= 1000
    change = profile(random).compare(measured(x))
    assert [column for block, column in change.where if block == TRAITS] == [7]


@pytest.mark.slow
def test_new_frequencies_alone_are_named_as_that(random):
    batches = (drawn(random, 1000, (0.7, 0.2, 0.05, 0.05))[0] for _ in range(30))
    assert [profile(random).compare(measured(x)).kind for x in batches].count("frequencies") >= 29
    x, _ = drawn(random, 1000, (0.7, 0.2, 0.05, 0.05))
    assert profile(random).compare(measured(x + np.eye(12)[9])).kind == "drift"


def test_a_change_that_is_sure_but_small_passes(random):
    usual = profile(random, 5000)
    measures = measured(drawn(random, 10_000)[0] + 0.12 * np.eye(12)[9])
    assert usual.compare(measures).kind == "none" and usual.compare(measures, least=0).kind == "drift"


def test_a_small_batch_is_not_judged_unless_it_is_plainly_different(random):
    usual = profile(random)
    x, _ = drawn(random, 8)
    assert [usual.compare(measured(own)).kind for own in (x, x + 10)] == ["too few", "drift"]
