"""Processes that start with their imports done.

A driver or a Ray worker spends its first 5 s on imports, which is more than a test then asks of it. So one server
imports the libraries once, and forks a process for each program. Under `variables()`, a new Python that is about to run
Peacock or a Ray worker hands that server its arguments, environment and streams (see sitecustomize.py), and then only
passes signals on and the exit status back.

A second server holds PyTorch alone, for the programs of `printed`, which check what Peacock itself imports.

These are still real processes, on a real Ray. on_ray/test_local_sweep.py starts them all cold, as a user does.
"""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

HERE = Path(__file__).parent
_FOR_SWEEPS = [
    "torch._dynamo",  # by every optimizer
    "mlflow.store.tracking.sqlalchemy_store",
    "ray.train.torch",
    "ray.tune.integration.ray_train",
    "ray.job_submission",
    "orchestrator.run.flow",
    "orchestrator.tracking.mirror",
    "orchestrator.executors.on_ray.executor",
    "orchestrator.executors.on_ray.train_internals",
    "orchestrator.executors.on_ray.tuner",
    "pytest",
]
_SERVERS = []
"""Each ends with the process WARM_OWNER, however that dies, and so do the programs that it has forked."""


def variables(name="shared", wrapper=(), imported=_FOR_SWEEPS):
    """The first call with a `name`, in any of pytest's workers, starts its server under the command `wrapper`."""
    address = Path(os.environ["WARM_FOLDER"], name)
    with FileLock(f"{address}.lock"):
        if not address.exists():
            server = [*wrapper, sys.executable, "-P", HERE / "server.py", os.environ["WARM_OWNER"], *imported]
            listener = socket.create_server(str(address), family=socket.AF_UNIX)
            with listener, address.with_suffix(".log").open("w") as log:
                streams = {"stdin": listener, "stdout": log, "stderr": log}
                _SERVERS.append(subprocess.Popen(server, **streams, cwd=address.parent, start_new_session=True))
    path = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    return {"WARM_SOCKET": str(address), "PYTHONPATH": path}


def printed(code, *arguments):
    """The standard output of `code`, in a new process that has imported PyTorch and nothing of Peacock."""
    env = os.environ | variables("pytorch", imported=["torch._dynamo"])
    with tempfile.NamedTemporaryFile("w", suffix=".warm.py") as script:
        print(code, file=script, flush=True)
        done = subprocess.run([sys.executable, "-P", script.name, *arguments], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout
