import numpy as np
import pandas as pd
import pytest
import torch
from scipy.sparse import coo_array

from orchestrator.estimators.examples import MOST_GROWTH, Examples
from peacock import InputError

X = np.random.default_rng(0).normal(size=(400, 3))
Y = np.arange(400) % 2


def repeats(weights):
    examples = Examples.of(X, Y, weights, None)
    counts = np.zeros(len(Y), int)
    counts[examples.is_kept] = examples.repeats(torch.arange(len(examples.labels)))
    return counts


@pytest.mark.parametrize("scale", [1, 7, 0.1, 1e-9])
def test_simple_ratios_are_exact_at_any_scale(scale):
    weights = np.arange(400) % 5
    assert (repeats(scale * weights) == weights).all()


def test_whole_numbers_are_exact_without_a_one():
    assert (repeats(2 + Y) == 2 + Y).all()


@pytest.mark.parametrize("spread", [0.1, 1, 4])
def test_any_weights_are_kept_to_within_one_repeat_in_bounded_room(spread):
    weights = np.random.default_rng(1).lognormal(0, spread, 400)
    counts = repeats(weights)
    wanted = weights * counts.sum() / weights.sum()
    assert len(Y) <= counts.sum() <= MOST_GROWTH * len(Y)
    assert abs(counts - wanted).max() < 1.1 and abs(np.bincount(Y, counts - wanted)).max() < 1.1


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        torch.tensor,
        coo_array,
        pd.DataFrame,
        lambda x: pd.DataFrame(x, dtype=object),
        lambda x: list(map(str, x)),
    ],
)
def test_copies_share_a_group_in_any_container(form):
    groups = Examples.of(form(np.concatenate([X, X[:50]])), np.append(Y, Y[:50]), None, None).groups
    assert torch.equal(groups[400:], groups[:50]) and len(groups.unique()) == 400


def test_rows_that_chance_makes_alike_are_no_copies():
    assert len(Examples.of(X > 0, Y, None, None).groups.unique()) == 400


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"y": np.stack([Y, Y], 1)}, "several tags"),
        ({"y": Y[:5]}, "inconsistent numbers"),
        ({"sample_weight": Y - 0.5}, "negative"),
        ({"sample_weight": Y}, "only one class"),
        ({"groups": [None] * 400}, "none missing"),
        ({"classes": np.array([1, 2])}, "class 0, which the fitted estimator lacks"),
    ],
)
def test_bad_input_is_explained(changes, message):
    with pytest.raises(InputError if "inconsistent" not in message else ValueError, match=message):
        Examples.of(**{"inputs": X, "y": Y, "sample_weight": None, "groups": None} | changes)
