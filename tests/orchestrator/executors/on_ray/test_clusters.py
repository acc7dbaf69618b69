from pathlib import Path

import psutil
import pytest
import torch
from safetensors.torch import load_file

from tests.helpers import miniatures as mini
from tests.helpers.cluster import cluster
from tests.helpers.commands import (
    PLUGINS,
    QUICK,
    TINY,
    all_ended,
    assert_same_bytes,
    assert_tracked_once,
    epochs_run,
    finish,
    gated,
    peacock,
    records,
    results,
    stamps,
    start,
    summary,
    wait_for,
)

OUT = Path("sweeps/digits")
BRIEF = [*TINY, "--epochs=3"]
NO_BATCH_NORM = ["--set=model.batch_norm=false", "--set=run.checkpoint_seconds=0"]
MEASURED = ["--set=run.trials_per_gpu=4", "--set=training.micro_batch=128"]
"""With both set, no worker is started to measure them."""


def test_a_sweep_waits_for_workers_uses_those_that_join_and_outlives_one(run, tmp_path):
    """The cluster starts as KubeRay's does, with a head alone."""
    gate = tmp_path / "gate"
    sweep = ["sweep", "baselines", "--methods=cpc+gate,acls+gate", *BRIEF, *NO_BATCH_NORM, *gated(gate)]
    run(*sweep, "--out=undisturbed")
    (gate / "epochs").unlink()
    (gate / "hold-2").touch()
    impatient = "import orchestrator.executors.on_ray.membership as m\nm._FIRST_NEWS_SECONDS = 1\n"
    Path("impatient.py").write_text(impatient)
    with cluster({"num_cpus": 0}) as ray:
        ray.ask("autoscaler_fails You have no quota of GPUs")
        plugins = f"--set=plugins=[{PLUGINS}, impatient.py]"
        driver = start(*sweep, plugins, env={**ray.env, "KUBERNETES_SERVICE_HOST": "127.0.0.1"})
        assert any("no quota of GPUs" in line for line in driver.stderr)
        assert ray.ask("requested") == 1
        ray.ask("add_node 1")
        wait_for(lambda: len(epochs_run(gate)) == 2, driver)
        assert ray.ask("requested") == 2
        ray.ask("add_node 1")
        wait_for(lambda: len(epochs_run(gate)) == 5, driver)  # the other trial, on the new node
        ray.ask("kill_node 1")
        assert "will be tried again" in finish(driver)[1]
    assert [epoch for _, epoch in epochs_run(gate)] == [1, 2, 1, 2, 3, 2, 3]
    assert results(OUT) == results(Path("undisturbed"))


@pytest.fixture(scope="module")
def two_gpus():
    """Declared, not real: Ray schedules on them, and the trials fall back to the CPU."""
    with cluster({"num_cpus": 3, "num_gpus": 2}) as ray:
        yield ray


def test_trials_share_declared_gpus_in_fractions(two_gpus, tmp_path):
    (tmp_path / "hold-1").touch()
    sweep = ["sweep", "baselines", "--methods=gate", *BRIEF, *gated(tmp_path), *MEASURED]
    driver = start(*sweep, env=two_gpus.env, cwd=tmp_path)
    try:
        wait_for(lambda: epochs_run(tmp_path), driver)
        assert two_gpus.ask("free")["GPU"] in (1.5, 1.75)
    finally:
        (tmp_path / "hold-1").unlink()
    assert "3 at a time, each on 1 CPU and 0.25 GPU" in finish(driver)[1]


def test_check_tries_every_node_and_leaves_nothing(two_gpus, tmp_path):
    out, err = peacock("check", "--set=run.device=cpu", env=two_gpus.env, cwd=tmp_path)
    assert err.startswith("Checking digits on the Ray cluster")
    assert all(text in out for text in ("2 workers agree", "the same as the driver's", "logs a metric", "Everything"))
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_worker_that_must_have_a_gpu_does_not_train_on_its_cpu(two_gpus, tmp_path):
    sweep = ["sweep", "baselines", *BRIEF, "--set=run.device=cuda"]
    assert "PyTorch cannot use a GPU on" in peacock(*sweep, env=two_gpus.env, cwd=tmp_path, status=2)[1]
    assert not records(tmp_path / OUT)


