"""One whole sweep on a private Ray, started cold as a user's is, and looked at from every side."""

import json
import re
import shutil
from types import SimpleNamespace

import optuna
import psutil
import pytest
from safetensors.torch import load_file

from tests.helpers.commands import (
    all_ended,
    assert_only_loopback,
    assert_tracked_once,
    epochs_run,
    finish,
    gated,
    mlflow_runs,
    peacock,
    results,
    stamps,
    start,
    summary,
    traced,
    wait_for,
)
from tests.helpers.hasty import EVERYTHING
from trainables import evaluate

TRIALS = 8 + 2 * 2
EPOCHS = 3


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    home = tmp_path_factory.mktemp("local")
    gate = home / "gate"
    trace = home / "trace"
    command = ["sweep", "components", "--components=adafocal,cpc,gate,adats", f"--epochs={EPOCHS}", "--finalists=1"]
    command += ["--set=final_seeds=2", "--set=run.max_concurrent=1", *gated(gate), "--set=extras=[]", "--max-members=1"]
    command += ["--set=model.widths=[4]", "--set=options.adats.epochs=2", "--set=run.executor=ray"]
    env = {"MLFLOW_TRACKING_URI": "sqlite:///stores/new.db"}
    (gate / "hold-1").touch()
    driver = start(*command, cwd=home, env=env, cold=True, wrapper=traced(trace))
    try:
        wait_for(lambda: epochs_run(gate), driver)
        processes = psutil.Process(driver.pid).children(recursive=True)
        second = peacock(*command, cwd=home, env=env, status=2)[1]
        status = json.loads(peacock("status", "--json", cwd=home)[0])
    finally:
        (gate / "hold-1").unlink()
    out, err = finish(driver)
    return SimpleNamespace(**locals(), folder=home / "sweeps/digits", uri=f"sqlite:///{home}/stores/new.db")


def test_the_terminal_shows_the_plan_and_the_ranking_but_nothing_of_ray(sweep):
    first, data, splits, *rest = sweep.err.splitlines()
    assert data.startswith("Data: 8 x 8 x 1 images in 10 classes") and splits.startswith("Splits: train 89")
    assert first.startswith("components on digits (a demo, not evidence): 8 trainings on this machine")
    assert rest.pop(0).startswith("Fitting a scikit-learn model")
    assert rest.pop().startswith("choosing the winner")
    assert rest and all(re.match(r"(starting|(sweep|final) \d+/\d+) +\d+%\|", line) for line in rest)
    assert all(text in sweep.out for text in ("2 fresh seeds", "Winner:", "How good", "peacock ui sweeps/digits"))


def test_results_cover_every_subset_calibrator_and_split(sweep):
    rows = results(sweep.folder)
    assert ",".join(rows[0]).startswith("trial,stage,method,components,seed,calibrator,split,n,accuracy,nll,brier,ece")
    assert len(rows) == (8 * 4 + 4 * 6) * 7 and len({row["components"] for row in rows}) == 16
    assert {(row["stage"], row["seed"]) for row in rows} == {("sweep", "0"), ("final", "1000"), ("final", "1001")}


def test_results_follow_from_the_saved_predictions(sweep):
    labels = load_file(sweep.folder / "labels.safetensors")
    for row in results(sweep.folder)[:28]:
        trial = sweep.folder / "trials" / row["trial"]
        split = row["split"]
        logits = load_file(trial / "logits.safetensors")[split]
        if row["calibrator"] != "none":
            saved = load_file(trial / f"{row['calibrator']}.calibrator.safetensors")
            logits = saved[f"logits:{split}"] if row["calibrator"] == "adats" else logits / saved["state:temperature"]
        assert evaluate(logits, labels[split])["ece"] == pytest.approx(float(row["ece"]), abs=1e-12)


def test_the_winner_is_tied_with_the_best_finalist(sweep):
    report = summary(sweep.folder)
    best, winner = ({k: c[k] for k in ("method", "calibrator")} for c in (report["finalists"][0], report["winner"]))
    assert best == report["tied"][0] and winner in report["tied"]
    baseline = report["baseline"]
    assert (baseline["components"], baseline["calibrator"], baseline["seeds"]) == ("none", "temperature", [1000, 1001])
    assert (report["trials"]["finished"], report["trials"]["failed"]) == (TRIALS, 0)


def test_optuna_holds_each_subset_once(sweep):
    trials = optuna.load_study(study_name="components", storage=f"sqlite:///{sweep.folder}/optuna.db").trials
    assert len(trials) == len({str(trial.params) for trial in trials if trial.state.name == "COMPLETE"}) == 8


def test_mlflow_can_filter_by_component_and_has_the_curves(sweep):
    assert_tracked_once(sweep.uri, TRIALS, EPOCHS)
    query = "params.adafocal = 'true' and params.cpc = 'true' and params.gate = 'true' and params.stage = 'sweep'"
    (run,) = mlflow_runs(sweep.uri)[0].search_runs(["1"], query)
    assert {"loss/cpc", "weight/cpc", "weight/gate", "gamma/14", "val/ece", "adats/shift/ece"} <= set(run.data.metrics)


def test_a_relative_store_holds_everything_and_no_other_appears(sweep):
    client, parent, children = mlflow_runs(sweep.uri)
    assert all(client.list_artifacts(run.info.run_id) for run in [parent, *children])
    assert "report.html" in [file.path for file in client.list_artifacts(parent.info.run_id)]
    assert sorted(path.name for path in sweep.home.rglob("*.db")) == ["new.db", "optuna.db"]
    assert not list(sweep.home.rglob("mlruns"))


def test_actors_are_reused(sweep):
    assert len({process for process, _ in epochs_run(sweep.gate)[: 4 * EPOCHS]}) == 1


def test_a_second_driver_is_refused_while_status_answers(sweep):
    assert "Another sweep is running" in sweep.second
    assert sweep.status["state"] == "running" and sweep.status["trials"]["unfinished"] > 0


def test_no_process_outlives_the_sweep(sweep):
    assert len(sweep.processes) > 4 and all_ended(sweep.processes)


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_nothing_is_bound_or_sent_beyond_loopback(sweep):
    assert_only_loopback(sweep.trace)


def test_a_second_run_trains_nothing_and_adds_no_run(sweep):
    before = stamps(sweep.folder, "record.json")
    delivered = {path: path.stat().st_mtime_ns for path in [sweep.folder / "report.html", *sweep.folder.glob("best/*")]}
    assert peacock(*sweep.command, cwd=sweep.home, env=sweep.env, keep=EVERYTHING)[0] == sweep.out
    assert delivered == {path: path.stat().st_mtime_ns for path in delivered}
    assert stamps(sweep.folder, "record.json") == before
    assert_tracked_once(sweep.uri, TRIALS, EPOCHS)
