"""A sweep is open to learners that are not networks, and its folder to other models."""

from pathlib import Path

import numpy as np
import pytest

import peacock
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
    sweep = [*SWEEP, "--learners=network,neighbours", "--finalists=1", "--set=final_seeds=2", "--set=extras=[]"]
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
    run(*SWEEP, "--learners=neighbours", "--set=options.neighbours.count=3")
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
