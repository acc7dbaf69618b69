"""The ``peacock`` command: dispatch, and the exit status of every ending."""

import os
import signal
import sys
from collections.abc import Callable, Sequence
from importlib import import_module

from orchestrator.arguments import parse
from orchestrator.errors import BAD_INPUT, FAILED, INTERRUPTED, SweepStopped, disk_full, is_disk_full
from orchestrator.terminal import say
from trainables.errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    def dispatch() -> int:
        args = parse(sys.argv[1:] if argv is None else argv)
        return import_module(f"orchestrator.commands.{args.command}").run(args)

    return exit_status(dispatch)


def exit_status(command: Callable[[], int]) -> int:
    """Run a command, turning what the user can mend into a message rather than a traceback."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        return command()
    except KeyboardInterrupt:
        say("\nInterrupted. Run the same command to go on.")
        return INTERRUPTED
    except BrokenPipeError:  # the reader has gone, as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except (InputError, PermissionError, NotADirectoryError, FileExistsError) as error:
        say(f"error: {error}")
        return BAD_INPUT
    except Exception as error:
        if not isinstance(error, SweepStopped) and not is_disk_full(error):
            raise
        say(f"error: {error if isinstance(error, SweepStopped) else disk_full(error)}")
        return FAILED
