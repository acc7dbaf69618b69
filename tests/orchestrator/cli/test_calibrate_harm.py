"""A calibrator never makes things worse in silence."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import softmax

from tests.helpers.problems import drawn, nll, votes
from trainables import evaluate, load_bundle

pytestmark = pytest.mark.quick
BLURRED = {
    "rounded": lambda p: p.round(2),
    "bfloat16": lambda p: torch.tensor(p).bfloat16().float().numpy(),
    "percent": lambda p: 100 * p,
}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def calibrate(run, val, test, *flags, **options):
    np.savez("model.npz", val_logits=val[0], val_labels=val[1], test_logits=test[0], test_labels=test[1])
    return run("calibrate", "model.npz", "--set=dirichlet.lambdas=[0.1]", *flags, **options)


@pytest.mark.slow
@pytest.mark.parametrize("present, absent", [([0, 1, 2, 3], "class 4,"), ([2], "class 0, 1, 3")])
def test_absent_classes_are_named_and_stay_predictable(run, random, present, absent):
    logits, labels = drawn(random, 2000, 5)
    kept = np.isin(labels, present)
    test = drawn(random, 1000, 5)
    out, err = calibrate(run, (logits[kept], labels[kept]), test)
    saved = load_bundle("model-calibrator").predict(test[0])
    assert nll(saved, test[1]) < 1.02 * nll(softmax(test[0], 1), test[1])
    assert f"No calibration example has the {absent}" in out + err


@pytest.mark.slow
@pytest.mark.parametrize("stand_in", [0, 1e-12])
def test_a_forests_zeros_get_a_floor_and_a_note(run, random, stand_in):
    logits, labels = drawn(random, 4000, 3)
    with np.errstate(divide="ignore"):
        scores = np.log(votes(random, softmax(logits, 1)) + stand_in)
    out, err = calibrate(run, (scores[:2000], labels[:2000]), (scores[2000:], labels[2000:]))
    saved = load_bundle("model-calibrator").calibrate(scores[2000:])
    before, after = (evaluate(z, labels[2000:]) for z in (scores[2000:], np.log(saved)))
    assert after["ece"] <= before["ece"] + 0.005 and after["nll"] < min(before["nll"], 1)
    assert "raised to a floor" in out + err and "split" not in err


@pytest.mark.parametrize("form", BLURRED)
def test_inexact_probabilities_are_not_taken_for_logits(run, random, form):
    logits, labels = drawn(random, 500, 10)
    calibrate(run, (logits, labels), (logits, labels), "--calibrators=temperature")
    blurred = BLURRED[form](softmax(logits, 1))
    assert "holds probabilities" in calibrate(run, (blurred, labels), (blurred, labels), status=2)[1]
    with pytest.raises(ValueError, match="look like probabilities"):
        load_bundle("model-calibrator").calibrate(blurred)


@pytest.mark.parametrize("name", ["scores.csv", "scores.npz"])
def test_a_file_that_holds_no_arrays_brings_no_advice_to_unpickle(run, name):
    Path(name).write_text("a,b\n0.3,1\n")
    assert "pickle" not in run("calibrate", name, status=2)[1]


def test_harm_on_the_test_rows_is_said_first(run, random):
    splits = drawn(random, 1000, 3, sharpness=4), drawn(random, 1000, 3)
    assert calibrate(run, *splits, "--calibrators=temperature")[0].startswith(
        "Warning: on the test rows, temperature is clearly worse"
    )
    assert "clearly worse" in json.loads(calibrate(run, *splits, "--calibrators=temperature", "--json")[0])["warning"]
