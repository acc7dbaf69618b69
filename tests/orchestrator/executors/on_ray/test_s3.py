import json
import shutil
import signal
import time
from pathlib import Path

import pytest

from orchestrator.store.folder import open_store
from peacock import load_sweep
from tests.helpers.commands import (
    TINY,
    assert_tracked_once,
    epochs_run,
    finish,
    gated,
    results,
    start,
    summary,
    wait_for,
)
from tests.helpers.s3 import s3_server


@pytest.fixture
def server(monkeypatch):
    with s3_server() as gate:
        monkeypatch.setenv("AWS_ENDPOINT_URL", gate.url)
        yield gate


@pytest.fixture
def bucket(server):
    return "s3://bucket"


def test_a_store_outlasts_503s(server, bucket):
    store = open_store(f"{bucket}/outage")
    for action in (lambda: store.write("a", b"kept"), lambda: store.sizes()):
        server.down_until = time.monotonic() + 1.5
        action()
    assert server.refused > 6 and store.read("a") == b"kept"


def test_a_sweep_on_s3_resumes_on_a_new_head_with_rights_to_its_prefix_alone(
    server, bucket, run, tmp_path, monkeypatch
):
    server.prefix = "team/"
    gate = tmp_path / "gate"
    url = f"{bucket}/team/sweep"
    head = {"PEACOCK_CACHE": tmp_path / "head"}
    sweep = [
        "sweep",
        "baselines",
        "--methods=cpc+gate",
        *TINY,
        "--epochs=3",
        *gated(gate),
        "--set=run={executor: ray, checkpoint_seconds: 0}",
    ]
    run(*sweep, "--out=undisturbed")
    (gate / "epochs").unlink()
    (gate / "hold-3").touch()
    driver = start(*sweep, f"--out={url}", env=head)
    wait_for(lambda: len(epochs_run(gate)) == 3, driver)
    assert "Another sweep is running" in run(*sweep, f"--out={url}", status=2)[1]
    driver.send_signal(signal.SIGKILL)
    finish(driver, -9)

    shutil.rmtree(tmp_path / "head")  # the databases go with it
    with monkeypatch.context() as patch:
        patch.setenv("PEACOCK_CACHE", str(tmp_path / "head"))
        run(*sweep, f"--out={url}", keep="tracking")
    assert load_sweep(url).bundle.classes == list("0123456789")
    assert [epoch for _, epoch in epochs_run(gate)] == [1, 2, 3, 3]
    assert json.loads(run("status", url, "--json")[0])["state"] == "finished"
    run("fetch", url)
    assert results(Path("sweeps/sweep")) == results(Path("undisturbed"))
    assert_tracked_once(summary(Path("sweeps/sweep"))["mlflow"]["tracking_uri"], trials=2, epochs=3)


def test_a_missing_bucket_is_named(bucket, run):
    assert "no bucket 'other'" in run("sweep", "components", "--out=s3://other/sweep", status=2)[1]
