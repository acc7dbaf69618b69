import errno
import json
import os
import time
from pathlib import Path

import optuna
import pytest

from orchestrator.executors.worker import Worker
from orchestrator.store import lock
from orchestrator.store.files import LocalStore
from tests.helpers.commands import (
    PLUGINS,
    TINY,
    assert_tracked_once,
    epochs_run,
    finish,
    free_port,
    gated,
    records,
    results,
    stamps,
    start,
    summary,
)

OUT = Path("sweeps/digits")
BASELINES = ["sweep", "baselines", *TINY, "--epochs=3", "--set=run.checkpoint_seconds=0"]


def interrupt_after(monkeypatch, epochs):
    """Ctrl-C, once, just after the checkpoint of a trial with a gate term has been written."""
    original = Worker._checkpoint
    fired = []

    def checkpoint(self, trainer):
        original(self, trainer)
        if "gate" in trainer.learner.recipe.components and len(trainer.history) == epochs and not fired:
            fired.append(True)
            raise KeyboardInterrupt

    monkeypatch.setattr(Worker, "_checkpoint", checkpoint)


def test_an_interrupted_trial_continues_its_mlflow_run(run, tmp_path, monkeypatch):
    sweep = [*BASELINES, "--epochs=4", "--methods=adafocal+cpc+gate", *gated(tmp_path)]
    interrupt_after(monkeypatch, 2)
    run(*sweep, status=130, keep="tracking")
    assert "is interrupted" in run("status")[0] and {row["method"] for row in results(OUT)} == {"ce"}
    run(*sweep, keep="tracking")
    assert [epoch for _, epoch in epochs_run(tmp_path)] == [1, 2, 3, 4]
    assert_tracked_once(summary(OUT)["mlflow"]["tracking_uri"], trials=2, epochs=4)


def test_half_written_files_cost_only_their_own_work(run, tmp_path, monkeypatch):
    sweep = [*BASELINES, "--methods=gate", *gated(tmp_path)]
    run(*sweep, "--out=reference")
    interrupt_after(monkeypatch, 2)
    run(*sweep, status=130)
    (checkpoint,) = OUT.glob("trials/*/checkpoint.pt")
    (weights,) = OUT.glob("trials/*/model.safetensors")
    for path in (checkpoint, weights.with_name("record.json")):
        path.write_bytes(path.read_bytes()[:300])
    checkpoint.with_name(".checkpoint.pt.1234abcd.partial").write_text("cut")
    trained = stamps(OUT)[weights.parent.name]

    assert "damaged checkpoint" in run(*sweep)[1]
    assert results(OUT) == results(Path("reference")) and stamps(OUT)[weights.parent.name] == trained
    assert not list(OUT.rglob("*.partial"))


def test_failed_trials_are_recorded_retried_where_that_can_help_and_never_win(run):
    sweep = [*BASELINES, "--methods=nan,greedy,buggy,fl", f"--set=plugins={PLUGINS}"]
    out, _ = run(*sweep, status=1, keep="tracking")
    causes = {record["method"]: [failure["cause"] for failure in record["failures"]] for record in records(OUT)}
    assert causes == {"ce": [], "fl": [], "nan": ["diverged"], "greedy": ["memory"] * 3, "buggy": ["error"]}
    assert out.startswith("Warning: 3 of 5 trials failed")
    assert "3 failed" in out and "KeyError: 'oops'" in out
    assert summary(OUT)["winner"]["method"] in ("ce", "fl") and summary(OUT)["trials"]["failed"] == 3
    study = optuna.load_study(study_name="baselines", storage=f"sqlite:///{OUT}/optuna.db")
    assert sorted(trial.state.name for trial in study.trials) == ["COMPLETE"] * 2 + ["FAIL"] * 3

    run(*sweep, status=1)
    attempts = {record["method"]: len(record["failures"]) for record in records(OUT)}
    assert (attempts["nan"], attempts["buggy"]) == (1, 2)


def test_a_broken_calibrator_loses_no_training(run):
    out, _ = run(*BASELINES, "--methods=ce", "--calibrators=broken", f"--set=plugins={PLUGINS}", status=1)
    assert "calibrator broken: ValueError: cannot fit" in out
    assert {row["calibrator"] for row in results(OUT)} == {"none", "temperature"}


def test_the_sweep_stops_when_its_first_trials_all_fail_alike(run):
    sweep = ["sweep", "components", *TINY, "--components=dual,cpc,rankmixup"]
    _, err = run(*sweep, "--set=training.lr=1e30", status=1)
    assert "first 4 trials all failed in the same way" in err and "Lower training.lr" in err
    assert len(records(OUT)) == 4  # its first pack
    run(*sweep, "--components=dual")  # nothing had finished, so the mended recipe may use the folder


def test_a_full_disk_stops_the_sweep_and_fails_no_trial(run, monkeypatch):
    sweep = [*BASELINES, "--methods=fl,ls"]
    fsync = os.fsync

    def filling(descriptor):
        if sorted(record["status"] for record in records(OUT)) == ["finished", "started", "started"]:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", filling)
        assert "The disk is full" in run(*sweep, status=1)[1]
    assert sorted(record["status"] for record in records(OUT)) == ["finished", "started", "started"]
    run(*sweep)
    assert summary(OUT)["trials"]["finished"] == 3


def test_an_unreachable_mlflow_server_is_caught_up_later(run, monkeypatch):
    run("sweep", "baselines", "--methods=ce", *TINY, "--out=host", keep="tracking")
    port = free_port()
    sweep = [*BASELINES, "--methods=peacock"]
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        assert "Cannot write to MLflow" in run(*sweep, keep="tracking")[1]
    trained = stamps(OUT)

    server = start("ui", "host", f"--port={port}")
    try:
        table = f"http://127.0.0.1:{port}/#/experiments/1/runs?workflowType=machine_learning"
        assert server.stdout.readline().startswith(f"{table}&viewStateShareKey=")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        assert "MLflow" not in run(*sweep, keep="tracking model")[1]
        assert_tracked_once(f"http://127.0.0.1:{port}", trials=2, epochs=3, experiment_id="2")
    finally:
        server.terminate()
        finish(server)
    assert stamps(OUT) == trained and not (OUT / "mlflow.db").exists()


@pytest.mark.parametrize("age, refused", [(5, True), (120, False)])
def test_another_machines_lease_keeps_a_driver_out_until_it_expires(tmp_path, age, refused):
    store = LocalStore(tmp_path)
    store.write(lock.LEASE, json.dumps({"holder": "elsewhere", "renewed": time.time() - age}).encode())
    if refused:
        with pytest.raises(lock.Busy, match="on elsewhere"), lock._lease(store):
            pass
    else:
        with lock._lease(store):
            assert b"elsewhere" not in store.read(lock.LEASE)
        assert store.read(lock.LEASE) is None
