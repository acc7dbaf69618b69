"""``python -m orchestrator.sweep STUDY``, the same as ``peacock sweep STUDY``."""

import sys

from orchestrator.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", *sys.argv[1:]]))
