import json
from collections import Counter
from pathlib import Path

import pytest

from orchestrator.executors.worker import Worker
from search_spaces.schema import Screen
from tests.helpers.commands import PLUGINS, TINY, assert_same_bytes, mlflow_runs, records, results, stamps, summary
from trainables.learners.training.trainer import Trainer

OUT = Path("sweeps/digits")
WHOLE = ["sweep", "components", *TINY, "--epochs=4", "--components=dual,cpc,acls", "--set=training.batch_size=512"]
WHOLE += ["--set=run.pack=false"]  # a pack has no checkpoints, and test_packs.py screens with those
SCREEN = [*WHOLE, "--screen", "--set=screen.leaders=1"]


@pytest.fixture
def epochs(monkeypatch):
    """How often each epoch is trained."""
    seen = Counter()
    original = Trainer.run_epoch

    def run_epoch(self):
        seen[len(self.history) + 1] += 1
        return original(self)

    monkeypatch.setattr(Trainer, "run_epoch", run_epoch)
    return seen


def of_stage(stage, folder=OUT):
    return [row for row in results(folder) if row["stage"] == stage]


def methods(stage):
    return {row["method"] for row in of_stage(stage)}


@pytest.mark.parametrize(
    "trunk, epochs, rungs", [(0.25, 20, {5: 15, 10: 7}), (0.25, 2, {1: 7}), (0.5, 8, {4: 7}), (0.99, 8, {7: 7})]
)
def test_the_rungs(trunk, epochs, rungs):
    assert Screen(trunk=trunk).rungs(epochs) == rungs


def test_a_screened_sweep_halves_its_subsets_and_quotes_only_full_runs(run, epochs):
    assert "16 to screen; then up to 4 in full" in run(*SCREEN, "--seeds=2", "--dry-run")[0]
    out, _ = run(*SCREEN, "--seeds=2", keep="tracking report")
    assert epochs == {1: 2 * 8, 2: 2 * 4, 3: 2 * 2, 4: 2 * 2}
    assert {row["split"] for row in of_stage("screen")} == {"val"}
    assert (len(methods("screen")), len(methods("sweep"))) == (6, 2) and "ce" in methods("sweep")

    told = summary(OUT)
    assert (told["winner"]["stage"], told["baseline"]["stage"]) == ("sweep", "sweep")
    assert told["trials"] == {"finished": 4, "failed": 0, "pruned": 12, "unfinished": 0, "total": 16}
    page = (OUT / "report.html").read_text()
    assert all("subsets that lag" in text for text in (out, page, run("status")[0]))
    assert "What each component does" not in page
    runs = mlflow_runs(told["mlflow"]["tracking_uri"])[2]
    assert Counter(child.data.tags["status"] for child in runs) == {"finished": 4, "pruned": 12}
    assert len(list(OUT.glob("trials/*/model.safetensors"))) == 4 and not list(OUT.rglob("*.pt"))

    epochs.clear()
    run(*SCREEN, "--seeds=2")
    assert not epochs and summary(OUT)["trials"] == told["trials"]


def test_the_leaders_are_the_trials_of_the_exhaustive_sweep(run, epochs):
    run(*SCREEN)
    before = stamps(OUT, "model.safetensors")
    epochs.clear()
    run(*WHOLE)
    assert epochs == dict.fromkeys([1, 2, 3, 4], 6) and before.items() <= stamps(OUT, "model.safetensors").items()
    assert not of_stage("screen")
    run(*WHOLE, "--out=whole")
    assert_same_bytes(Path("whole"), OUT)


def test_the_best_at_each_rung_go_on(run, monkeypatch):
    """Whichever order they end in. Here the later a subset comes, the better it scores."""
    order = iter(range(100, 0, -1))
    original = Worker._interim_scores
    monkeypatch.setattr(Worker, "_interim_scores", lambda *own: {"val": original(*own)["val"] | {"nll": next(order)}})
    run(*SCREEN)
    assert methods("sweep") == {"ce", "dual+cpc+acls"}


@pytest.mark.parametrize("after", [3, 12])
def test_an_interrupted_screen_ends_alike(run, monkeypatch, after):
    run(*SCREEN, "--out=reference")
    original = Worker.run
    jobs = iter(range(1, 100))

    def until_then(*arguments):
        original(*arguments)
        if next(jobs) == after:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Worker, "run", until_then)
        run(*SCREEN, status=130)
    if after == 3:
        status = json.loads(run("status", "--json")[0])
        assert (status["winner"], status["trials"]["total"]) == (None, 8) and "no verdict" in run("report")[0]
        checkpoint = next(OUT.rglob("checkpoint.pt"))
        checkpoint.write_bytes(checkpoint.read_bytes()[:300])
    run(*SCREEN)
    assert_same_bytes(Path("reference"), OUT)


def test_more_leaders_are_screened_for_again(run):
    run(*SCREEN)
    first = methods("sweep")
    run(*SCREEN, "--set=screen.leaders=3")
    assert first < methods("sweep") and len(methods("sweep")) >= 4
    assert {record["status"] for record in records(OUT)} == {"finished", "pruned"}


def test_a_subset_that_fails_is_no_leader(run):
    for _ in range(2):
        out, _ = run(*SCREEN, "--components=cpc,nan", f"--set=plugins={PLUGINS}", status=1)
        assert "2 failed" in out and methods("sweep") == {"ce", "cpc-only"}


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["sweep", "search", "--screen"], "belongs to the components study"),
        ([*SCREEN, "--epochs=1"], "at least 2 epochs"),
        ([*SCREEN, "--set=screen.trunk=15"], "screen.trunk: Input should be less than 1"),
    ],
)
def test_impossible_screens_are_refused(run, arguments, message):
    assert message in run(*arguments, status=2)[1] and not OUT.exists()
