"""A private Ray on this machine: on loopback, behind a token, and silent toward the outside.

A supervising process owns it, and ends every Ray process when its own standard input closes. The driver holds the other
end of that pipe, so this happens however the driver dies, SIGKILL included.
"""

import ctypes
import json
import os
import shutil
import signal
import site
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import psutil

from orchestrator.errors import SweepStopped

_OBJECT_STORE_BYTES = 200 * 2**20  # only small messages pass through it
_MAX_SOCKET_PREFIX = 24
_PR_SET_CHILD_SUBREAPER = 36


class LocalRay:
    """Starts at once and in the background; ``address`` waits for it."""

    def __init__(self, cpus: float, gpus: float, dashboard: bool, log: Path) -> None:
        # Ray's sockets live in this folder, and their paths are limited to about 100 bytes.
        short = len(tempfile.gettempdir()) <= _MAX_SOCKET_PREFIX
        home = Path(tempfile.mkdtemp(prefix="peacock-", dir=None if short else "/tmp"))
        # Without this file in its home, Ray asks three clouds' metadata services where it is running. It has no
        # setting to stop that, so a test traces a sweep's network calls.
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        options = {
            "num_cpus": int(cpus),
            "num_gpus": int(gpus),
            "include_dashboard": dashboard,
            "object_store_memory": _OBJECT_STORE_BYTES,
            "_temp_dir": str(home),
        }
        self._log = log
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, json.dumps(options)],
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


def _supervise(options: dict[str, Any]) -> None:
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    if sys.platform == "linux":  # orphaned workers then become our children rather than init's
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def end() -> NoReturn:
        while children := psutil.Process().children(recursive=True):
            for child in children:
                with suppress(psutil.Error):
                    child.kill()
            psutil.wait_procs(children, timeout=1)
        shutil.rmtree(options["_temp_dir"], ignore_errors=True)
        os._exit(0)

    def start() -> None:
        import ray

        try:
            ray.init("local", log_to_driver=False, **options)
            print(ray.get_runtime_context().gcs_address, file=answer)
        finally:
            answer.close()
        threading.Event().wait()  # Linux ends Ray's processes with the thread that started them

    signal.signal(signal.SIGTERM, lambda *_: end())
    threading.Thread(target=start, daemon=True).start()
    sys.stdin.read()
    end()


if __name__ == "__main__":
    _supervise(json.loads(sys.argv[1]))
