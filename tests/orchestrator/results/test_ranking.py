import warnings
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import expit

import peacock
from orchestrator.results.credit import steps_to
from orchestrator.results.predictions import SavedPredictions
from orchestrator.results.ranking import Ranking
from orchestrator.store.records import Calibration, Record, StagePlan
from tests.helpers import tiny
from tests.helpers.reading import settings
from trainables import evaluate
from trainables.contest.cross_validation import assess, calibrator_parts
from trainables.contest.objective import Objective
from trainables.learners.trial import Trial
from trainables.parts.part import Part
from trainables.shipping.calibration.labelled_scores import from_arrays

COMPONENTS = {"ce": [], "a": ["cpc"], "b": ["acls"], "c": ["cpc", "acls"]}


def shifted(rows):
    return SimpleNamespace(sizes={"val": rows, "val_shift": rows})


@cache
def trial(name):
    return Trial(data="", learner=tiny.trainer(COMPONENTS[name]).learner, seed=0)


def ranking(scores, metrics=("nll",), status=None):
    """Of methods with these scores on val, and the opposite order on test."""
    records = {
        name: Record(
            key=name,
            study="",
            stage="sweep",
            method=name,
            spec=trial(name),
            status=(status or {}).get(name, "finished"),
            calibrations={
                "temperature": Calibration(
                    part=Part(name="temperature", options={}),
                    scores={"val": val, "test": {k: -v for k, v in val.items()}},
                )
            },
        )
        for name, val in scores.items()
    }
    stage = StagePlan(calibrators=("temperature",), trials={name: (name,) for name in scores}, size=len(scores))
    return Ranking(stage, records, Objective(metrics=metrics, split="val", accuracy_margin=0.02))


def recalibrated(record, nlls):
    """With these calibrators, and their NLL on val."""
    calibrations = {
        name: Calibration(part=Part(name=name, options={}), scores={"val": {"nll": nll, "accuracy": 1}})
        for name, nll in nlls.items()
    }
    return record.model_copy(update={"calibrations": calibrations})


@pytest.mark.parametrize("objective", ["nll", "ece", "sce"])
def test_predicting_the_prior_does_not_win(objective):
    labels = (torch.arange(100) >= 90).long()
    prior = torch.tensor([[0.9, 0.1]] * 100)
    guesses = torch.where(torch.arange(100) < 2, 1 - labels, labels)
    accurate = torch.eye(2)[guesses] * 0.9 + 0.05
    overconfident = torch.eye(2)[guesses] * 0.9998 + 0.0001
    scores = {"a": evaluate(prior.log(), labels), "b": evaluate(accurate.log(), labels)}
    assert scores["a"]["ece"] < scores["b"]["ece"]
    assert ranking(scores, (objective,)).best.method == "b"
    assert ranking({"ce": evaluate(overconfident.log(), labels), **scores}, (objective,)).best.method != "a"


@pytest.mark.parametrize("status", ["failed", "pruned", "started"])
def test_only_finished_trials_can_win(status):
    scores = {"ce": {"nll": 2, "accuracy": 1}, "a": {"nll": 1, "accuracy": 1}}
    assert ranking(scores).best.method == "a"
    assert ranking(scores, status={"a": status}).best.method == "ce"


def test_the_simpler_of_two_equal_candidates_wins():
    assert ranking({name: {"nll": 1, "accuracy": 1} for name in ("c", "a")}).best.method == "a"


def test_the_pareto_front_leads_the_finalists():
    points = {"ce": (0.09, 0.90), "a": (0.01, 0.89), "b": (0.02, 0.885), "c": (0.05, 0.95)}
    ranked = ranking({name: {"ece": e, "accuracy": a} for name, (e, a) in points.items()}, ("ece", "accuracy"))
    assert [candidate.method for candidate in ranked.front()] == ["a", "c"]
    assert ranked.finalists(2) == ["a", "c"]


def test_fewer_components_cost_less():
    ranked = ranking({name: {"nll": nll, "accuracy": 1} for nll, name in enumerate(["c", "b", "a", "ce"])})
    costs = {candidate.method: candidate.cost for candidate in ranked.candidates}
    assert costs["ce"] < costs["a"] == costs["b"] < costs["c"]


def test_a_loss_is_not_credited_with_what_a_temperature_gives_cross_entropy():
    nlls = {"ce": {"none": 3, "temperature": 2}, "a": {"none": 1, "temperature": 1}}
    ranked = ranking({name: {"nll": 1, "accuracy": 1} for name in nlls})
    records = {own.method: recalibrated(own.records[0], nlls[own.method]) for own in ranked.candidates}
    stage = StagePlan(calibrators=("none", "temperature"), trials={name: (name,) for name in nlls}, size=2)
    ranked = Ranking(stage, records, ranked.objective)
    winner = next(own for own in ranked.candidates if own.name == ("a", "none"))
    steps = [(step.cause, step.candidate.scores["val"]["nll"]) for step in steps_to(winner, ranked)]
    assert steps == [("the baseline", 2), ("the losses", 1), ("leaving out the calibrator", 1)]