def test_an_actor_with_a_broken_gpu_is_replaced(two_gpus, tmp_path):
    sweep = ["sweep", "baselines", "--methods=sticky", *BRIEF, f"--set=plugins={PLUGINS}", *MEASURED]
    sweep += [f"--set=options.sticky.folder={tmp_path}", "--set=run.max_concurrent=1"]
    assert "will be tried again" in peacock(*sweep, env=two_gpus.env, cwd=tmp_path, keep="")[1]
    assert sorted(len(record["failures"]) for record in records(tmp_path / OUT)) == [0, 1]


HALTING = """
import os, time
from orchestrator.executors.worker import Worker

def halting(*arguments, complete=Worker.complete):
    complete(*arguments)
    open(os.path.join({folder!r}, f"halted-{{os.getpid()}}"), "w").close()
    time.sleep(600)

Worker.complete = halting
"""
"""A plug-in that adds no method. It stops each actor once that has saved one trial of its pack."""


def test_packs_on_two_actors_are_killed_half_saved_and_end_with_the_same_bytes(two_gpus, run, tmp_path):
    sweep = ["sweep", "components", *BRIEF, "--components=dual,cpc,rankmixup,adats", "--seeds=1"]
    sweep += ["--set=run={device: cpu, max_concurrent: 2}"]
    run(*sweep, "--out=undisturbed")
    Path("halting.py").write_text(HALTING.format(folder=str(tmp_path)))
    driver = start(*sweep, "--set=plugins=halting.py", env=two_gpus.env)
    wait_for(lambda: len(list(tmp_path.glob("halted-*"))) == 2, driver)
    actors = [psutil.Process(int(path.name.removeprefix("halted-"))) for path in tmp_path.glob("halted-*")]
    driver.kill()
    finish(driver, -9)
    wait_for(lambda: all_ended(actors), seconds=60)
    saved = stamps(OUT)
    assert len(saved) == 2 and [len(record["pack"]) for record in records(OUT)] == [4] * 8

    peacock(*sweep, env=two_gpus.env)
    assert saved.items() < stamps(OUT).items()
    assert_same_bytes(Path("undisturbed"), OUT)
    assert_tracked_once(summary(OUT)["mlflow"]["tracking_uri"], trials=8, epochs=3)


def test_a_request_that_can_never_fit_fails_at_once(two_gpus, tmp_path):
    _, err = peacock("sweep", "components", "--workers=3", env=two_gpus.env, cwd=tmp_path, status=2)
    assert "at most 3 CPU(s) and 2 GPU(s) on 1 node(s) are available, which fit 2" in err


def test_a_stopped_ray_train_trial_gives_its_workers_back(two_gpus, run):
    """Each trial takes both GPUs, so the second can start only if the first, which is pruned, freed them."""
    search = ["sweep", "search", *BRIEF, "--epochs=30", "--components=sabotage", f"--set=plugins={PLUGINS}", "--prune"]
    search += ["--set=search.grace_epochs=1", "--set=search.ranges.sabotage.scale={choices: [0.999, 1]}"]
    run(*search, "--minutes=1e-9")  # the baseline, to be judged against
    peacock(*search, "--trials=3", "--workers=2", env=two_gpus.env)
    assert sorted(record["status"] for record in records(OUT)) == ["finished", "pruned", "pruned"]
    assert all(
        path.read_text().count('"epoch"') < 30
        for path in OUT.glob("trials/*/history.json")
        if "sabotage" in path.read_text()
    )
    wait_for(lambda: (two_gpus.ask("free").get("GPU"), two_gpus.ask("free").get("CPU")) == (2, 3), seconds=30)


def test_a_cluster_encodes_as_one_process_does(two_gpus, run):
    mini.dinov2(Path("model"))
    mini.tinted("d.npz")
    sweep = ["sweep", "baselines", "--methods=ce", *QUICK, "--data=d.npz", "--set=tune={weight_decays: []}"]
    sweep += ["--set=backbone={name: model, precision: float32}"]
    run(*sweep, "--out=alone")
    sweep += ["--set=run.max_concurrent=2"]
    peacock(*sweep, "--out=spread", env={**two_gpus.env, "PEACOCK_CACHE": Path("empty").absolute()})
    alone, spread = (load_file(next(Path(name).glob("features-*"))) for name in ("alone", "spread"))
    torch.testing.assert_close(spread, alone)
