"""Ways to read what a report leaves behind."""

import csv
import re
import shutil
import subprocess

import pytest

NASTY = ["<script>alert(1)</script>", "=1+1", r"$\input{x}_#%&~^", "a|b *c*", "[x]", "café"]
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, which .ci/run installs")


def page(folder):
    return (folder / "report.html").read_text("utf-8")


def table(folder, name):
    with (folder / f"tables/{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def assert_compiles(tables):
    """As the docs say to. Every table of the folder must get a page."""
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all"]
    done = subprocess.run(command, cwd=tables, capture_output=True, text=True, errors="replace", check=False)
    assert done.returncode == 0, done.stdout[-2000:]
    assert int(re.search(r"all\.pdf \((\d+) page", done.stdout)[1]) == len(list(tables.glob("*.tex"))) - 1
