"""Ways to run `peacock` and to read what it leaves behind."""

import csv
import ipaddress
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

from orchestrator.results.predictions import SavedPredictions
from orchestrator.store.folder import SweepFolder
from tests.helpers import warm

PLUGINS = Path(__file__).with_name("plugin.py")
QUICK = ["--epochs=3", "--finalists=0", "--learners=network", "--set=options.adats.epochs=2"]
TINY = [*QUICK, "--epochs=1", "--components=dual", "--set=model.widths=[4]", "--set=data.generated_shift=false"]
"""The least that is still a sweep of the digits, at a tenth of a second for each trial."""
FINISHED = ["sweep", "baselines", "--methods=fl", *TINY]


def traced(file):
    """A prefix under which the network calls of a command, and of all that it starts, go to `file`."""
    calls = ["-e", "trace=connect,sendto,sendmsg,bind", "-e", "signal=none"]
    return ["strace", "-f", "-qq", "--seccomp-bpf", *calls, "-o", file] if shutil.which("strace") else []


def start(*arguments, cwd=None, env=None, keep="tracking", cold=False, wrapper=()):
    """`peacock` in a process of its own. A `cold` one is as a user's: it imports for itself, and skips no step."""
    program = ["-m", "orchestrator"] if cold else ["-P", Path(__file__).with_name("hasty.py"), keep]
    env = env or {}
    if not cold and "WARM_SOCKET" not in env:
        env = warm.variables() | env
    return subprocess.Popen(
        [*wrapper, sys.executable, *program, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in env.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=900)
    finally:
        process.kill()
    assert process.returncode == status, out + err
    return out, err


def peacock(*arguments, status=0, **options):
    return finish(start(*arguments, **options), status)


def wait_for(condition, process=None, seconds=600):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert process is None or process.poll() is None, "".join(process.communicate())
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


def processes_in(folder):
    """Those that were started there. A warm one is not among its starter's children."""
    found = [process for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == str(folder)]
    return [process for process in found if process.pid != os.getpid()]


def all_ended(processes):
    def ended(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(ended, processes))


def assert_only_loopback(trace):
    found = re.findall(r'inet_addr\("(.*?)"\)|inet_pton\(AF_INET6, "(?:::ffff:)?(.*?)"', trace.read_text())
    addresses = {four or six for four, six in found}
    assert addresses and all(ipaddress.ip_address(address).is_loopback for address in addresses), addresses


def assert_same_bytes(calm, disturbed):
    """The results, weights and logits of two sweeps."""
    for path in [calm / "results.csv", *calm.glob("trials/*/*.safetensors")]:
        other = disturbed / path.relative_to(calm)
        assert path.read_bytes() == other.read_bytes(), f"{other} differs"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def results(folder):
    with (folder / "results.csv").open() as file:
        return list(csv.DictReader(file))


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def records(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.glob("trials/*/record.json"))]


def scored_probabilities(folder):
    """What the sweep scored on test for the trial and calibrator in best/."""
    manifest = json.loads((folder / "best/bundle.json").read_text())
    sweep = SweepFolder(str(folder))
    record = sweep.record(manifest["origin"]["trial"])
    return SavedPredictions(sweep).logits(record, manifest["calibrator"]["name"], "test").double().softmax(1).numpy()


def stamps(folder, name="history.json"):
    """When each trial last wrote a file. Training rewrites its history."""
    return {path.parent.name: path.stat().st_mtime_ns for path in folder.glob(f"trials/*/{name}")}


def mlflow_runs(uri, experiment_id="1"):
    """The client, the parent run and the child runs."""
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    runs = client.search_runs([experiment_id])
    (parent,) = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    return client, parent, [run for run in runs if run is not parent]


def assert_tracked_once(uri, trials, epochs, experiment_id="1"):
    """One finished run for each trial, with each epoch of each curve once."""
    client, parent, children = mlflow_runs(uri, experiment_id)
    assert len(children) == len({run.data.tags["peacock.trial"] for run in children}) == trials
    for run in children:
        assert (run.info.status, run.data.tags["mlflow.parentRunId"]) == ("FINISHED", parent.info.run_id)
        curves = [name for name in run.data.metrics if name.startswith(("loss/", "weight/", "val/nll", "gamma/00"))]
        assert len(curves) >= 3
        for name in curves:
            assert sorted(m.step for m in client.get_metric_history(run.info.run_id, name)) == [*range(1, epochs + 1)]


def gated(folder, **options):
    """Flags that load the test plug-in, whose `gate` term logs to `folder` and misbehaves as `options` say."""
    folder.mkdir(exist_ok=True)
    return [f"--set=plugins={PLUGINS}", f"--set=options.gate={json.dumps({'folder': str(folder), **options})}"]


def epochs_run(folder):
    """Each epoch that a `gate` term has seen, as (process id, epoch)."""
    log = folder / "epochs"
    return [tuple(map(int, line.split())) for line in log.read_text().splitlines()] if log.exists() else []
