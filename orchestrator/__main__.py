"""``python -m orchestrator``, the same as ``peacock``."""

import sys

from orchestrator.cli import main

sys.exit(main())
