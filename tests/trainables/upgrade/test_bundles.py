"""What the first bundles left unsaid."""

from pathlib import Path

import numpy as np
import pytest

import peacock
from tests.test_stored_formats import extract, held_out_inputs
from trainables.shipping.manifest import Manifest

BEST = Path("sweep/best")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_without_class_frequencies_a_bundle_expects_those_of_its_training_data():
    extract("1-two-classes")
    inputs = held_out_inputs()
    counts = Manifest.read(BEST).inputs.class_counts
    expected = peacock.load_bundle(BEST).predict(inputs) * [0.1, 0.9] / counts
    adjusted = peacock.calibrate(BEST, priors={"0": 0.1, "1": 0.9}).bundle.predict(inputs)
    assert np.abs(adjusted - expected / expected.sum(1, keepdims=True)).max() < 1e-6
