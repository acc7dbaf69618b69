"""The ``peacock`` command."""

import sys
from collections.abc import Sequence
from importlib import import_module

from orchestrator.cli.arguments import parse
from orchestrator.cli.ending import exit_status


def main(argv: Sequence[str] | None = None) -> int:
    def dispatch() -> int:
        args = parse(sys.argv[1:] if argv is None else argv)
        return import_module(f"orchestrator.cli.{args.command}").run(args)

    return exit_status(dispatch)
