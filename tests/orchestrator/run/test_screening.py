import json
from functools import partial
from pathlib import Path

import pytest
import torch

from orchestrator.executors.worker import Trial
from orchestrator.run.training.screening import ScreenQueue
from tests.helpers.commands import PLUGINS, QUICK, mlflow_runs, records, results, stamps, summary
from trainables.learners.training.trainer import Trainer

OUT = Path("sweeps/digits")
WHOLE = ["sweep", "components", *QUICK, "--epochs=4", "--components=adafocal,cpc,rankmixup,adats", "--objective=nll"]
SCREEN = [*WHOLE, "--screen", "--set=screen.leaders=2", "--set=screen.trunk=0.5"]


@pytest.fixture
def epochs(monkeypatch):
    """Each epoch that is trained, as (seed, branch, epoch)."""
    seen = []
    original = Trainer.run_epoch

    def run_epoch(self):
        seen.append((self.spec.seed, self.spec.branch, len(self.history) + 1))
        return original(self)

    monkeypatch.setattr(Trainer, "run_epoch", run_epoch)
    return seen


def of_stage(stage, folder=OUT):
    return [row for row in results(folder) if row["stage"] == stage]


def test_a_screened_sweep_trains_each_trunk_once_and_quotes_only_full_runs(run, epochs):
    assert "16 to screen; then up to 6 in full" in run(*SCREEN, "--seeds=2", "--dry-run")[0]
    out, _ = run(*SCREEN, "--seeds=2", deliver=True)
    for seed in (0, 1):
        assert [epoch for s, branch, epoch in epochs if (s, branch) == (seed, 2)] == [1, 2, *[3, 4] * 8]
    screened = of_stage("screen")
    full = of_stage("sweep")
    assert {row["split"] for row in screened} == {"val", "val_shift"}
    assert len({row["components"] for row in screened}) == 16

    totals = {}
    for row in (row for row in screened if row["method"] != "ce"):
        totals[row["method"], row["calibrator"]] = totals.get((row["method"], row["calibrator"]), 0) + float(row["nll"])
    leaders = list(dict.fromkeys(method for method, _ in sorted(totals, key=totals.get)))[:2]
    assert {row["method"] for row in full} == {"ce", *leaders}

    told = summary(OUT)
    assert (told["winner"]["stage"], told["baseline"]["stage"], told["trials"]["finished"]) == ("sweep", "sweep", 22)
    page = (OUT / "report.html").read_text()
    assert all("share the first 2 of 4 epochs" in text for text in (out, page, run("status")[0]))
    assert "What each component does" not in page and "Sweep: 12 candidates" in out
    names = [child.info.run_name for child in mlflow_runs(told["mlflow"]["tracking_uri"])[2]]
    assert sum(name.endswith("screened)") for name in names) == 16
    assert len(list(OUT.glob("trials/*/model.safetensors"))) == 6 and not list(OUT.rglob("*.pt"))


def test_the_leaders_are_the_trials_of_the_exhaustive_sweep(run, epochs):
    run(*SCREEN)
    screened = of_stage("screen")
    before = stamps(OUT)
    epochs.clear()
    run(*WHOLE)
    assert len(epochs) == (8 - 3) * 4 and before.items() <= stamps(OUT).items()
    assert of_stage("screen") == screened
    baseline = [
        {(row["calibrator"], row["nll"]) for row in rows if (row["method"], row["split"]) == ("ce", "val")}
        for rows in (screened, of_stage("sweep"))
    ]
    assert baseline[0] == baseline[1] != set()  # cross-entropy goes on from its own trunk


def test_an_interrupted_screen_ends_alike_even_if_its_trunk_was_damaged(run, monkeypatch):
    run(*SCREEN, "--out=reference")
    original = Trial.run

    def until_the_third(self):
        if len(records(OUT)) == 3:
            raise KeyboardInterrupt
        original(self)

    with monkeypatch.context() as patch:
        patch.setattr(Trial, "run", until_the_third)
        run(*SCREEN, status=130)
    status = json.loads(run("status", "--json")[0])
    assert (status["winner"], status["trials"]["finished"], status["trials"]["total"]) == (None, 2, 11)
    assert "no verdict" in run("report")[0]
    (trunk,) = OUT.glob(".trunks/*")
    trunk.write_bytes(trunk.read_bytes()[:300])
    assert "damaged checkpoint" in run(*SCREEN)[1]
    assert results(OUT) == results(Path("reference"))


def test_trials_wait_for_their_seeds_trunk_and_no_longer(run, monkeypatch):
    taken = []
    publish = ScreenQueue.publish

    def two_hands(queue):
        publish(queue)
        first = queue.take()
        second = queue.take()
        assert [job.record.spec.seed for job in (first, second)] == [0, 1] and queue.take() is None

        def report(key, epoch):
            queue.advanced(key, epoch)
            if job := queue.take():
                taken.append((epoch, job.record.spec.seed))

        context = queue.work.launch.context(queue.work.folder.identity().id)
        Trial(second, context, torch.device("cpu"), partial(report, second.record.key)).run()
        raise KeyboardInterrupt

    monkeypatch.setattr(ScreenQueue, "publish", two_hands)
    run(*SCREEN, "--seeds=2", status=130)
    assert taken[0] == (2, 1)


def test_screening_is_lenient_about_accuracy_but_the_verdict_is_not(run):
    strict = [*SCREEN, "--objective=ece", "--set=accuracy_margin=0", "--set=screen.leaders=7"]
    run(*strict, "--set=screen.slack=0")
    few = {row["method"] for row in of_stage("sweep")}
    run(*strict, "--set=screen.slack=1")
    assert len(few) < len({row["method"] for row in of_stage("sweep")}) == 8
    winner, baseline = (summary(OUT)[name]["metrics"]["val"]["accuracy"] for name in ("winner", "baseline"))
    assert winner >= baseline


def test_a_subset_that_fails_after_the_branch_is_no_leader(run):
    out, _ = run(*SCREEN, "--components=cpc,nan", f"--set=plugins={PLUGINS}", status=1)
    assert "2 failed" in out and {row["method"] for row in of_stage("sweep")} == {"ce", "cpc-only"}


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
