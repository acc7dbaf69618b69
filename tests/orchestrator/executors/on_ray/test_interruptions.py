"""The short form of scripts/kill_and_resume.py, at chosen moments. test_jobs.py sends SIGTERM."""

import signal
from pathlib import Path

import psutil

from tests.helpers.commands import (
    TINY,
    all_ended,
    assert_tracked_once,
    epochs_run,
    finish,
    gated,
    processes_in,
    records,
    results,
    start,
    summary,
    wait_for,
)

METHODS = "gate,adafocal+dual+maxent+cpc+rankmixup+gate,cpc+gate,dual+gate,acls+gate"


def test_a_sweep_survives_signals_and_a_killed_worker(run, tmp_path):
    gate = tmp_path / "gate"
    out = Path("sweeps/digits")
    sweep = ["sweep", "baselines", f"--methods={METHODS}", *TINY, "--epochs=4", *gated(gate)]
    sweep += ["--set=run.executor=ray", "--set=run.max_concurrent=1", "--set=run.checkpoint_seconds=0"]
    run(*sweep, "--out=undisturbed")
    (gate / "epochs").unlink()

    # Each stop comes at the end of an epoch, before its checkpoint, so that one epoch alone is repeated.
    def stopped_at(count, number, status):
        (gate / f"hold-{count}").touch()
        driver = start(*sweep)
        wait_for(lambda: len(epochs_run(gate)) == count, driver)
        processes = [*processes_in(tmp_path), psutil.Process(epochs_run(gate)[-1][0])]
        assert any(process.name() == "raylet" for process in processes)
        driver.send_signal(number)
        _, err = finish(driver, status)
        wait_for(lambda: all_ended(processes), seconds=20)
        return err

    stopped_at(7, signal.SIGKILL, -9)
    (gate / "kill-11").touch()
    assert "will be tried again" in stopped_at(17, signal.SIGINT, 130)
    run(*sweep, keep="tracking")

    by_trial = [[1, 2, 3, 4], [1, 2, 3, 3, 4], [1, 2, 2, 3, 4], [1, 2, 3, 3, 4], [1, 2, 3, 4]]
    assert [epoch for _, epoch in epochs_run(gate)] == [epoch for epochs in by_trial for epoch in epochs]
    assert results(out) == results(Path("undisturbed"))
    assert [failure["cause"] for record in records(out) for failure in record["failures"]] == ["crash"]
    assert_tracked_once(summary(out)["mlflow"]["tracking_uri"], trials=6, epochs=4)
