"""Runs a sweep's driver in a process of its own.

Ray and MLflow need variables set before their import, replace signal handlers, and write to the standard streams from
C++. Out here none of that touches the caller, which may be a notebook or may run a Ray of its own. The process is a
copy of the caller where that is safe, which saves importing PyTorch again, and otherwise a new Python.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TextIO

import psutil
import torch
from tqdm import tqdm

from orchestrator import environment
from orchestrator.errors import SweepStopped, as_stop
from orchestrator.forking import Watcher, can_fork, fork
from search_spaces.request import Request
from trainables.errors import InputError
from trainables.parts.registry import Method, is_built_in

_GRACE_SECONDS = 60


def run_elsewhere(request: Request, variables: Mapping[str, str], is_quiet: bool = False) -> str:
    """The sweep's address, or a dry run's estimate. It raises what the driver raised."""
    with tempfile.TemporaryDirectory(prefix="peacock-") as scratch:
        exchange = Path(scratch, "exchange")
        exchange.with_suffix(".request").write_bytes(pickle.dumps(request))
        signal.siginterrupt(signal.SIGINT, True)  # importing polars undoes this, and Ctrl-C would wait for the output
        driver, lifeline, output = _start(exchange, variables, is_quiet)
        with output:
            try:
                _follow(driver, output, is_quiet)
            finally:
                os.close(lifeline)
                status = _see_out(driver, output, is_quiet)
        if not exchange.exists():
            raise SweepStopped(f"The sweep's process ended with status {status}. Run it again to resume.")
        answer = pickle.loads(exchange.read_bytes())
    if isinstance(answer, Exception):
        raise answer
    return answer


def _start(exchange: Path, variables: Mapping[str, str], is_quiet: bool) -> tuple[psutil.Process, int, TextIO]:
    """The driver, its standard input and its output. In a session of its own, Ctrl-C reaches it only by that input."""
    stdin, lifeline = os.pipe()
    output, pipe = os.pipe()
    stdout = sys.stderr.fileno() if sys.stderr.isatty() and not is_quiet else pipe  # a terminal gets the progress bar

    def as_copy() -> None:
        os.setsid()
        os.close(lifeline)
        os.close(output)
        for number, stream in enumerate((stdin, stdout, stdout)):
            os.dup2(stream, number)
        os.environ.update(variables)
        _forget_caller()
        _drive(exchange)

    if _is_like_new() and can_fork():
        driver = fork(as_copy)
    else:
        driver = psutil.Popen(
            [sys.executable, "-m", __name__, exchange],
            stdin=stdin,
            stdout=stdout,
            stderr=subprocess.STDOUT,
            env={**os.environ, **variables},
            start_new_session=True,
        )
    os.close(stdin)
    os.close(pipe)
    return driver, lifeline, os.fdopen(output, encoding="utf-8", errors="replace")


def _is_like_new() -> bool:
    """Whether a copy of the caller would train what a new Python does."""
    return (
        not sys.modules.keys() & {"ray", "mlflow"}
        and not _has_foreign_methods(Method)
        and (torch.get_default_dtype(), torch.get_default_device().type) == (torch.float32, "cpu")
        and (torch.is_grad_enabled(), torch.get_float32_matmul_precision()) == (True, "highest")
        and not (torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda") or torch.is_anomaly_enabled())
        and not (torch.are_deterministic_algorithms_enabled() or torch.cuda.is_initialized())
    )


def _has_foreign_methods(kind: type) -> bool:
    return not is_built_in(kind) or any(map(_has_foreign_methods, kind.__subclasses__()))


def _forget_caller() -> None:
    """In a copy: its streams, its logging, the warnings that it made errors, and its signal handlers."""
    sys.stdout, sys.stderr = (
        open(number, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
        for number in (1, 2)
    )
    logging.root.handlers.clear()
    logging.root.setLevel(logging.WARNING)
    warnings.resetwarnings()
    for category in (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning):
        warnings.simplefilter("ignore", category)
    tqdm.set_lock(threading.RLock())  # in a worker of joblib's, its own is a semaphore that a copy never removes
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)


def _follow(driver: psutil.Process, output: TextIO, is_quiet: bool) -> int:
    for line in output:
        if not is_quiet:
            print(line, end="", file=sys.stderr, flush=True)
    return driver.wait()


def _see_out(driver: psutil.Process, output: TextIO, is_quiet: bool) -> int:
    """A driver that does not end when it is told to is killed, which loses no finished trial."""
    impatience = threading.Timer(_GRACE_SECONDS, driver.kill)
    impatience.start()
    try:
        return _follow(driver, output, is_quiet)
    finally:
        impatience.cancel()
        impatience.join()


def _drive(exchange: Path) -> None:
    """Standard input closes when the caller is interrupted, and however it dies."""
    environment.own_process()
    Watcher(0, partial(os.kill, os.getpid(), signal.SIGINT)).start()
    answer: str | Exception
    try:
        from orchestrator.run.flow import start  # it sets up Optuna's logging

        outcome = start(pickle.loads(exchange.with_suffix(".request").read_bytes()))
        answer = outcome if isinstance(outcome, str) else outcome.folder.store.url
    except Exception as error:
        answer = _portable(error)
    exchange.write_bytes(pickle.dumps(answer))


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
