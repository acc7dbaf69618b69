"""What the first bundles left unsaid."""

from pathlib import Path

import numpy as np
import pytest

import peacock
from tests.test_stored_formats import extract, held_out_inputs
from trainables.shipping.format import read_bundle, read_manifest

BEST = Path("sweep/best")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_without_class_frequencies_a_bundle_expects_those_of_its_training_data():
    extract("1-two-classes")
    inputs = held_out_inputs()
    counts = read_manifest(BEST).inputs.class_counts
    expected = peacock.load_bundle(BEST).predict(inputs) * [0.1, 0.9] / counts
    adjusted = peacock.calibrate(BEST, priors={"0": 0.1, "1": 0.9}).bundle.predict(inputs)
    assert np.abs(adjusted - expected / expected.sum(1, keepdims=True)).max() < 1e-6


def test_a_bundle_that_named_no_head_keeps_its_features_when_it_is_saved_again():
    extract("1-head-first")
    changed = peacock.calibrate(BEST, priors={"0": 0.2, "1": 0.3, "2": 0.5}, out="again", trust_plugins=True).bundle
    assert read_bundle(Path("again"), trust_plugins=True).members.classifiers[0].head == "hidden"
    inputs = held_out_inputs()
    assert np.array_equal(peacock.load_bundle("again", trust_plugins=True).predict(inputs), changed.predict(inputs))
