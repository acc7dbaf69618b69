"""A sweep as a job on a cluster's head, with a shell on this machine in the place of SSH."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from orchestrator.executors.cluster import Cluster
from search_spaces.documents import assignments
from search_spaces.request import Request
from tests.helpers import ROOT
from tests.helpers.cluster import cluster
from tests.helpers.commands import PLUGINS, epochs_run, free_port, results, wait_for


def test_a_screened_job_is_stopped_and_then_ends_as_an_undisturbed_one(run, tmp_path, monkeypatch):
    settings = [f"plugins={PLUGINS}", f"options.gate.folder={tmp_path}", "components=cpc,gate", "finalists=0"]
    settings += ["training.epochs=4", "screen={enabled: true, leaders: 2, trunk: 0.5}"]
    settings += ["model.widths=[4]", "data.generated_shift=false"]
    sweep = ["sweep", "components", *(f"--set={setting}" for setting in settings)]
    run(*sweep, "--out=undisturbed")
    (tmp_path / "epochs").unlink()
    (tmp_path / "hold-5").touch()  # the screen has four epochs with a gate
    request = Request.gather("components", None, assignments(settings), str(tmp_path / "job"), False)
    file = ROOT / "cluster-onprem.yaml"
    port = free_port()
    head = {"num_cpus": 2, "dashboard_port": port, "dashboard_agent_listen_port": free_port()}
    with ThreadPoolExecutor() as pool, cluster(head) as ray:  # the cluster ends first, or a failure would hang
        for name, value in {**ray.env, "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{port}"}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(Cluster, "_ssh", lambda _, *arguments: [sys.executable, *arguments])
        job = pool.submit(Cluster(file).submit, request)
        wait_for(lambda: len(epochs_run(tmp_path)) >= 5 or job.done())
        assert not job.done()
        assert "Stopped peacock-components-" in run("stop", f"--cluster={file}")[0]
        assert job.result() == 130
        assert "is interrupted" in run("status", "job")[0]
    screened = [row for row in results(Path("undisturbed")) if row["stage"] == "screen"]
    assert screened and screened == [row for row in results(Path("job")) if row["stage"] == "screen"]
    (tmp_path / "hold-5").unlink()
    run(*sweep, "--out=job")
    assert results(Path("job")) == results(Path("undisturbed"))
