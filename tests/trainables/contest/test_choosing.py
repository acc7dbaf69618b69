"""The rule, on made-up predictions."""

from dataclasses import replace

import pytest
import torch

from trainables.calibrators.base import Predictions
from trainables.contest.bootstrap import Interval
from trainables.contest.choosing import choose, tied_with_best
from trainables.contest.combining import greedy_members
from trainables.contest.entrants import Entrant, HeldOut
from trainables.contest.objective import Objective, lower_front

ROWS = 2000
RANDOM = torch.Generator().manual_seed(0)
TRUTH = 2 * torch.randn(ROWS, 3, generator=RANDOM)
LABELS = TRUTH.softmax(1).multinomial(1, generator=RANDOM)[:, 0]
NOISE = torch.randn(3, ROWS, 3, generator=RANDOM)
NLL = Objective(metrics=("nll",), split="val", accuracy_margin=0)
COSTS = {"ce": (0,), "one": (1,), "other": (1,), "two": (2,)}
COMPLEXITIES = {"none": 0, "temperature": 1, "vector": 2}


def entrant(method, calibrator="temperature", noise=0.0, sharpness=1.0, splits=("val",)):
    """Three seeds. `sharpness` is one number, or one for each split."""
    factors = dict(zip(splits, torch.tensor(sharpness).float().expand(len(splits)), strict=True))
    seeds = (
        {split: Predictions(factor * (TRUTH + noise * own), LABELS, None) for split, factor in factors.items()}
        for own in NOISE
    )
    held_out = tuple(HeldOut.of((method, seed), own, ["nll", "brier"]) for seed, own in enumerate(seeds))
    return Entrant(method, calibrator, held_out, cost=COSTS[method], complexity=COMPLEXITIES[calibrator])


def winner(*entrants, objective=NLL):
    return choose(entrants, dict.fromkeys(objective.weights, torch.arange(ROWS)), objective)[0].name


@pytest.mark.parametrize("metric", ["nll", "brier"])
@pytest.mark.parametrize("noise, method", [(0.05, "ce"), (1, "two")])
def test_a_dearer_method_wins_only_if_it_is_clearly_better(metric, noise, method):
    objective = NLL.model_copy(update={"metrics": (metric,)})
    assert winner(entrant("two"), entrant("ce", noise=noise), objective=objective)[0] == method


def test_of_the_tied_the_cheapest_wins_and_then_the_better_score():
    entrants = [entrant("ce", noise=1), entrant("one", noise=0.12), entrant("other", noise=0.08), entrant("two")]
    chosen, tied = choose(entrants, {"val": torch.arange(ROWS)}, NLL)
    assert chosen.method == "other" and [own.method for own in tied] == ["two", "other", "one"]


def test_a_gain_that_is_enough_for_a_calibrator_is_not_enough_for_a_method():
    plain = entrant("ce", "none", sharpness=1.17)
    assert winner(plain, entrant("ce")) == ("ce", "temperature")
    assert winner(plain, entrant("one")) == ("ce", "none")


@pytest.mark.parametrize(
    "sharpness, calibrator", [((1.02, 1.01), "none"), ((2, 1.01), "temperature"), ((2, 2), "vector")]
)
def test_the_simplest_calibrator_that_the_best_does_not_clearly_beat_wins(sharpness, calibrator):
    entrants = (entrant("ce", name, sharpness=own) for name, own in zip(COMPLEXITIES, (*sharpness, 1), strict=True))
    assert winner(*entrants) == ("ce", calibrator)


def test_the_calibrator_is_chosen_among_those_of_the_winning_method():
    others = [entrant("one", "none", sharpness=3), entrant("one", "vector"), entrant("ce", "none", noise=1)]
    assert winner(*others) == ("one", "vector")


@pytest.mark.parametrize("share, calibrator", [(0.05, "none"), (0.95, "temperature")])
def test_a_calibrator_is_judged_on_the_objectives_mix_of_splits(share, calibrator):
    objective = Objective(metrics=("nll",), split="val_shift", share=share, accuracy_margin=0)
    splits = ("val", "val_shift")
    pair = entrant("ce", "none", 0, (1, 2), splits), entrant("ce", "temperature", 0, (0.5, 1), splits)
    assert winner(*pair, objective=objective) == ("ce", calibrator)


def test_an_entrant_that_is_ruled_out_wins_only_if_all_are():
    good, bad = replace(entrant("ce", "none"), is_eligible=False), entrant("ce", sharpness=3)
    assert winner(good, bad) == bad.name
    assert winner(good, replace(bad, is_eligible=False)) == good.name


def tied(scores, margin):
    """Of methods with these scores, best first. `margin` is a function of a pair's names."""
    ranked = [Entrant(name, "", (), is_baseline=name == "ce", is_plain=name == "ce") for name in scores]

    def difference(own, other):
        return Interval(scores[own.method] - scores[other.method], margin(own.method, other.method))

    return [own.method for own in tied_with_best(ranked, difference, negligible=0.005)]


@pytest.mark.parametrize("noisy, expected", [("c", ["c", "ce", "a"]), ("b", ["c"])])
def test_noise_does_not_lift_an_entrant_over_the_baseline(noisy, expected):
    assert tied({"c": 1, "ce": 2, "a": 2.2, "b": 3}, lambda *pair: 10 if noisy in pair else 0.5) == expected


def test_a_noisy_best_does_not_hide_a_clear_gain():
    assert tied({"c": 1, "a": 1.1, "ce": 2}, lambda *pair: 10 if "c" in pair else 0.5) == ["c", "a"]


@pytest.mark.parametrize("nll, expected", [(1.004, ["a", "ce"]), (1.01, ["a"])])
def test_a_sure_but_negligible_gain_is_a_tie(nll, expected):
    assert tied({"a": 1, "ce": nll}, lambda *_: 1e-4) == expected


def test_the_baseline_is_heard_wherever_it_ranks():
    assert tied(dict.fromkeys([*range(40), "ce"], 1), lambda *_: 1) == [*range(30), "ce"]


def test_the_front():
    assert lower_front([(3, 1), (1, 3), (2, 2), (2, 3), (4, 1)]) == [1, 2, 0]


def test_an_ensemble_takes_the_members_whose_errors_cancel_on_the_rows_for_fitting():
    errors = {"a0": NOISE[0], "a1": NOISE[0], "b0": 3 * NOISE[1], "b1": -NOISE[0]}
    members = greedy_members(
        [("a0", "a1"), ("b0", "b1")], lambda model, _: TRUTH + errors[model], {"calib": LABELS}, {"val": 1}
    )
    assert members == ("a0", "b1")
