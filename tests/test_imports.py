"""Imports run one way, between the packages and within each. pyproject.toml has the order."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT


@pytest.mark.slow
def test_imports_run_one_way_and_one_that_does_not_is_found(tmp_path):
    for package in ("peacock", "orchestrator", "search_spaces", "trainables"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    checked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout

    (tmp_path / "trainables/contest/backwards.py").write_text("import trainables.shipping.bundle\n")
    checked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "trainables.contest is not allowed to import trainables.shipping" in checked.stdout
