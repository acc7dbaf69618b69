"""A sweep is open to learners that are not networks, and its folder to other models."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import peacock
from orchestrator.run.prepare import prepare
from orchestrator.store.folder import SweepFolder
from search_spaces.documents import assignments
from search_spaces.request import Request
from tests.helpers import ROOT
from tests.helpers.commands import FINISHED, QUICK, results, scored_probabilities, stamps, summary

NEIGHBOURS = f"--set=plugins={ROOT / 'examples/neighbours.py'}"
SWEEP = ["sweep", "components", "--data=board.npz", "--out=s", NEIGHBOURS, *QUICK, "--components=dual,adats"]


@pytest.fixture
def board(run):
    """A chessboard, which a few epochs of a small network cannot learn."""
    x = np.random.default_rng(0).uniform(-2, 2, (900, 2)).astype("float32")
    y = np.floor(x).sum(1).astype(int) % 2
    np.savez("board.npz", x_train=x[:700], y_train=y[:700], x_test=x[700:], y_test=y[700:])
    return x[700:], y[700:]


def test_a_plugin_learner_enters_wins_ships_and_predicts(run, board):
    sweep = [*SWEEP, "--learners=network,neighbours", "--finalists=1", "--set=final_seeds=2", "--max-members=1"]
    out, _ = run(*sweep, keep="tracking report")
    told = summary(Path("s"))
    assert "Ship the learner neighbours" in out and told["credit"][-1]["cause"] == "the learner"
    assert (told["winner"]["method"], told["winner"]["options"]) == ("neighbours", {"neighbours": {"count": 5}})
    assert told["winner"]["metrics"]["test"]["nll"] < 0.6 * told["baseline"]["metrics"]["test"]["nll"]

    with pytest.raises(peacock.InputError, match="trust-plugins"):
        peacock.load_bundle("s/best")
    rows, labels = board
    probabilities = peacock.load_bundle("s/best", trust_plugins=True).predict(rows)
    assert np.abs(probabilities - scored_probabilities(Path("s"))).max() < 1e-6
    assert np.mean(probabilities.argmax(1) == labels) > 0.8

    trained = stamps(Path("s"))
    run(*sweep)
    assert stamps(Path("s")) == trained


def test_without_the_network_only_the_baseline_joins_it(run, board):
    run(*SWEEP, "--learners=neighbours", "--max-members=1", "--set=options.neighbours.count=3")
    found = {(row["method"], row["components"], row["model"]) for row in results(Path("s"))}
    assert found == {("ce", "none", "mlp"), ("ce", "adats", "mlp"), ("neighbours", "neighbours", "neighbours")}


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["components", "--learners=neighbors"], "neighbours"),
        (["components", "--learners=neighbours"], "The learner neighbours cannot read 8 x 8 x 1 images"),
        (["search", "--learners=neighbours"], "Add network to --learners"),
    ],
)
def test_a_learner_that_cannot_enter_is_refused_before_training(run, arguments, message):
    assert message in run("sweep", *arguments, NEIGHBOURS, status=2)[1] and not Path("sweeps").exists()


def test_a_folder_takes_another_model_and_keeps_the_first(run, finished_sweep):
    first, trained = results(finished_sweep), stamps(finished_sweep)
    other = ["--set=model.name=mlp", "--set=model.widths=[8]", "--epochs=2"]
    _, err = run("sweep", "ablation", *FINISHED[3:], *other, keep="report")
    assert "model.name: small-cnn -> mlp" in err and trained.items() < stamps(finished_sweep).items()
    baselines = (row for row in results(finished_sweep) if row["components"] == "none")
    assert {("@" in row["method"], row["model"]) for row in baselines} == {(False, "mlp"), (True, "small-cnn")}
    assert '"mlp"' in (finished_sweep / "best/bundle.json").read_text()
    assert not list(finished_sweep.glob("tables/baselines-*"))  # those would be the other model's

    everything = stamps(finished_sweep)
    run(*FINISHED)
    assert stamps(finished_sweep) == everything and all(row in results(finished_sweep) for row in first)
    assert "small-cnn" in (finished_sweep / "best/bundle.json").read_text()


@pytest.fixture
def loans(run):
    """The label follows a rule that suits trees, and a trend that suits a linear model."""
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 6))
    odds = 3 * ((x[:, 0] > 0.3) ^ (x[:, 1] > -0.2)) - 1.5 + x[:, 2:].sum(1)
    table = pd.DataFrame(x).add_prefix("x").assign(label=(random.logistic(size=500) < odds).astype(int))
    return table.assign(split=["train"] * 350 + ["test"] * 150)


DEFAULT = ["--epochs=2", "--components=dual", "--seeds=1", "--finalists=1", "--set=final_seeds=2"]
DEFAULT += ["--set=final_calibrators=[]", "--set=tune.weight_decays=[]"]


def test_rivals_enter_unasked_and_their_blend_ships_whatever_the_test_labels(run, loans):
    loans.to_csv("loans.csv", index=False)
    sweep = ["sweep", "components", "--data=loans.csv", "--out=s", *DEFAULT]
    out, _ = run(*sweep, keep="report")
    told = summary(Path("s"))
    winner = told["winner"]
    assert "Ship a blend of" in out and " ms for one input" in out and told["serving"]["megabytes"] > 0
    assert f"takes {told['serving']['megabytes']:.1f} MB" in " ".join(out.split())
    assert len(winner["members"]) == len(winner["weights"]) > 1 and "blending" in [s["cause"] for s in told["credit"]]
    assert told["shipped"]["test"]["nll"] < 0.95 * told["baseline"]["metrics"]["test"]["nll"]
    probabilities = peacock.load_bundle("s/best").predict(loans[350:].drop(columns=["label", "split"]))
    assert np.abs(probabilities - scored_probabilities(Path("s"))).max() < 1e-5
    trained = stamps(Path("s"))
    run(*sweep)
    assert stamps(Path("s")) == trained and summary(Path("s")) == told

    loans.loc[350:, "label"] = 1 - loans.loc[350:, "label"]
    loans.to_csv("other.csv", index=False)
    run("sweep", "components", "--data=other.csv", "--out=o", *DEFAULT)
    other = summary(Path("o"))["winner"]
    assert all(other[key] == winner[key] for key in ("method", "calibrator", "members", "weights"))

    run(*sweep, "--max-members=1")
    assert not summary(Path("s"))["winner"]["members"]


def planned(study, *settings):
    return prepare(Request.gather(study, None, assignments(["data.path=loans.csv", *settings]), "s", True))[2]


def test_research_and_a_users_own_network_get_no_rivals_unless_asked(loans):
    loans.to_csv("loans.csv", index=False)
    assert {"linear", "boosting", "forest"} <= planned("components").rivals.keys()
    assert not any(planned(study).rivals for study in ("baselines", "ablation", "weighters"))
    assert not planned("components", "model.name=mlp").rivals and not planned("components", "learners=network").rivals
    assert list(planned("baselines", "learners=network,forest").rivals) == ["forest"]


def test_many_rows_train_the_subsets_on_halves_and_the_finalists_in_full(run, loans, monkeypatch):
    monkeypatch.setattr("orchestrator.run.plan._FEW_ROWS", 100)
    loans.to_csv("loans.csv", index=False)
    run("sweep", "components", "--data=loans.csv", "--out=s", "--learners=network", *DEFAULT, keep="report")
    kinds = {(record.stage, record.spec.learner.name) for record in SweepFolder("s").records().values()}
    assert kinds == {("sweep", "halves"), ("extras", "halves"), ("final", "network")}
