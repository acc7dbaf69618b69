"""Peacock's own messages reach the terminal, and the libraries' noise does not."""

import io
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self, TextIO

COLUMNS = 120
_LOG_LINE_SECONDS = 10
_EPOCHS_SHARE = 0.8
"""Of a trial. The rest is for scoring it and fitting its calibrators."""
_BAR = "{desc} {percentage:3.0f}%|{bar:20}| {remaining} left{postfix}"


def say(message: str) -> None:
    """Messages go to standard error, so that standard output holds results alone."""
    print(message, file=sys.stderr, flush=True)


def sayer(terminal: TextIO) -> Callable[[str], None]:
    """``say``, for the time that the streams are redirected. It keeps clear of any progress bar."""
    from tqdm import tqdm  # slow to import

    return partial(tqdm.write, file=terminal)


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


class Progress:
    """Spans all stages. Where standard error is not a terminal it prints a line now and then instead."""

    def __init__(self, terminal: TextIO, sizes: Mapping[Any, int]) -> None:
        from tqdm import tqdm  # slow to import

        self.say = sayer(terminal)
        self._counts = {stage: (0, size) for stage, size in sizes.items()}
        self._running: dict[str, float] = {}
        self._said: set[str] = set()
        self._timed_from = math.inf
        is_live = terminal.isatty()
        self._bar = tqdm(
            total=sum(sizes.values()),
            desc="starting",
            file=terminal if is_live else _Lines(terminal),
            mininterval=0 if is_live else _LOG_LINE_SECONDS,
            miniters=0,
            smoothing=0,
            ncols=None if is_live else COLUMNS,
            dynamic_ncols=is_live,
            ascii=True,
            leave=False,
            bar_format=_BAR,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def stage(self, name: str, done: int, size: int, note: str) -> None:
        self._counts[name] = done, size
        self._bar.set_description_str(f"{name} {done}/{size}", refresh=False)
        self._bar.set_postfix_str(note, refresh=False)
        self._advance()

    def running(self, key: str, fraction: float) -> None:
        if not fraction:
            self._running.pop(key, None)
            return
        self._running[key] = _EPOCHS_SHARE * fraction
        self._timed_from = min(self._timed_from, time.time() + 1)  # a pack's trials all report within that second
        self._advance()

    def after_training(self, step: str) -> None:
        """For the last steps, whose length is not known."""
        self._bar.bar_format = "{desc}"
        self._bar.set_description_str(step)

    def say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.say(message)

    def _advance(self) -> None:
        done = sum(done for done, _ in self._counts.values()) + sum(self._running.values())
        self._bar.total = sum(size for _, size in self._counts.values())
        done = min(done, self._bar.total)
        if time.time() < self._timed_from:  # start-up and resumed trials say nothing of the speed
            self._bar.initial, self._bar.start_t = done, time.time()
        self._bar.update(done - self._bar.n)


class _Lines(io.TextIOBase):
    """Gives each drawing of the bar a line of its own, for a log."""

    def __init__(self, log: TextIO) -> None:
        self._log = log

    def write(self, drawing: str) -> int:
        return self._log.write(f"{drawing.strip()}\n") if drawing.strip() else 0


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
