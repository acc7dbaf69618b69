"""Peacock's own messages reach the terminal, and the libraries' noise does not."""

import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self, TextIO

from tqdm import tqdm

from orchestrator.store.records import Stage


def say(message: str) -> None:
    """Messages go to standard error, so that standard output holds results alone."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def redirected(log: Path) -> Iterator[TextIO]:
    """Send both standard streams to ``log``, C++ and child processes included. Yields the real standard error."""
    streams = sys.stdout, sys.stderr
    saved = os.dup(1), os.dup(2)
    with (
        log.open("ab") as file,
        open(saved[1], "w", buffering=1, errors="replace", closefd=False) as terminal,
    ):
        try:
            for number, stream in enumerate(streams, 1):
                stream.flush()
                os.dup2(file.fileno(), number)
            yield terminal
        finally:
            for number, (stream, original) in enumerate(zip(streams, saved, strict=True), 1):
                with suppress(OSError):  # the log's disk is full
                    stream.flush()
                os.dup2(original, number)
    for original in saved:
        os.close(original)


_LOG_LINE_SECONDS = 10
_FORMAT = "{desc} {percentage:3.0f}%|{bar:20}| {elapsed}<{remaining}{postfix}"


class Progress:
    """Spans all stages. Where standard error is not a terminal it prints a line now and then instead."""

    def __init__(self, terminal: TextIO, sizes: Mapping[Stage, int]) -> None:
        self._terminal = terminal
        self._counts = {stage: (0, size) for stage, size in sizes.items()}
        self._running: dict[str, float] = {}
        self._label = ""
        self._note = ""
        self._said: set[str] = set()
        self._started = time.monotonic()
        self._origin: tuple[float, float] | None = None
        self._has_trained = False
        self._printed = -float("inf")
        self._shown = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._erase()

    def stage(self, name: Stage, done: int, size: int, note: str) -> None:
        self._counts[name] = done, size
        self._label = f"{name} {done}/{size}"
        self._note = note
        self._draw()

    def running(self, key: str, fraction: float) -> None:
        self._running[key] = fraction
        self._has_trained = True
        if fraction:
            self._draw()
        else:
            del self._running[key]

    def say(self, message: str) -> None:
        self._erase()
        print(message, file=self._terminal)

    def say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.say(message)

    def _draw(self) -> None:
        now = time.monotonic()
        done = sum(done for done, _ in self._counts.values()) + sum(self._running.values())
        total = sum(size for _, size in self._counts.values())
        if self._origin is None and self._has_trained:  # speed is measured from the first news, not from start-up
            self._origin = now, done
        since, before = self._origin or (now, done)
        rate = (done - before) / (now - since) if done > before else None
        line = tqdm.format_meter(
            min(done, total),
            total,
            now - self._started,
            prefix=self._label,
            ascii=True,
            rate=rate,
            bar_format=_FORMAT,
            postfix=self._note,
            initial=before,
        )
        if self._terminal.isatty():
            self._shown = line[: (os.get_terminal_size(self._terminal.fileno()).columns or 80) - 1]
            print(f"\r{self._shown}\x1b[K", end="", file=self._terminal, flush=True)
        elif now - self._printed >= _LOG_LINE_SECONDS:
            self._printed = now
            print(line, file=self._terminal)

    def _erase(self) -> None:
        if self._shown:
            self._shown = ""
            print("\r\x1b[K", end="", file=self._terminal, flush=True)


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]], left: int) -> str:
    """The first ``left`` columns are aligned left, and the others right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = (
        "  ".join(
            f"{cell:{'<' if i < left else '>'}{width}}" for i, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in (header, *rows)
    )
    return "\n".join(line.rstrip() for line in lines)
