"""The ``peacock`` command, and the exit status of every way in which it can end."""

import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module

from orchestrator import environment
from orchestrator.errors import BAD_INPUT, FAILED, INTERRUPTED, as_stop, is_unwritable
from orchestrator.terminal import say
from trainables.errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    def dispatch() -> int:
        from orchestrator.cli.arguments import parse  # faster once the process is set up

        args = parse(sys.argv[1:] if argv is None else argv)
        return getattr(import_module(args.module), args.command)(args)

    return exit_status(dispatch)


def exit_status(command: Callable[[], int]) -> int:
    """Run a command, turning what the user can mend into a message rather than a traceback."""
    environment.own_process()
    try:
        status = command()
        sys.stdout.flush()  # here, where a full disk behind `>` gets its message
        return status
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
        if (stop := as_stop(error)) is None:
            raise
        say(f"error: {stop}")
        return BAD_INPUT if isinstance(error, OSError) and is_unwritable(error) else FAILED
