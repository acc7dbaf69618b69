"""Runs a sweep's driver in a process of its own.

Ray and MLflow need variables set before their import, replace signal handlers, and write to the standard streams from
C++. Out here none of that touches the caller, which may be a notebook or may run a Ray of its own.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator import environment
from orchestrator.errors import SweepStopped, as_stop
from search_spaces.request import Request
from trainables.errors import InputError


def run_elsewhere(request: Request, variables: Mapping[str, str]) -> str:
    """The sweep's address, or a dry run's estimate. It raises what the driver raised."""
    with tempfile.TemporaryDirectory(prefix="peacock-") as scratch:
        exchange = Path(scratch, "exchange")
        exchange.with_suffix(".request").write_bytes(pickle.dumps(request))
        with subprocess.Popen(
            [sys.executable, "-m", __name__, exchange],
            stdin=subprocess.PIPE,
            stdout=sys.stderr if sys.stderr.isatty() else subprocess.PIPE,  # a terminal gets the progress bar
            stderr=subprocess.STDOUT,
            env={**os.environ, **variables},
            encoding="utf-8",
            errors="replace",
            start_new_session=True,  # Ctrl-C reaches it once, through its standard input
        ) as driver:
            try:
                _follow(driver)
            finally:
                assert driver.stdin is not None
                driver.stdin.close()
                _follow(driver)
        if not exchange.exists():
            raise SweepStopped(f"The sweep's process ended with status {driver.returncode}. Run it again to resume.")
        answer = pickle.loads(exchange.read_bytes())
    if isinstance(answer, Exception):
        raise answer
    return answer


def _follow(driver: subprocess.Popen[str]) -> None:
    for line in driver.stdout or ():
        print(line, end="", file=sys.stderr, flush=True)
    driver.wait()


def _drive(exchange: Path) -> None:
    environment.own_process()
    threading.Thread(target=_interrupt_when_left, daemon=True).start()
    from orchestrator.run.flow import start  # imports MLflow, which must come after its settings

    answer: str | Exception
    try:
        outcome = start(pickle.loads(exchange.with_suffix(".request").read_bytes()))
        answer = outcome if isinstance(outcome, str) else outcome.folder.store.url
    except Exception as error:
        answer = _portable(error)
    exchange.write_bytes(pickle.dumps(answer))


def _interrupt_when_left() -> None:
    """Standard input closes when the caller is interrupted, and however it dies."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGINT)


def _portable(error: Exception) -> Exception:
    """One that the caller can unpickle without importing anything."""
    if stop := as_stop(error):
        return stop
    for kind in (InputError, SweepStopped, PermissionError, NotADirectoryError, FileExistsError):
        if isinstance(error, kind):
            return kind(str(error))
    return RuntimeError(f"The sweep's driver failed:\n{''.join(traceback.format_exception(error))}")


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        _drive(Path(sys.argv[1]))
