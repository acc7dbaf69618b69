"""What earlier releases stored still opens. Each archive in formats/ is a tiny sweep: add one, but never remake one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.commands import results, scored_probabilities, stamps
from trainables import load_bundle


@pytest.mark.parametrize("archive", sorted(Path(__file__).parent.glob("formats/*.tar.xz")), ids=lambda path: path.name)
def test_a_stored_sweep_its_config_and_its_bundle_open(run, archive):
    shutil.unpack_archive(archive, filter="data")
    folder = Path("sweep")
    before, trained = results(folder), stamps(folder, "record.json")

    predicted = load_bundle(folder / "best").predict(np.load("data.npz")["x_test"])
    assert np.abs(predicted - scored_probabilities(folder)).max() < 1e-5
    status = json.loads(run("status", folder, "--json")[0])
    assert status["state"] == "finished"
    assert "ECE is" in run("report", folder)[0]

    run("sweep", status["study"], "--config=sweep/config.yaml", "--data=data.npz", "--out=sweep")
    assert stamps(folder, "record.json") == trained
    assert all(old.items() <= new.items() for old, new in zip(before, results(folder), strict=True))
