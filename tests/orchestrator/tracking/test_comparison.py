"""The winner and the baseline in MLflow: the marks, the headline, the model and the view that `peacock ui` opens."""

import json
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient
from mlflow.utils.validation import _validate_metric_name

from orchestrator.cli import ui
from orchestrator.tracking.comparison import _legal
from orchestrator.tracking.mlflow_internals import SAVED_VIEW, saved_view
from tests.helpers.commands import FINISHED, TINY, mlflow_runs, summary
from tests.orchestrator.results.winners import record_winner
from trainables import load_bundle

OUT = Path("sweeps/digits")


def marked(client, mark):
    return client.search_runs(["1"], f"tags.{mark} = 'true'")


def opened(run, monkeypatch, folder):
    """The link that `peacock ui` prints."""
    links = []
    monkeypatch.setattr(ui, "_serve", lambda *arguments: links.append(arguments[-1]))
    assert not run("ui", folder, keep="tracking model")[1]
    return links[0]


def test_a_blend_leads_with_each_site_and_predicts_from_the_models_tab(run, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])  # loading a model adds its code
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(700, 6)), columns=list("uvwxyz"))
    odds = 3 * ((table.u > 0.3) ^ (table.v > -0.2)) - 1.5 + table[list("wxyz")].sum(axis=1)
    table["label"] = (random.logistic(size=700) < odds).astype(int)
    for name, rows in (("d", table[:500]), ("St Mary's", table[500:600]), ("north", table[600:])):
        rows.to_csv(f"{name}.csv", index=False)
    flags = ["--data=d.csv", "--shift=St Mary's.csv", "--shift=north.csv", "--learners=network,linear,forest"]
    sweep = ["sweep", "components", *TINY, "--seeds=1", *flags, "--set=tune.weight_decays=[]", "--out=s"]
    run(*sweep)
    record_winner("s", lambda candidates: next(candidate for candidate in candidates if candidate.members))
    run(*sweep, keep="tracking model")
    told = summary(Path("s"))
    client, parent, _ = mlflow_runs(uri := told["mlflow"]["tracking_uri"])

    splits = {"test": "test", "shift": "shift", "shift/north": "shift/north", "shift/St Mary_s": "shift/St Mary's"}
    own, plain = (
        {f"{name}/{metric}": scores[splits[name]][metric] for name in splits for metric in ("accuracy", "nll", "ece")}
        for scores in (told["shipped"], told["baseline"]["metrics"])
    )
    assert parent.data.metrics == own | {f"baseline/{name}": value for name, value in plain.items()}
    key = opened(run, monkeypatch, "s").partition("viewStateShareKey=")[2]
    view = json.loads(json.loads(client.get_experiment("1").tags[SAVED_VIEW + key])["state"])
    assert set(view["selectedColumns"]) == {"tags.`calibrator`", *(f"metrics.`{name}`" for name in own)}
    sweep_run, winner, baseline, *_ = client.search_runs(["1"], view["searchFilter"], order_by=[view["orderByKey"]])
    assert sweep_run.info.run_id == parent.info.run_id
    assert (winner.info.run_name, baseline.info.run_name) == ("Winner: blend", "Baseline: ce (seed 0)")
    assert own.items() <= winner.data.metrics.items() and plain.items() <= baseline.data.metrics.items()

    (model,) = client.search_logged_models(["1"])
    assert {metric.key: metric.value for metric in model.metrics} == own and model.params["method"] == "blend"
    assert model.artifact_location == told["mlflow"]["model_uri"] and model.status == "READY"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    loaded = mlflow.pyfunc.load_model(model.model_uri)
    assert loaded.metadata.signature.inputs.input_names() == list("uvwxyz")
    new = table.drop(columns="label")[:20]
    np.testing.assert_allclose(loaded.predict(new), load_bundle("s/best").predict(new), atol=1e-6)


