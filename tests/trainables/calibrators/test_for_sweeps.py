"""The calibrators that a sweep tries unasked."""

from dataclasses import replace

import pytest
import torch
from torch.nn.functional import cross_entropy

from trainables import Calibrator
from trainables.calibrators.base import OCCASIONS, Predictions
from trainables.calibrators.fitting import fit_calibrator, unasked_calibrators
from trainables.parts.part import Part


def fitted(name, *splits):
    return fit_calibrator(Part.of(Calibrator.named(name), {}), splits, 0, torch.device("cpu"))


def drawn(rows, classes=10, sharpness=2.0, distance=1.0, bias=0.0):
    truth = 2 * torch.randn(rows, classes)
    labels = truth.softmax(1).multinomial(1)[:, 0]
    return Predictions(sharpness * truth + bias * (torch.arange(classes) % 2), labels, distance * torch.randn(rows, 30))


@torch.no_grad()
def nll(calibrator, split):
    return float(cross_entropy(calibrator(split.logits, split.features), split.labels))


def test_each_occasion_adds_slower_calibrators_to_those_of_the_last():
    every, finalists, alone = (unasked_calibrators(occasion, 1000, 2) for occasion in OCCASIONS)
    assert every == ["temperature"]
    assert finalists == [*every, "platt", "structured-vector", "beta", "structured-matrix", "isotonic"]
    assert set(alone) == {*finalists, "vector", "dirichlet"}


@pytest.mark.parametrize(
    "occasion, facts, added",
    [
        ("finalists", {"splits": ["calib", "calib_shift"], "has_features": True}, {"shift-temperature"}),
        ("finalists", {"splits": ["calib", "calib_shift"], "has_real_shift": True}, {"shift-temperature"}),
        (
            "finalists",
            {"splits": ["calib", "calib_shift"], "has_features": True, "has_real_shift": True},
            {"shift-temperature", "input-temperature"},
        ),
        ("one model", {"has_features": True}, {"adats"}),
    ],
)
def test_a_calibrator_is_tried_only_where_it_has_what_it_needs(occasion, facts, added):
    assert set(unasked_calibrators(occasion, 1000, 3, **facts)) - set(unasked_calibrators(occasion, 1000, 3)) == added


@pytest.mark.parametrize("structured", ["structured-vector", "structured-matrix"])
def test_structured_scaling_overfits_less_and_still_mends_a_bias(structured):
    torch.manual_seed(0)
    few, fresh = drawn(100), drawn(5000)
    plain, careful, careless = (nll(fitted(name, few), fresh) for name in ("temperature", structured, "vector"))
    assert careful - plain < (careless - plain) / 2
    many, fresh = drawn(3000, bias=3), drawn(5000, bias=3)
    assert nll(fitted(structured, many), fresh) < nll(fitted("temperature", many), fresh) - 0.1


@pytest.mark.slow
@pytest.mark.parametrize("name, theirs", [("structured-vector", "svs"), ("structured-matrix", "sms")])
def test_structured_scaling_agrees_with_probmetrics(name, theirs):
    from probmetrics.calibrators import get_calibrator

    torch.manual_seed(0)
    split = drawn(2000, classes=4, sharpness=1.5, bias=1)
    probabilities = split.logits.double().softmax(1).numpy()
    expected = get_calibrator(theirs).fit(probabilities, split.labels.numpy()).predict_proba(probabilities)
    # It also mixes in a little of the uniform distribution.
    assert abs(fitted(name, split)(split.logits).softmax(1).detach().numpy() - expected).mean() < 2e-3


def test_a_temperature_for_each_input_suits_clean_and_shifted_rows_at_once():
    torch.manual_seed(0)
    clean, shifted = ([drawn(1500, sharpness=s, distance=d) for _ in range(2)] for s, d in ((1.5, 1), (4, 2)))
    each, one = (fitted(name, clean[0], shifted[0]) for name in ("input-temperature", "shift-temperature"))
    for fit, fresh in (clean, shifted):
        assert nll(each, fresh) < nll(fitted("temperature", fit), fresh) + 0.025 < nll(one, fresh)
    wild = each(clean[1].logits, 1e6 * clean[1].features)
    assert wild.isfinite().all() and torch.equal(wild.argmax(1), clean[1].logits.argmax(1))


def test_halves_keep_groups_whole_and_do_not_follow_the_labels():
    split = replace(drawn(100), groups=torch.arange(100) // 4)
    first, second = split.halves()
    assert (len(first), len(second)) == (52, 48) and not torch.isin(split.groups[first], split.groups[second]).any()
    assert torch.equal(replace(split, labels=split.labels.flip(0)).halves()[0], first)
