"""A Ray cluster of several nodes on loopback, in a process of its own that obeys lines on standard input."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil

from tests.helpers import ROOT, warm


@contextmanager
def private_home():
    """The variables under which a Ray stays on loopback, and probes no cloud's metadata."""
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        yield {
            **warm.variables(),
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
        }


@contextmanager
def cluster(*nodes):
    with private_home() as env:
        owner = psutil.Popen(
            [sys.executable, "-m", __name__, json.dumps(nodes)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=ROOT,
            env={**os.environ, **env},
        )

        def ask(line):
            print(line, file=owner.stdin, flush=True)
            return json.loads(next(answer for answer in owner.stdout if answer.startswith("> "))[2:])

        started = []
        try:
            address = ask("address")
            started = owner.children(recursive=True)
            yield SimpleNamespace(env={**env, "RAY_ADDRESS": address}, ask=ask)
        finally:
            for process in [*started, *owner.children(recursive=True), owner]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            owner.communicate()


def serve(specs):
    import ray
    from ray._private.ray_constants import AUTOSCALER_RESOURCE_REQUEST_CHANNEL, DEBUG_AUTOSCALING_ERROR
    from ray.cluster_utils import Cluster
    from ray.experimental.internal_kv import _internal_kv_get, _internal_kv_put

    machines = Cluster()
    quick_to_notice = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 500}
    specs[0] |= {"include_dashboard": "dashboard_port" in specs[0], "_system_config": quick_to_notice}
    specs[0] |= {"include_log_monitor": False, "no_monitor": True}
    nodes = [machines.add_node(object_store_memory=100 * 2**20, **spec) for spec in specs]
    ray.init(machines.address, log_to_driver=False)

    def kill_node(number):
        machines.remove_node(nodes[int(number)], allow_graceful=False)

    def add_node(cpus):
        nodes.append(machines.add_node(object_store_memory=100 * 2**20, num_cpus=int(cpus)))

    def autoscaler_fails(*words):
        _internal_kv_put(DEBUG_AUTOSCALING_ERROR, " ".join(words), overwrite=True)

    def requested():
        return len(json.loads(_internal_kv_get(AUTOSCALER_RESOURCE_REQUEST_CHANNEL)))

    commands = {"address": lambda: machines.address, "free": ray.available_resources}
    commands |= {command.__name__: command for command in (kill_node, add_node, autoscaler_fails, requested)}
    for line in sys.stdin:
        name, *arguments = line.split()
        # One write, on a line of its own: a thread of Ray's also prints here, such as when a node dies.
        os.write(1, f"\n> {json.dumps(commands[name](*arguments))}\n".encode())


if __name__ == "__main__":
    serve(json.loads(sys.argv[1]))
