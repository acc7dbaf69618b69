import os

import nbformat
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

from tests.helpers import ROOT
from tests.helpers.cluster import private_home

BEFORE = """
import functools, logging, os, signal, ray, peacock, sklearn.datasets, torch
import torchvision  # it sets a variable

def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    streams = [os.fstat(number)[:3] for number in range(3)]
    return dict(os.environ), handlers, streams, logging.root.level, list(logging.root.handlers)

briefly = {"final_seeds": 2, "options.adats.epochs": 2, "extras": [], "data.generated_shift": False}
briefly["plugins"] = "hasty.py"
peacock.sweep = functools.partial(peacock.sweep, set=briefly)
ray.init(num_cpus=1, include_dashboard=False, object_store_memory=100 * 2**20)
kept = ray.put("the program's own")
before = state()
"""
HASTY = """
from orchestrator.run import flow

flow.fit_references = flow._write_page = lambda *_: ()
"""
"""A plug-in that adds no method. It skips two slow steps that test_local_sweep.py covers."""
AFTER = """
try:
    peacock.sweep("baselines", methods="peacok")
except peacock.InputError as error:
    print(error)
assert state() == before
print(ray.get(kept))
ray.shutdown()
"""


def printed(cell, stream="stdout"):
    return "".join(output["text"] for output in cell.get("outputs", []) if output.get("name") == stream)


def test_the_example_notebook_runs_and_its_kernel_keeps_its_own_ray_and_its_state(tmp_path):
    notebook = nbformat.read(ROOT / "examples/own_network.ipynb", 4)
    (tmp_path / "hasty.py").write_text(HASTY)
    example = notebook.cells
    notebook.cells = [new_code_cell(BEFORE), *example, after := new_code_cell(AFTER)]
    with private_home() as env:
        NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute(env=os.environ | env)

    outputs = [output for cell in example for output in cell.get("outputs", [])]
    assert any("Winner:" in output.get("data", {}).get("text/html", "") for output in outputs)
    on_arrays, on_folders = (float(printed(cell).split()[-1]) for cell in example if "ccuracy" in printed(cell))
    assert on_arrays > 0.8 and on_folders > 0.7
    assert sum("on the Ray cluster at 127.0.0.1" in printed(cell, "stderr") for cell in example) == 2
    said = printed(example[-1], "stderr")
    assert "reads it afresh" in said and "steps after each batch" in said and "failed" not in said
    assert "Did you mean 'peacock'" in printed(after) and printed(after).endswith("the program's own\n")
