import shutil
from pathlib import Path

import pytest

from orchestrator.executors.capacity import this_machine
from tests.helpers import warm
from tests.helpers.commands import (
    TINY,
    assert_only_loopback,
    assert_tracked_once,
    epochs_run,
    gated,
    peacock,
    records,
    results,
    summary,
    traced,
)


@pytest.mark.skipif(this_machine().cpus < 2, reason="needs two CPUs")
def test_two_workers_survive_a_killed_rank_and_match_one_worker(run, tmp_path):
    gate = tmp_path / "gate"
    out = Path("sweeps/digits")
    sweep = ["sweep", "baselines", "--methods=adafocal+dual+maxent+cpc+gate", *TINY, "--epochs=4", *gated(gate)]
    sweep += [
        "--set=model.batch_norm=false",
        "--set=run.checkpoint_seconds=0",
        "--set=run.device=cpu",
    ]
    run(*sweep, "--out=alone")
    run(*sweep, "--methods=ce", keep="tracking")
    (gate / "epochs").unlink()
    (gate / "kill-3").touch()
    peacock(*sweep, "--workers=2", env=warm.variables("traced", traced(tmp_path / "trace")))

    assert [epoch for _, epoch in epochs_run(gate)] == [1, 2, 3, 3, 4]
    assert sorted(record["ran_on"][:7] for record in records(out)) == ["1 x cpu", "2 x cpu"]
    for together, alone in zip(results(out), results(Path("alone")), strict=True):
        assert (together["trial"], together["n"]) == (alone["trial"], alone["n"])
        assert float(together["nll"]) == pytest.approx(float(alone["nll"]), rel=1e-3)
    assert_tracked_once(summary(out)["mlflow"]["tracking_uri"], trials=2, epochs=4)
    if shutil.which("strace"):
        assert f"\n{epochs_run(gate)[-1][0]} " in (tmp_path / "trace").read_text()
        assert_only_loopback(tmp_path / "trace")