def test_one_winner_is_marked_and_no_model_is_logged_twice(run, monkeypatch):
    def launch(method, calibrator, models):
        record_winner(OUT, lambda candidates: next(c for c in candidates if c.name == (method, calibrator)))
        run(*FINISHED, keep="tracking model")
        check(models)

    def check(models):
        told = summary(OUT)
        client, parent, children = mlflow_runs(told["mlflow"]["tracking_uri"])
        (winner,), (baseline,) = marked(client, "winner"), marked(client, "baseline")
        assert [winner.data.tags["peacock.trial"]] == told["winner"]["trials"]
        assert [baseline.data.tags["peacock.trial"]] == told["baseline"]["trials"]
        assert [own.info.run_id for own in children if "Winner" in own.info.run_name] == [winner.info.run_id]
        assert winner.data.tags["calibrator"] == told["winner"]["calibrator"]
        logged = client.search_logged_models(["1"])
        (model,) = [own for own in logged if own.tags["winner"] == "true"]
        assert len(logged) == len(parent.outputs.model_outputs) == models
        assert model.artifact_location == told["mlflow"]["model_uri"]
        for own in (parent, winner):
            assert own.data.metrics["test/nll"] == told["shipped"]["test"]["nll"]
        return client, parent, winner

    run(*FINISHED)
    launch("fl", "temperature", models=1)
    launch("fl", "temperature", models=1)
    opened(run, monkeypatch, OUT)
    client, parent, first = check(models=1)
    assert len(client.get_metric_history(parent.info.run_id, "test/nll")) == 1
    client.update_run(first.info.run_id, name="my favourite")
    client.set_tag(parent.info.run_id, "mlflow.note.content", "my notes")

    launch("ce", "none", models=2)
    launch("fl", "temperature", models=2)
    assert client.get_run(first.info.run_id).info.run_name == "Winner: my favourite"
    run("sweep", "baselines", "--methods=brier", *TINY, keep="tracking model")
    assert check(models=3)[1].data.tags["mlflow.note.content"] == "my notes"
    dropped = client.get_run(first.info.run_id)
    assert (dropped.info.run_name, dropped.data.tags["peacock.place"]) == ("my favourite", "")


def test_a_model_whose_upload_was_cut_short_is_completed_and_moves_with_its_folder(run, finished_sweep, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(MlflowClient, "log_model_artifacts", None)
        assert "not every file" in run(*FINISHED, keep="tracking model")[1]
    moved = OUT.rename("moved").absolute()
    opened(run, monkeypatch, moved)
    (model,) = MlflowClient(f"sqlite:///{moved}/mlflow.db").search_logged_models(["1"])
    assert model.status == "READY" and [metric.key for metric in model.metrics].count("test/nll") == 1
    assert (moved / "mlflow-artifacts/models" / model.model_id / "artifacts/MLmodel").exists()


def test_a_sweep_without_a_winner_opens_on_all_its_runs(run, finished_sweep, monkeypatch):
    plan = OUT / "plan.json"
    plan.write_text(json.dumps(json.loads(plan.read_text()) | {"complete": False}))
    assert opened(run, monkeypatch, OUT).endswith("/#/experiments/1/runs?workflowType=machine_learning")


def test_any_name_of_a_site_makes_a_metric_of_its_own():
    names = ["a/b", "a_b", "A_B", "..", ".", "", "Zürich (Nord)", "50%`", "x" * 300, "x" * 301, "new\nline"]
    legal = _legal(names)
    for name in legal.values():
        _validate_metric_name(f"baseline/shift/{name}/accuracy")
    assert len({name.casefold() for name in legal.values()}) == len(names) and max(map(len, legal.values())) < 100


@pytest.mark.slow
def test_mlflows_ui_still_knows_the_words_of_a_saved_view():
    scripts = Path(mlflow.__file__).parent.glob("server/js/build/static/js/*.js")
    code = b"".join(script.read_bytes() for script in scripts)
    view = json.loads(saved_view("name", 0, "", "", [], []))
    words = [SAVED_VIEW, "viewStateShareKey", *view, *json.loads(view["state"])]
    assert [word for word in words if word.encode() not in code] == []
