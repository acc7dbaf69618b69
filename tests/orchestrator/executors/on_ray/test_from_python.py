import os
import subprocess
import sys

import nbformat
from nbclient import NotebookClient

from tests.helpers import ROOT
from tests.helpers.cluster import private_home

PROGRAM = """
import logging, os, signal, numpy, ray, torch, peacock

def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    streams = [os.fstat(number)[:3] for number in range(3)]
    return dict(os.environ), handlers, streams, logging.root.level, list(logging.root.handlers)

ray.init(num_cpus=1, include_dashboard=False, object_store_memory=100 * 2**20)
kept = ray.put("the program's own")
y = numpy.arange(60) % 3
before = state()
keywords = dict(methods="ce", components="dual", epochs=1, finalists=0, model=lambda info: torch.nn.Linear(3, 3))
result = peacock.sweep("baselines", data=(numpy.eye(3)[y], y), **keywords)
try:
    peacock.sweep("baselines", methods="peacok")
except peacock.InputError as error:
    print(error)
assert state() == before
print(result.baseline.calibrator, ray.get(kept))
"""


def test_the_example_notebook_runs(tmp_path):
    notebook = nbformat.read(ROOT / "examples/own_network.ipynb", 4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("Winner:" in output.get("data", {}).get("text/html", "") for output in outputs)
    assert float(outputs[-1]["text"].split()[-1]) > 0.8


def test_a_program_keeps_its_own_ray_and_its_state(tmp_path):
    with private_home() as env:
        program = subprocess.run(
            [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=os.environ | env, capture_output=True, text=True
        )
    assert program.returncode == 0, program.stderr
    assert "on the Ray cluster at 127.0.0.1" in program.stderr
    assert "Did you mean 'peacock'" in program.stdout and program.stdout.endswith("temperature the program's own\n")
