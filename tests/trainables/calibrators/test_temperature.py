import math

import pytest
import torch

from trainables import AdaTS, TemperatureScaling, evaluate


def fitted(logits, labels):
    calibrator = TemperatureScaling()
    calibrator.fit(logits, labels)
    return calibrator


@pytest.mark.parametrize("logit, right, expected", [(0.5, 9, 0.5 / math.log(9)), (10, 8, 10 / math.log(4))])
def test_the_temperature_is_the_exact_optimum(logit, right, expected):
    calibrator = fitted(torch.tensor([[logit, 0.0]] * 10), (torch.arange(10) >= right).long())
    assert float(calibrator.temperature) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:The temperature ended")
@pytest.mark.parametrize("seed", range(20))
def test_fitting_never_raises_the_nll(seed):
    torch.manual_seed(seed)
    labels = torch.randint(3, (40,))
    logits = (torch.randn(40, 3) + seed % 4 * torch.eye(3)[labels]).double() * 10.0 ** (seed % 5 - 2)
    assert evaluate(fitted(logits, labels)(logits), labels)["nll"] <= evaluate(logits, labels)["nll"]


def test_a_temperature_on_its_bound_warns():
    with pytest.warns(UserWarning, match="bound, 0.01"):
        fitted(2 * torch.eye(3), torch.arange(3))


@pytest.mark.slow
def test_overconfidence_by_a_factor_of_three_is_undone():
    torch.manual_seed(0)
    features = torch.randn(10_000, 10) * 1.5
    labels = torch.multinomial(features.softmax(1), 1)[:, 0]
    logits = 3 * features
    calib = slice(5000)
    held_out = slice(5000, None)
    assert float(fitted(logits[calib], labels[calib]).temperature) == pytest.approx(3, rel=0.05)

    adats = AdaTS(10, 10, widths=[64, 32, 32], epochs=5)
    adats.fit(logits[calib], labels[calib], features[calib])
    calibrated = adats(logits[held_out], features[held_out])
    assert torch.equal(calibrated.argmax(1), logits[held_out].argmax(1))
    assert evaluate(calibrated, labels[held_out])["nll"] < evaluate(features[held_out], labels[held_out])["nll"] + 0.02
