"""What the user reads in the terminal."""

import sys


def say(message: str) -> None:
    """Messages go to standard error, so that standard output holds results alone."""
    print(message, file=sys.stderr, flush=True)
