"""The batch script, with stand-ins for the commands that it starts."""

import os
import subprocess
from pathlib import Path

SCRIPT = Path(__file__).parents[3] / "examples/slurm.sbatch"
COMMANDS = {
    "srun": 'printf "%s\\n" "$@" > srun.partial; mv srun.partial srun.arguments',
    "peacock": "for _ in $(seq 600); do [ -e srun.arguments ] || sleep 0.1; done",
    "getent": "echo 127.0.0.1",
    "python": "true",
    "ray": "true",
}


def test_each_nodes_worker_is_given_the_jobs_cpus(tmp_path):
    for name, body in COMMANDS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    job = {"SLURM_JOB_NUM_NODES": "2", "SLURM_CPUS_PER_TASK": "12", "SLURM_JOB_ID": "1", "SLURMD_NODENAME": "node"}
    subprocess.run(["bash", SCRIPT, "check"], cwd=tmp_path, env={"PATH": f"{tmp_path}:{os.environ['PATH']}", **job})
    arguments = (tmp_path / "srun.arguments").read_text().split()
    assert "--cpus-per-task=12" in arguments[: arguments.index("ray")] and "--num-cpus=12" in arguments
