from pathlib import Path

import pytest

from orchestrator.executors.capacity import Node
from orchestrator.run import auto_executor
from orchestrator.run.prepare import prepare
from orchestrator.store.folder import SweepFolder
from search_spaces.documents import assignments
from search_spaces.request import Request
from tests.helpers.commands import TINY

SMALL = ["model.name=mlp", "data.generated_shift=false", "finalists=0", "training.epochs=10"]


def request(out, *settings):
    return Request.gather("components", None, assignments([*SMALL, *settings]), str(out), False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings, machine, executor",
    [
        ([], Node(2, 0), "process"),
        (["training.epochs=2000"], Node(2, 0), "ray"),
        (["seeds=6"], Node(2, 0), "process"),
        (["seeds=6"], Node(32, 0), "ray"),
        ([], Node(2, 1), "ray"),
        (["run.device=cpu"], Node(2, 1), "process"),
        (["run.executor=ray"], Node(2, 0), "ray"),
        (["run.executor=process", "training.epochs=2000"], Node(32, 0), "process"),
    ],
)
def test_only_work_that_repays_ray_goes_to_it(settings, machine, executor, tmp_path, monkeypatch, capsys):
    _, views, plan = prepare(request(tmp_path, *settings))
    monkeypatch.setattr(auto_executor, "this_machine", lambda: machine)
    assert auto_executor.place(plan, views, {}).executor == executor
    assert ("without Ray" in capsys.readouterr().err) == (executor == "process")


def test_a_cluster_and_several_workers_always_get_ray(tmp_path, monkeypatch):
    _, views, plan = prepare(request(tmp_path))
    assert auto_executor.place(plan.changed({"run": {"workers": 2}}, for_good=False), views, {}).executor != "process"
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:9")
    assert auto_executor.place(plan, views, {}).executor != "process"


def test_a_finished_sweep_needs_no_ray_and_its_folder_keeps_auto(run, monkeypatch):
    monkeypatch.setattr(auto_executor, "_RAY_SECONDS", 0)
    sweep = ["sweep", "baselines", "--methods=ce", *TINY]
    assert "Trials run with Ray" in run(*sweep)[1]
    assert "Trials run" not in run(*sweep)[1]
    assert SweepFolder(str(Path("sweeps/digits"))).config()["run"]["executor"] == "auto"
