"""A private Ray on this machine: on loopback, behind a token, and silent toward the outside."""

import json
import os
import site
import subprocess
import sys
import tempfile
from pathlib import Path

from orchestrator.errors import SweepStopped
from orchestrator.executors.capacity import Node

_OBJECT_STORE_BYTES = 200 * 2**20  # only small messages pass through it
_MAX_SOCKET_PREFIX = 24


class LocalRay:
    """Starts at once and in the background; ``address`` waits for it."""

    def __init__(self, node: Node, dashboard: bool, log: Path) -> None:
        # Ray's sockets live in this folder, and their paths are limited to about 100 bytes.
        short = len(tempfile.gettempdir()) <= _MAX_SOCKET_PREFIX
        home = Path(tempfile.mkdtemp(prefix="peacock-", dir=None if short else "/tmp"))
        # Without this file in its home, Ray asks three clouds' metadata services where it is running. It has no
        # setting to stop that, so a test traces a sweep's network calls.
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        options = {
            "num_cpus": int(node.cpus),
            "num_gpus": int(node.gpus),
            "include_dashboard": dashboard,
            "object_store_memory": _OBJECT_STORE_BYTES,
            "_temp_dir": str(home),
        }
        self._log = log
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "orchestrator.executors.on_ray.supervisor", json.dumps(options)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                text=True,
                env={**os.environ, "HOME": str(home), "PYTHONUSERBASE": site.getuserbase()},
                start_new_session=True,
            )

    def address(self) -> str:
        address = self._process.stdout.readline().strip() if self._process.stdout else ""
        if not address:
            raise SweepStopped(f"Ray did not start. Its messages are in {self._log}.")
        return address

    def stop(self) -> None:
        self._process.communicate()
