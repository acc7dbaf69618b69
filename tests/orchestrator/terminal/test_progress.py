"""The progress bar, in a log and on a terminal."""

import io
import os
import termios
from contextlib import suppress
from types import SimpleNamespace

from orchestrator import terminal
from orchestrator.terminal import Progress


def advance(progress):
    progress.stage("sweep", 2, 4, "best 0.3")
    progress.running("a", 0.5)
    progress.say_once("Note: once")
    progress.say_once("Note: once")
    progress.running("a", 0)
    progress.stage("sweep", 3, 6, "")


def test_a_log_gets_whole_lines_and_only_now_and_then(monkeypatch):
    def lines():
        with Progress(log := io.StringIO(), {"sweep": 4, "final": 6}) as progress:
            advance(progress)
        return [line.partition("|")[0] for line in log.getvalue().split("\n")]

    assert lines() == ["starting   0%", "Note: once", ""]
    monkeypatch.setattr(terminal, "_LOG_LINE_SECONDS", 0)
    assert lines() == ["starting   0%", "sweep 2/4  20%", "sweep 2/4  24%", "Note: once", "sweep 3/6  25%", ""]


def test_a_log_says_how_long_is_left_and_what_follows_training(monkeypatch):
    monkeypatch.setattr(terminal, "_LOG_LINE_SECONDS", 0)
    clock = SimpleNamespace(now=1.0, time=lambda: clock.now)
    monkeypatch.setattr(terminal, "time", clock)
    monkeypatch.setattr("tqdm.std.time", clock.time)
    with Progress(log := io.StringIO(), {"sweep": 10}) as progress:
        clock.now = 300  # start-up says nothing of the trials' speed
        progress.running("a", 0.5)
        clock.now += 0.01  # nor does the next trial of the same pack
        progress.running("b", 0.5)
        assert log.getvalue().endswith("? left\n")
        clock.now += 30
        progress.stage("sweep", 2, 10, "best " * 50)
        progress.after_training("choosing")
    *_, counted, last = log.getvalue().splitlines()
    assert "| 01:48 left, best" in counted and len(counted) <= 120 and last == "choosing"


def test_a_terminal_keeps_the_messages_and_not_the_bar():
    screen, keyboard = os.openpty()
    termios.tcsetwinsize(keyboard, (24, 40))
    with os.fdopen(keyboard, "w") as tty, Progress(tty, {"sweep": 4}) as progress:
        advance(progress)
    shown = b""
    with os.fdopen(screen, "rb") as output, suppress(OSError):  # a closed terminal ends with an error
        while part := output.read1():
            shown += part
    drawings = shown.decode().split("\r")
    assert any(text.startswith("sweep 3/6  50%") for text in drawings) and max(map(len, drawings)) < 40
    assert not drawings[drawings.index("Note: once") - 1].strip() and not "".join(drawings[-2:]).strip()
