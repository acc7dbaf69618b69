"""Commands that only read a sweep, perhaps far from where it ran."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.cli import ui
from orchestrator.cli.fetch import pack
from orchestrator.executors.cluster import Cluster
from orchestrator.store.folder import SweepFolder
from tests.helpers import ROOT
from tests.helpers.commands import FINISHED, TINY, mlflow_runs, records, summary

OUT = Path("sweeps/digits")
PLUGIN = ROOT / "examples/logit_penalty.py"
BRIEF = [*TINY, "--set=final_calibrators=[]", "--set=extras=[]"]


def test_an_ensemble_of_a_plugins_trials_is_read_without_the_plugin(run):
    plugin = [f"--set=plugins={PLUGIN}", "--components=logit-penalty"]
    run("sweep", "components", *BRIEF, *plugin, "--finalists=1", "--set=final_seeds=2", keep="")
    assert "logit-penalty+ensemble" in {record["method"] for record in records(OUT)}
    code = f"""
import sys, peacock
from orchestrator import cli
assert cli.main(["status", "{OUT}", "--json"]) == 0 and "torch" not in sys.modules
assert "logit-penalty+ensemble" in repr(peacock.load_sweep("{OUT}"))
import matplotlib.figure
matplotlib.figure.Figure.savefig = lambda *_, **__: None  # rendering is slow
assert cli.main(["report", "{OUT}", "--out=together"]) == 0
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[0])["winner"] == summary(OUT)["winner"]


def test_a_report_on_a_fetched_sweep_renews_its_tables(run, finished_sweep):
    run("report", OUT)
    run("fetch", OUT, "--out=home")
    table = next(Path("home/tables").glob("*.csv"))
    table.write_text("out of date")
    assert "not Peacock's" not in run("report", "home")[1]
    assert table.read_text() == (OUT / "tables" / table.name).read_text()


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_the_ui_leaves_the_runs_end_times(run, monkeypatch, is_interrupted):
    def ends():
        _, parent, children = mlflow_runs(summary(OUT)["mlflow"]["tracking_uri"])
        return {each.info.run_id: (each.info.status, each.info.end_time) for each in (parent, *children)}

    monkeypatch.setattr(ui, "_serve", lambda *_: None)
    run(*FINISHED, keep="tracking")
    if is_interrupted:
        for path, changes in [
            (OUT / "plan.json", {"complete": False}),
            *((record, {"status": "started"}) for record in OUT.glob("trials/*/record.json")),
        ]:
            path.write_text(json.dumps(json.loads(path.read_text()) | changes))
        run("ui", OUT)
    before = ends()
    run("ui", OUT)
    assert ends() == before
    assert {status for status, _ in before.values()} == {"KILLED" if is_interrupted else "FINISHED"}


@pytest.mark.parametrize("head, status", [("cat sent", 0), ("head -c 3000 sent", 1), ("cat sent; exit 255", 1)])
def test_a_sweep_comes_from_a_cluster_whole_or_not_at_all(run, finished_sweep, monkeypatch, head, status):
    with Path("sent").open("wb") as stream:
        pack(SweepFolder(str(OUT)), stream)
    monkeypatch.setattr(Cluster, "_ssh", lambda *_: ["sh", "-c", head])
    message = run("fetch", "digits", "--out=home", f"--cluster={ROOT / 'cluster-onprem.yaml'}", status=status)[1]
    if status:
        assert "did not send the whole sweep" in message and [path.name for path in Path("home").iterdir()] == [".lock"]
    else:
        assert records(Path("home")) == records(OUT)
