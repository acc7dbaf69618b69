from collections import Counter
from pathlib import Path

import optuna
import pytest

from orchestrator.run.training.search import Proposer, SearchQueue
from search_spaces.space import Space
from tests.helpers.commands import TINY, records, results, stamps, summary
from tests.helpers.reading import learners, settings
from trainables.contest.objective import Objective

OUT = Path("sweeps/digits")
SEARCH = ["sweep", "search", *TINY, "--epochs=3", "--components=dual,cpc,acls"]
NLL = Objective(metrics=("nll",), split="val", accuracy_margin=0)


def space_of(settings):
    return Space(settings, settings.model_part)


def stored_trials():
    return optuna.load_study(study_name="search", storage=f"sqlite:///{OUT}/optuna.db").trials


def test_options_are_sampled_only_for_active_parts_and_can_be_read_back():
    space = space_of(settings(search={"optimizer": True, "ranges": {"adafocal": {"bins": [5, 20]}}}))
    proposer = Proposer(space, NLL, seed=0)
    for _ in range(40):
        learner = proposer.propose(lambda _: True)
        point = space.locate(learner)
        sections = {name.split(".")[0] for name in point if "." in name}
        assert sections <= {*learner.recipe.options, "training"} and "training.lr" in point
        assert ("weighter" in point) == (learner.recipe.weighter is not None)
        assert ("focal.gamma" in point) == (not point["adafocal"][0] and (point["dual"][0] or point["maxent"][0]))


def test_ranges_and_fixed_options_are_obeyed():
    ranges = {"acls": {"margin": [2, 3], "lambda1": {"choices": [1, 7]}}}
    space = space_of(settings(components=["acls"], options={"acls": {"scale": 0.5}}, search={"ranges": ranges}))
    proposer = Proposer(space, NLL, seed=0)
    drawn = [proposer.propose(lambda v: v.recipe.components).recipe.options["acls"] for _ in range(20)]
    assert all(2 <= options["margin"] <= 3 and options["scale"] == 0.5 for options in drawn)
    assert {options["lambda1"] for options in drawn} == {1, 7}


def test_other_studies_trials_steer_the_sampler():
    proposer = Proposer(space_of(settings()), NLL, seed=0)
    for learner in learners("components", settings()).values():
        cost = ("cpc" in learner.recipe.components) - ("acls" in learner.recipe.components)
        proposer.observe(learner, optuna.trial.TrialState.COMPLETE, [cost], 0)
    drawn = [proposer.propose(lambda _: True).recipe.components for _ in range(10)]
    assert sum("acls" in names and "cpc" not in names for names in drawn) >= 8


def test_a_search_starts_from_the_papers_setting_and_its_budget_can_be_raised(run):
    run("sweep", "components", *TINY, "--epochs=3", "--components=dual,cpc")
    assert "2 finished trials of other studies" in run(*SEARCH, "--trials=5", keep="tracking")[1]
    first = stamps(OUT)
    assert len(first) == 4 + 3
    assert [trial.user_attrs["method"] for trial in stored_trials()][:2] == ["ce", "dual+cpc"]

    run(*SEARCH, "--trials=8", keep="tracking")
    assert len(stamps(OUT)) == 4 + 6 and first.items() <= stamps(OUT).items()
    assert len({str(trial.params) for trial in stored_trials()}) == summary(OUT)["trials"]["finished"] == 8


def test_a_small_space_is_exhausted_without_repeats(run):
    _, err = run(*SEARCH, "--components=cpc", "--set=search.ranges.cpc.scale=[1,2,3]", "--trials=9")
    assert len(records(OUT)) == 4 and "no untried setting left" in err


def test_the_time_budget_ends_a_search(run):
    assert "time budget is spent" in run(*SEARCH, "--minutes=1e-9")[1]
    assert len(records(OUT)) == 2


@pytest.mark.parametrize("objective", ["nll", "ece,accuracy"])
def test_pruning_is_reported_truthfully_and_lasts(run, objective):
    pruning = [*SEARCH, "--trials=10", "--prune", "--set=search.grace_epochs=1", f"--objective={objective}"]
    out, _ = run(*pruning, keep="tracking")
    pruned = {record["key"] for record in records(OUT) if record["status"] == "pruned"}
    assert pruned and not pruned & {row["trial"] for row in results(OUT)}
    assert all((OUT / "trials" / key / "history.json").read_text().count('"epoch"') == 1 for key in pruned)
    assert ("Pareto front" in out) == bool(summary(OUT)["pareto_front"]) == ("," in objective)

    trained = stamps(OUT)
    for _ in range(2):
        assert Counter(t.state.name for t in stored_trials()) == {"PRUNED": len(pruned), "COMPLETE": 10 - len(pruned)}
        run(*pruning, keep="tracking")
    assert stamps(OUT) == trained


def test_a_trial_that_ends_before_it_hears_of_its_pruning_is_pruned_all_the_same(run, monkeypatch):
    pruning = [*SEARCH, "--trials=6", "--prune", "--set=search.grace_epochs=1"]
    run(*pruning, "--out=prompt")
    monkeypatch.setattr(SearchQueue, "advanced", lambda *_: None)
    run(*pruning, "--out=late")
    prompt, late = ({r["key"]: r["status"] for r in records(Path(name))} for name in ("prompt", "late"))
    assert late == prompt and "pruned" in late.values()


def test_no_trial_is_judged_before_the_baseline_has_a_score(run, monkeypatch):
    shortfalls = []
    monkeypatch.setattr(Proposer, "observe", lambda self, learner, state, values, gap: shortfalls.append(gap))
    take = SearchQueue.take
    monkeypatch.setattr(SearchQueue, "take", lambda self: self._waiting.rotate() or take(self))
    run(*SEARCH, "--trials=2", "--objective=ece")
    assert len(shortfalls) == 2 and 0 not in shortfalls
