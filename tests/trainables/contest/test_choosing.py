"""The rule, on made-up predictions."""

from dataclasses import replace

import pytest
import torch

from trainables.calibrators.base import Predictions
from trainables.contest.choosing import choose, is_clearly_worse
from trainables.contest.combining import greedy_members
from trainables.contest.entrants import Entrant, HeldOut
from trainables.contest.objective import Objective, lower_front
from trainables.metrics.evaluation import Outcomes
from trainables.metrics.names import mean_scores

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


@pytest.mark.parametrize(
    "metric, noise, method", [("nll", 0.08, "ce"), ("nll", 0.2, "two"), ("brier", 0.05, "ce"), ("brier", 0.2, "two")]
)
def test_a_lead_counts_beyond_its_standard_error(metric, noise, method):
    objective = NLL.model_copy(update={"metrics": (metric,)})
    plain, other = entrant("ce", noise=noise), entrant("two")
    assert objective.costs(other.scores) < objective.costs(plain.scores)
    assert winner(other, plain, objective=objective)[0] == method


def of_losses(method, *by_seed, **fields):
    """From each seed's NLL on every row."""
    seeds = (
        HeldOut((method, seed), {"val": {"nll": float(nll.mean())}}, {"val": Outcomes(nll, nll, nll)}.get)
        for seed, nll in enumerate(by_seed)
    )
    return Entrant(method, "temperature", tuple(seeds), **fields)


FLAT = torch.ones(ROWS, dtype=torch.float64)
SIGNS = torch.tensor([1.0, -1.0], dtype=torch.float64).repeat(ROWS // 2)
"""Its mean is 0, with a standard error of 0.022."""


@pytest.mark.parametrize("lead, method", [(0.01, "blend"), (0.03, "trees")])
def test_the_favourite_need_not_be_the_simplest(lead, method):
    blend = of_losses("blend", FLAT, is_favourite=True, cost=(1,))
    assert winner(of_losses("ce", 1.3 * FLAT), of_losses("trees", FLAT - lead + SIGNS), blend)[0] == method


@pytest.mark.parametrize("gain, method", [(0.004, "small"), (0.005, "large")])
@pytest.mark.parametrize("favourite", ["small", "large"])
def test_each_doubling_in_size_has_its_price(gain, method, favourite):
    small, large = of_losses("small", FLAT), of_losses("large", FLAT - gain, size=8)
    assert winner(*(replace(own, is_favourite=own.method == favourite) for own in (small, large)))[0] == method


@pytest.mark.parametrize("gain, method", [(1e-6, "ce"), (0.002, "tuned")])
def test_a_dearer_training_needs_more_than_a_sure_but_tiny_gain(gain, method):
    assert winner(of_losses("ce", FLAT), of_losses("tuned", FLAT - gain, cost=(1,)))[0] == method


def test_erratic_seeds_do_not_let_a_far_worse_favourite_tie_and_win():
    erratic = of_losses("ce", 0.09 * FLAT, 0.88 * FLAT, is_favourite=True)
    assert winner(erratic, of_losses("one", 0.095 * FLAT, 0.095 * FLAT, size=100))[0] == "one"


def test_one_huge_loss_does_not_hide_the_others():
    nll = FLAT.clone()
    nll[0] = 1e6
    assert is_clearly_worse(nll, FLAT / 2, torch.arange(ROWS))
    assert winner(of_losses("ce", nll, is_favourite=True), of_losses("one", FLAT / 2))[0] == "one"


@pytest.mark.parametrize("seed", range(10))
def test_the_winner_is_never_far_behind_the_best(seed):
    random = torch.Generator().manual_seed(seed)
    losses = (3 * torch.randn(6, 2, ROWS, generator=random, dtype=torch.float64)).exp()
    entrants = [of_losses(number, *own, is_favourite=not number) for number, own in enumerate(losses)]
    means = losses.mean((1, 2))
    assert means[winner(*entrants)[0]] <= 1.1 * means.min()
    assert winner(*entrants) == winner(*reversed(entrants))


def test_a_favourite_far_down_the_ranking_is_still_heard():
    others = (of_losses(number, FLAT - 0.01 + SIGNS) for number in range(40))
    assert winner(*others, of_losses("ce", FLAT, is_favourite=True))[0] == "ce"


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


def tied(*entrants):
    return [own.method for own in choose(entrants, {"val": torch.arange(ROWS)}, NLL)[1]]


def test_a_tie_is_a_negligible_difference_or_one_within_its_margin():
    behind = {"negligible": 0.004, "sure": 0.01, "noisy": 0.04 + SIGNS, "far": 0.06 + SIGNS}
    others = (of_losses(name, FLAT + excess) for name, excess in behind.items())
    assert tied(*others, of_losses("best", FLAT)) == ["best", "negligible", "noisy"]


def test_the_baseline_is_tested_for_a_tie_wherever_it_ranks():
    others = (of_losses(number, FLAT) for number in range(40))
    assert tied(*others, of_losses("ce", FLAT, is_baseline=True)) == [*range(30), "ce"]


def mixed(clean, shifted):
    return {"val": {"nll": clean}, "val_shift": {"nll": shifted}}


@pytest.mark.parametrize(
    "by_seed, changes, reason",
    [
        ([mixed(0.5, 1.09)], {}, None),
        ([mixed(0.5, 1.11)], {}, "NLL on shifted data over 1.1 times the baseline's"),
        ([mixed(0.5, 1.11)], {"clean_margin": None}, None),
        ([mixed(0.5, 1.11)], {"share": 0}, None),
        ([mixed(0.01, 0.01), mixed(0.05, 0.05)], {}, None),
        ([mixed(0.1, 0.1), mixed(0.1, 0.9), mixed(0.1, 0.1)], {}, "seeds whose NLL ranges from 0.100 to 0.500"),
    ],
)
def test_harm_under_shift_and_erratic_seeds_are_vetoed(by_seed, changes, reason):
    objective = Objective(metrics=("nll",), split="val_shift", share=0.5, accuracy_margin=0, clean_margin=0.1)
    assert objective.model_copy(update=changes).veto(mean_scores(by_seed), by_seed, mixed(1, 1)) == reason


def test_the_front():
    assert lower_front([(3, 1), (1, 3), (2, 2), (2, 3), (4, 1)]) == [1, 2, 0]


def test_an_ensemble_takes_the_members_whose_errors_cancel_on_the_rows_for_fitting():
    errors = {"a0": NOISE[0], "a1": NOISE[0], "b0": 3 * NOISE[1], "b1": -NOISE[0]}
    members = greedy_members(
        [("a0", "a1"), ("b0", "b1")], lambda model, _: TRUTH + errors[model], {"calib": LABELS}, {"val": 1}
    )
    assert members == ("a0", "b1")
