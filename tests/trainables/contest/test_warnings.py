"""What `calibrate` says first: that classes are swapped, or that its choice does harm."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import peacock
from tests.helpers.problems import drawn
from trainables import evaluate

ONE_PENALTY = {"dirichlet.lambdas": [0.01]}


def calibrated(*arguments, **keywords):
    with warnings.catch_warnings(action="ignore"):
        return peacock.calibrate(*arguments, **keywords, set=ONE_PENALTY)


def two_classes(seed, rows=600, centre=0):
    random = np.random.default_rng(seed)
    risk = expit(centre + 2 * random.normal(size=rows))
    return risk, (random.random(rows) < risk).astype(int)


@pytest.mark.slow
@pytest.mark.parametrize("centre", [0, -4])
def test_a_column_for_the_other_class_is_not_reversed_in_silence(tmp_path, centre):
    risk, labels = two_classes(0, 1000, centre)
    with pytest.warns(UserWarning, match="reverses the classes.*Most likely the scores are those of the other class"):
        result = peacock.calibrate(labels, probabilities=1 - risk, out=tmp_path / "out", set=ONE_PENALTY)
    assert str(result).startswith("Warning:") and "--positive" in result.warning
    assert "reverses the classes" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize("name", ["temperature", "isotonic"])
def test_reversed_scores_are_named_when_the_calibrator_cannot_turn_them(name):
    risk, labels = two_classes(0)
    assert "run against the labels" in calibrated(labels, probabilities=1 - risk, calibrators=name).warning


def test_scores_without_signal_are_said_to_be_reversed_exactly_when_they_are():
    turned = []
    for seed in range(8):
        result = calibrated(two_classes(seed, centre=-2)[1], probabilities=two_classes(99)[0], calibrators="platt")
        low, high = result.bundle.calibrate(probabilities=[0.2, 0.8])[:, 1]
        turned.append(high < low)
        assert ("say too little about the labels" in (result.warning or "")) == turned[-1]
    assert 0 < sum(turned) < 8


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dirichlet", "temperature"])
def test_columns_in_another_order_are_named(name):
    logits, labels = drawn(np.random.default_rng(0), 600, 4)
    warning = calibrated(labels, logits=logits[:, [0, 2, 1, 3]], classes=list("abcd"), calibrators=name).warning
    assert "the score of c as that of b, the score of b as that of c." in warning and "another order" in warning
    assert calibrated(labels, logits=2 * logits + [3, 0, 0, -2], calibrators=name).warning is None


def test_copies_do_not_make_chance_look_clear():
    """On 60 examples of a calibrated model, a fit gains or loses only by chance."""
    results = []
    for seed in range(10):
        risk, labels = two_classes(seed, 120)
        table = pd.DataFrame({"label": labels, "probability": risk, "group": range(120), "split": ["val", "test"] * 60})
        results.append(calibrated(table.loc[table.index.repeat(30)], calibrators="platt"))
    assert [(result.chosen, result.warning) for result in results] == [("none", None)] * 10
    once = evaluate(np.log(np.column_stack([1 - risk, risk]))[1::2], labels[1::2])["ece_floor"]
    assert results[-1].scores["none"]["ece_floor"] == pytest.approx(once, rel=0.01)
