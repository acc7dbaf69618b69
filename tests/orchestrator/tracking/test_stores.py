from collections import namedtuple
from pathlib import Path

import psutil
import pytest
from mlflow import MlflowClient

from orchestrator.executors.cluster import Submission
from orchestrator.tracking import mlflow_store
from orchestrator.tracking.mlflow_store import MlflowStore
from search_spaces.request import Request
from tests.helpers.commands import TINY, assert_tracked_once, mlflow_runs, summary

OUT = Path("sweeps/digits")
SWEEP = ["sweep", "baselines", "--methods=cpc", *TINY, "--epochs=2"]


def test_a_failed_upload_holds_up_no_metric_and_is_made_later(run, monkeypatch):
    def refuse(*_):
        raise PermissionError("no right to the bucket")

    with monkeypatch.context() as patch:
        patch.setattr(MlflowClient, "log_text", refuse)
        assert "the metrics but not every file" in run(*SWEEP, keep="tracking")[1]
    uri = summary(OUT)["mlflow"]["tracking_uri"]
    assert_tracked_once(uri, trials=2, epochs=2)
    run(*SWEEP, keep="tracking")
    assert_tracked_once(uri, trials=2, epochs=2)
    client, _, children = mlflow_runs(uri)
    assert all(client.list_artifacts(child.info.run_id) for child in children)


def test_the_public_client_alone_writes_the_same_runs(run, tmp_path, monkeypatch):
    def contents():
        _, _, children = mlflow_runs(uri := summary(OUT)["mlflow"]["tracking_uri"])
        assert_tracked_once(uri, trials=2, epochs=2)
        return {own.info.run_name: own.data.to_dictionary() | {"tags": own.data.tags.keys()} for own in children}

    run(*SWEEP, keep="tracking")
    direct = contents()
    MlflowStore(tmp_path, str(tmp_path)).open("digits")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite+pysqlite:///{tmp_path}/mlflow.db")  # read as a server's
    monkeypatch.setattr("orchestrator.tracking.mlflow_view.write_changes", None)
    run(*SWEEP, keep="tracking")
    assert contents() == direct


def test_a_sqlite_address_keeps_its_query(run, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///team.db?timeout=30")
    run(*SWEEP, keep="tracking")
    assert [path.name for path in Path().glob("team*")] == ["team.db"]
    assert_tracked_once(f"sqlite:///{Path('team.db').absolute()}", trials=2, epochs=2)


@pytest.mark.parametrize(
    "uri, name, artifacts",
    [
        ("postgresql://127.0.0.1/runs", "peacock-x", "s3://bucket/x/mlflow-artifacts"),
        ("databricks://team", "/Shared/peacock-x", None),
    ],
)
def test_an_experiments_name_and_artifacts_suit_the_store(uri, name, artifacts, tmp_path, monkeypatch):
    class Recorder:
        def get_experiment_by_name(self, name):
            return None

        def create_experiment(self, name, location, tags):
            return name, location

    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.setattr(mlflow_store, "MlflowClient", lambda uri: Recorder())
    assert MlflowStore(tmp_path, "s3://bucket/x").open("x")[1] == (name, artifacts)


@pytest.mark.parametrize("uri, travels", [("https://mlflow.example", True), ("http://localhost:5000", False)])
def test_the_tracking_address_travels_to_a_cluster_that_can_reach_it(uri, travels, monkeypatch):
    own = {"MLFLOW_TRACKING_URI": uri, "MLFLOW_TRACKING_TOKEN": "secret"}
    for name, value in own.items():
        monkeypatch.setenv(name, value)
    sent = Submission.of(Request(study="components", overrides={})).model_dump_json()
    assert Submission.model_validate_json(sent).environment == (own if travels else {})


def test_no_database_is_put_on_a_shared_disk(run, tmp_path, monkeypatch):
    mount = namedtuple("Mount", "mountpoint fstype")
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: [mount("/", "ext4"), mount(str(tmp_path), "nfs4")])
    run(*SWEEP, keep="tracking")
    assert not list(tmp_path.rglob("*.db"))
    assert_tracked_once(summary(OUT)["mlflow"]["tracking_uri"], trials=2, epochs=2)


def test_new_databases_are_copies_that_name_no_other_folder(tmp_path, monkeypatch):
    for name in ("first", "second"):
        (home := tmp_path / name).mkdir()
        monkeypatch.chdir(home)
        client, experiment_id = MlflowStore(home, str(home)).open(name)
        assert experiment_id == "1"
        assert [str(home) in each.artifact_location for each in client.search_experiments()] == [True, True]
