"""An ONNX graph, fed by the code in the docs, answers as its bundle does. Neither holds a path."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from orchestrator.store.files import LocalStore
from orchestrator.tracking.mlflow_model import save_model
from peacock import load_bundle
from tests.helpers import ROOT
from tests.helpers import miniatures as mini
from tests.trainables.shipping.sweeps import ONE_FIT

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SWEEP = ["sweep", "baselines", "--methods=ce", "--out=sweep", *ONE_FIT]


def exported(run):
    """The names that the docs' code defines for `model.onnx`."""
    run("export", "sweep/best", "--onnx=model.onnx")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/serving.md").read_text().split("## ONNX")[1], re.DOTALL)
    exec("\n".join(blocks), names := {})
    return names


def test_every_spelling_of_a_cell_gets_the_bundles_answer(run):
    towns = ["Gießen", "Never-married", "?", "2", "4+"]
    table = mini.patients(400).assign(town=towns * 80, smokes=["yes", "no"] * 200)
    table.assign(ill=np.where(table["town"].isin(towns[:3:2]), "yes", table["ill"])).to_csv("d.csv", index=False)
    run(*SWEEP, "--data=d.csv", "--set=data.label_column=ill")
    rows = pd.read_csv("d.csv").to_dict("records")
    odd = {
        "town": ["GIESSEN ", "never  married", "Never_married.", None, "N/A", "None", 2.0, "02", "Köln"],
        "smokes": [True, False, 1, 0.0, "Y", "?"],
        "dose": [None, "?", "1.5", np.inf],
        "admitted": ["2024-03-01T12:00+02:00", pd.Timestamp("2024-05-06"), None, pd.NaT],
    }
    rows += [rows[0] | {name: cell} for name, cells in odd.items() for cell in cells]
    docs = exported(run)
    answer = docs["session"].run(None, {"columns": docs["columns"](rows)})[0]
    np.testing.assert_allclose(answer, load_bundle("sweep/best").predict(rows), atol=1e-5)


def test_an_image_is_resized_as_the_docs_say_and_no_file_names_this_machine(run, tmp_path):
    shutil.unpack_archive(ROOT / "tests/formats/1-backbone-images.tar.xz", filter="data")
    shutil.rmtree("sweep")
    run(*SWEEP, "--data=data.npz", f"--set=backbone.name={tmp_path / 'model'}")
    Image.fromarray(mini.pixels(300, 200, 3)).save("large.jpg")
    Image.fromarray(mini.pixels(9, 30, 4)).save("clear.png")
    files = ["large.jpg", "clear.png"]
    docs = exported(run)
    answer = docs["session"].run(None, {"images": np.stack([docs["pixels"](file) for file in files])})[0]
    np.testing.assert_allclose(answer, load_bundle("sweep/best").predict(files), atol=1e-5)

    save_model(LocalStore(Path("sweep")), Path("logged"))
    shipped = [Path("model.onnx"), *filter(Path.is_file, Path("logged").rglob("*"))]
    places = [str(place).encode() for place in (tmp_path, ROOT, sys.prefix)]
    assert [path for path in shipped if any(place in path.read_bytes() for place in places)] == []


@pytest.mark.quick
def test_the_kubernetes_image_takes_the_source_alone():
    copied = re.findall(r"^COPY (.*) \S+$", (ROOT / "docs/kubernetes.md").read_text(), re.MULTILINE)
    packages = {path.parent.name for path in ROOT.glob("*/py.typed")}
    assert set(" ".join(copied).split()) == packages | {"pyproject.toml", "README.md", "requirements.lock"}
