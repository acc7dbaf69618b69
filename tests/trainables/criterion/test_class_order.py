"""What the classes are called must not decide how well a model learns them."""

from functools import cache

import pytest
import torch

from benchmarks.class_order import accuracy
from trainables import Weighter
from trainables.criterion.recipe import PEACOCK
from trainables.losses.base import Loss

pytestmark = pytest.mark.slow

RECIPES = [pytest.param([name], "equal", id=name) for name in Loss.registered()]
RECIPES += [pytest.param(PEACOCK, name, id=name) for name in Weighter.registered()]


@cache
def under_cross_entropy(prior):
    return accuracy(prior, torch.arange(len(prior)), [], 4)


@pytest.mark.parametrize("prior", [(0.8, 0.2), (0.8, 0.1, 0.1)], ids=len)
@pytest.mark.parametrize("components, weighter", RECIPES)
def test_relabelling_changes_nothing(prior, components, weighter):
    names = torch.arange(len(prior))
    plain, swapped = (accuracy(prior, order, components, 4, weighter=weighter) for order in (names, names.flip(0)))
    assert plain == pytest.approx(swapped, abs=0.3)
    assert plain > under_cross_entropy(prior) - (2 if list(components) == ["maxent"] else 4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", ["mean", "variance"])
def test_by_default_maxent_never_rewards_a_violation(form):
    """Five stars with many fives, and other skewed classes."""
    random = torch.Generator().manual_seed(0)
    priors = [(3 * torch.randn(count, generator=random)).double().softmax(0) for count in [5, 6, 7, 8] * 30]
    terms = [
        Loss.named("maxent")(prior, form=form) for prior in [torch.tensor([1, 1, 3, 15, 80]).double() / 100, *priors]
    ]
    assert not hasattr(terms[0], "multipliers")
    assert min(term.multipliers.min() for term in terms if hasattr(term, "multipliers")) >= 0


def test_the_authors_maxent_is_still_there_and_says_what_it_does():
    with pytest.warns(UserWarning, match="can cost much accuracy"):
        assert accuracy([0.8, 0.2], torch.tensor([1, 0]), ["maxent"], options={"maxent": {"symmetric": False}}) < 50
