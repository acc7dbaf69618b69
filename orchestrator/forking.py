"""Copies of this process, which start with its imports done."""

import gc
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, NoReturn

import psutil

_HARMLESS = "jemalloc_bg_thd"
"""pyarrow's allocator starts this thread, and guards it against a fork."""


class Watcher(threading.Thread):
    """Waits for the other end of a pipe to close. It holds no lock meanwhile, so it is no obstacle to a fork."""

    def __init__(self, pipe: int, then: Callable[[], None]) -> None:
        super().__init__(daemon=True)
        self._pipe, self._then = pipe, then

    def run(self) -> None:
        os.read(self._pipe, 1)
        self._then()


def can_fork() -> bool:
    """A copy would wait for ever on what other threads held: Python's own, OpenMP's, CUDA's or an S3 client's."""
    watchers = [thread.native_id for thread in threading.enumerate() if isinstance(thread, Watcher)]
    if sys.platform != "linux" or threading.active_count() > 1 + len(watchers):
        return False
    with suppress(OSError, psutil.Error):
        fork(lambda: None).wait()  # this ends OpenBLAS's threads, which come back when they are needed
        others = (task for task in Path("/proc/self/task").iterdir() if int(task.name) not in (os.getpid(), *watchers))
        return all((task / "comm").read_text().strip() == _HARMLESS for task in others)
    return False


def fork(function: Callable[[], object]) -> psutil.Process:
    """The copy runs ``function`` and ends. It runs none of this process's finalisers or exit handlers."""
    if child := os.fork():
        return psutil.Process(child)
    try:
        gc.freeze()
        function()
        os._exit(0)
    finally:
        os._exit(1)


class Helper:
    """Holds an object in a copy of this process, where it has a core to itself, or here if no copy can be made.

    The copy starts to ``build`` it at once. It ends when the helper is closed, and however this process dies.
    """

    def __init__(self, build: Callable[[], object]) -> None:
        self._copy: psutil.Process | None = None
        if can_fork():
            self._connection, theirs = Pipe()
            self._copy = fork(lambda: self._serve(build, theirs))
            theirs.close()
        else:
            self._object = build()

    def call(self, method: str, *arguments: Any) -> Any:
        """One call at a time."""
        if self._copy is None:
            return getattr(self._object, method)(*arguments)
        self._connection.send((method, arguments))
        answer = self._connection.recv()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        if self._copy:
            self._copy.kill()
            self._copy.wait()
            self._connection.close()

    def _serve(self, build: Callable[[], object], connection: Connection) -> NoReturn:
        """The work has a thread, so that this one sees at once when the connection closes."""

        def answer(call: Future[Any]) -> None:
            connection.send(RuntimeError(str(error)) if (error := call.exception()) else call.result())

        def perform(message: bytes) -> Any:
            method, arguments = pickle.loads(message)
            return getattr(built.result(), method)(*arguments)

        self._connection.close()
        for number in (signal.SIGINT, signal.SIGTERM):  # after these, the caller still has work for it
            signal.signal(number, signal.SIG_IGN)
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        worker = ThreadPoolExecutor(1)
        built = worker.submit(build)
        while True:
            worker.submit(perform, connection.recv_bytes()).add_done_callback(answer)
