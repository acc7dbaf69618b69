"""A new calibrator, study or report section is one new module, and at most a call of it elsewhere."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT, warm
from tests.helpers.commands import TINY, results

NEW_MODULES = {
    "trainables/calibrators/halve.py": """
from trainables.calibrators.base import Calibrator
from trainables.parts.registry import register

@register
class Halve(Calibrator):
    name = "halve"

    def fit(self, logits, labels, features=None): ...

    def forward(self, logits, features=None):
        return logits / 2
""",
    "search_spaces/studies/singles.py": """
from search_spaces.studies.base import Study

class Singles(Study):
    name = "singles"
    summary = "each component alone"

    def propose(self, settings, catalogue):
        return (catalogue.subset([name]) for name in settings.training_components)
""",
    "orchestrator/report/sections/census.py": """
from orchestrator.report.drawing import Section

def sections(outcome):
    yield Section(f"A census of {len(outcome.records)} trials")
""",
}
FROM_THE_COPY = """
import runpy, sys

for name in [name for name in sys.modules if name.startswith(("orchestrator", "search_spaces", "trainables"))]:
    del sys.modules[name]
sys.path.insert(0, "")
runpy.run_module("orchestrator.sweep", run_name="__main__")
"""


@pytest.mark.slow
def test_one_module_each(tmp_path):
    for package in ("orchestrator", "search_spaces", "trainables"):
        shutil.copytree(ROOT / package, tmp_path / package)
    for name, source in NEW_MODULES.items():
        (tmp_path / name).write_text(source)
    page = tmp_path / "orchestrator/report/page.py"
    imported = page.read_text().replace("sections import (", "sections import (census,")
    page.write_text(imported.replace("sections = [", "sections = [*census.sections(outcome),"))

    (tmp_path / "copy.warm.py").write_text(FROM_THE_COPY)
    flags = [*TINY, "--components=dual,cpc", "--calibrators=halve", "--set=run.executor=process", "--out=s"]
    command = [sys.executable, "copy.warm.py", "singles", *flags]
    subprocess.run(command, cwd=tmp_path, env=os.environ | warm.variables(), check=True)
    assert {row["components"] for row in results(tmp_path / "s") if row["calibrator"] == "halve"} == {
        "none",
        "dual",
        "cpc",
    }
    assert "A census of 3 trials" in (tmp_path / "s/report.html").read_text()
