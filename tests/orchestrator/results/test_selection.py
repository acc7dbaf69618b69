from types import SimpleNamespace

import pytest
import torch

from orchestrator.results import ties
from orchestrator.results.comparisons import Interval
from orchestrator.results.ranking import Ranking
from orchestrator.store.records import Calibration, Record, StagePlan
from tests.helpers import tiny
from tests.helpers.reading import settings
from trainables import evaluate
from trainables.contest.objective import Objective
from trainables.learners.trial import Trial
from trainables.parts.part import Part

COMPONENTS = {"ce": [], "a": ["cpc"], "b": ["acls"], "c": ["cpc", "acls"]}


def ranking(scores, metrics=("nll",), status=None):
    """Of methods with these scores on val, and the opposite order on test."""
    records = {
        name: Record(
            key=name,
            study="",
            stage="sweep",
            method=name,
            spec=Trial(data="", learner=tiny.trainer(COMPONENTS[name]).learner, seed=0),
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


@pytest.mark.parametrize("tied, winner", [("cb", "b"), ("cab", "b"), ("c", "c"), ("", "c")])
def test_the_simplest_of_the_tied_wins(tied, winner):
    ranked = ranking({name: {"nll": nll, "accuracy": 1} for nll, name in enumerate(["c", "b", "a", "ce"])})
    assert ranked.simplest([(name, "temperature") for name in tied]).method == winner


def test_clean_accuracy_is_guarded_when_choosing_on_shifted_data():
    objective = Objective(metrics=("ece",), split="val_shift", accuracy_margin=0.02)
    baseline = {"val": {"accuracy": 0.9}, "val_shift": {"accuracy": 0.5}}
    assert objective.accuracy_shortfall({**baseline, "val": {"accuracy": 0.88}}, baseline) <= 0
    assert objective.accuracy_shortfall({**baseline, "val": {"accuracy": 0.87}}, baseline) > 0


@pytest.mark.parametrize("noisy, tied", [("c", ["c", "ce", "a"]), ("b", ["c"])])
def test_noise_does_not_lift_a_candidate_over_the_baseline(monkeypatch, noisy, tied):
    def between(self, candidate, reference):
        gap = candidate.scores["val"]["nll"] - reference.scores["val"]["nll"]
        return {"nll": Interval(gap, 10 if noisy in (candidate.method, reference.method) else 0.5)}

    monkeypatch.setattr(ties, "Comparisons", type("Noisy", (), {"__init__": lambda *_: None, "between": between}))
    ranked = ranking({name: {"nll": nll, "accuracy": 1} for name, nll in {"c": 1, "ce": 2, "a": 2.2, "b": 3}.items()})
    objective = Objective(metrics=("nll",), split="val", accuracy_margin=0)
    assert [method for method, _ in ties.tied_with_best(None, ranked, objective)] == tied


@pytest.mark.parametrize(
    "accuracy, nll, changes, is_barred",
    [
        (0.9, 1.0, {}, False),
        (0.89, 1.0, {}, True),
        (0.9, 1.02, {}, True),
        (0.89, 1.5, {"select_on": "val_shift"}, False),
        (0.89, 1.5, {"objective": "ece"}, False),
        (0.89, 1.5, {"accuracy_margin": 0.05, "clean_margin": 0.6}, False),
    ],
)
def test_harm_on_clean_data_wins_only_if_asked_for(accuracy, nll, changes, is_barred):
    objective = settings(**changes).objective_on(SimpleNamespace(sizes=["val", "val_shift"]))
    baseline = {"val": {"accuracy": 0.9, "nll": 1.0}, "val_shift": {"accuracy": 0.5, "nll": 3.0}}
    rival = {"val": {"accuracy": accuracy, "nll": nll}, "val_shift": {"accuracy": 0.6, "nll": 1.0}}
    assert bool(objective.objection(rival, baseline)) == is_barred


def test_the_score_mixes_clean_and_shifted_data():
    objective = settings(shift_weight=0.25).objective_on(SimpleNamespace(sizes=["val", "val_shift"]))
    assert objective.values({"val": {"nll": 1}, "val_shift": {"nll": 5}}) == (2,)


def test_a_temperature_gets_the_tie_with_no_calibrator():
    (record,) = ranking({"ce": {"nll": 1, "accuracy": 1}}).best.records
    both = dict.fromkeys(["none", "temperature"], record.calibrations["temperature"])
    stage = StagePlan(calibrators=tuple(both), trials={"ce": ("ce",)}, size=1)
    objective = Objective(metrics=("nll",), split="val", accuracy_margin=0)
    ranked = Ranking(stage, {"ce": record.model_copy(update={"calibrations": both})}, objective)
    assert ranked.simplest([("ce", name) for name in both]).calibrator == "temperature"


def test_a_noisy_best_does_not_hide_a_clear_gain(monkeypatch):
    def between(self, candidate, reference):
        gap = candidate.scores["val"]["nll"] - reference.scores["val"]["nll"]
        return {"nll": Interval(gap, 10 if reference.method == "c" else 0.5)}

    monkeypatch.setattr(ties, "Comparisons", type("Noisy", (), {"__init__": lambda *_: None, "between": between}))
    ranked = ranking({name: {"nll": nll, "accuracy": 1} for name, nll in {"c": 1, "a": 1.1, "ce": 2}.items()})
    objective = Objective(metrics=("nll",), split="val", accuracy_margin=0)
    assert [method for method, _ in ties.tied_with_best(None, ranked, objective)] == ["c", "a"]


@pytest.mark.parametrize("nll, tied", [(1.004, ["a", "ce"]), (1.01, ["a"])])
def test_a_sure_but_negligible_gain_is_a_tie(monkeypatch, nll, tied):
    between = {"between": lambda *_: {"nll": Interval(nll - 1, 1e-4)}, "__init__": lambda *_: None}
    monkeypatch.setattr(ties, "Comparisons", type("Sure", (), between))
    ranked = ranking({"a": {"nll": 1, "accuracy": 1}, "ce": {"nll": nll, "accuracy": 1}})
    objective = Objective(metrics=("nll",), split="val", accuracy_margin=0)
    assert [method for method, _ in ties.tied_with_best(None, ranked, objective)] == tied
