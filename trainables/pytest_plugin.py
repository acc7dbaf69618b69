"""Gives pytest the ``--golden FILE`` option, in Peacock's own checkout and nowhere else.

A conftest cannot do it: pytest takes an unknown option's value for a test path, and looks for conftests there.
"""

from pathlib import Path
from typing import Any


def pytest_addoption(parser: Any) -> None:
    if Path("tests/golden.json").is_file() and Path("trainables").is_dir():
        parser.addoption("--golden", type=Path, help="another file of reference values for the golden tests")