def test_clean_accuracy_is_guarded_when_choosing_on_shifted_data():
    objective = Objective(metrics=("ece",), split="val_shift", accuracy_margin=0.02)
    baseline = {"val": {"accuracy": 0.9}, "val_shift": {"accuracy": 0.5}}
    assert objective.accuracy_shortfall({**baseline, "val": {"accuracy": 0.88}}, baseline) <= 0
    assert objective.accuracy_shortfall({**baseline, "val": {"accuracy": 0.87}}, baseline) > 0


@pytest.mark.parametrize(
    "accuracy, nll, changes, is_barred",
    [
        (0.9, 1.0, {}, False),
        (0.885, 1.0, {}, True),
        (0.9, 1.04, {}, True),
        (0.89, 1.5, {"select_on": "val_shift"}, False),
        (0.89, 1.5, {"objective": "ece"}, False),
        (0.89, 1.5, {"accuracy_margin": 0.05, "clean_margin": 0.6}, False),
    ],
)
def test_harm_on_clean_data_wins_only_if_asked_for(accuracy, nll, changes, is_barred):
    objective = settings(**changes).objective_on(shifted(10_000))
    baseline = {"val": {"accuracy": 0.9, "nll": 1.0}, "val_shift": {"accuracy": 0.5, "nll": 3.0}}
    rival = {"val": {"accuracy": accuracy, "nll": nll}, "val_shift": {"accuracy": 0.6, "nll": 1.0}}
    assert bool(objective.objection(rival, baseline)) == is_barred


@pytest.mark.parametrize(
    "rows, changes, is_barred",
    [
        (130, {}, False),
        (10_000, {}, True),
        (130, {"accuracy_margin": 0.005}, True),
        (130, {"clean_margin": 0.01}, True),
    ],
)
def test_chance_on_few_rows_does_not_bar_a_gain_under_shift_unless_a_margin_is_set(rows, changes, is_barred):
    baseline = {"val": {"accuracy": 0.92, "nll": 0.25}, "val_shift": {"accuracy": 0.5, "nll": 2.18}}
    rival = {"val": {"accuracy": 0.905, "nll": 0.26}, "val_shift": {"accuracy": 0.5, "nll": 1.93}}
    assert bool(settings(**changes).objective_on(shifted(rows)).objection(rival, baseline)) == is_barred


@pytest.mark.parametrize("baseline, eligible", [((1, 1), ["ce"]), ((0.5, 1.5), ["a", "ce"])])
def test_erratic_seeds_go_on_to_the_final_stage_but_ship_only_if_nothing_else_can(baseline, eligible):
    ranked = ranking({name: {"nll": 1, "accuracy": 1} for name in ("ce", "a")})
    nlls = {"ce": baseline, "a": (0.1, 0.9)}
    records = {
        f"{own.method}{seed}": recalibrated(own.records[0], {"temperature": nll})
        for own in ranked.candidates
        for seed, nll in enumerate(nlls[own.method])
    }
    stage = StagePlan(calibrators=("temperature",), trials={name: (f"{name}0", f"{name}1") for name in nlls}, size=4)
    ranked = Ranking(stage, records, ranked.objective)
    assert ranked.finalists(1) == ["a"]
    assert [own.method for own in ranked.candidates if ranked.is_eligible(own)] == eligible


def test_the_score_mixes_clean_and_shifted_data():
    objective = settings(shift_weight=0.25).objective_on(shifted(10_000))
    assert objective.values({"val": {"nll": 1}, "val_shift": {"nll": 5}}) == (2,)


def chosen_by_both_routes(distort):
    """The calibrator that a sweep and `calibrate` choose from the same held-out predictions."""
    random = np.random.default_rng(0)
    truth = 2 * random.normal(size=1500)
    labels, logits = (random.random(1500) < expit(truth)).astype(int), distort(truth)
    names = ["temperature", "platt", "beta", "isotonic"]
    evidence = from_arrays(labels, logits, None, None, None, None).divided().evidence
    entries = {part.name: assess(part, evidence) for part in calibrator_parts(names, {}, evidence.val)[0]}

    class Saved(SavedPredictions):
        def outcomes(self, record, calibrator, split):
            return entries[calibrator].outcomes

    ranked = ranking({"ce": {"nll": 1, "accuracy": 1}})
    record = recalibrated(
        ranked.best.records[0], {name: float(own.held_out_nll.mean()) for name, own in entries.items()}
    )
    stage = StagePlan(calibrators=tuple(entries), trials={"ce": ("ce",)}, size=1)
    saved = Saved(SimpleNamespace(store=SimpleNamespace(exists=bool)))
    saved.sources = {"val": evidence.val.sources}
    (_, of_sweep), _ = saved.contest(Ranking(stage, {"ce": record}, ranked.objective))
    with warnings.catch_warnings(action="ignore"):
        return of_sweep, peacock.calibrate(labels, logits=logits, calibrators=names).chosen


@pytest.mark.parametrize(
    "distort, expected",
    [(lambda z: 3 * z, "temperature"), (lambda z: z + 2, "platt"), (lambda z: np.where(z > 0, 8 * z, z / 2), "beta")],
)
def test_a_sweep_and_calibrate_choose_alike(distort, expected):
    assert chosen_by_both_routes(distort) == (expected, expected)


def test_where_nothing_is_clearly_better_each_keeps_its_incumbent():
    assert chosen_by_both_routes(lambda z: z) == ("temperature", "none")
