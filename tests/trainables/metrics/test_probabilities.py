import pytest
import torch

from trainables import InputError, TemperatureScaling, evaluate
from trainables.calibrators.base import Predictions
from trainables.metrics.evaluation import score_logits

RANDOM = torch.Generator().manual_seed(0)
PROBABILITIES = (2 * torch.randn(300, 3, generator=RANDOM)).softmax(1)
LABELS = PROBABILITIES.multinomial(1, generator=RANDOM)[:, 0]


@pytest.mark.parametrize("values", [PROBABILITIES, 100 * PROBABILITIES, PROBABILITIES.round(decimals=2)])
@pytest.mark.parametrize("action", [evaluate, TemperatureScaling().fit])
def test_probabilities_are_not_taken_for_logits(action, values):
    with pytest.raises(InputError, match="Pass their logarithm"):
        action(values, LABELS)


def test_a_networks_own_outputs_may_look_like_probabilities():
    same = PROBABILITIES.log_softmax(1)
    assert score_logits(PROBABILITIES, LABELS) == pytest.approx(evaluate(same, LABELS), abs=1e-5)
    (own := TemperatureScaling()).fit_splits([Predictions(PROBABILITIES, LABELS, None)])
    (plain := TemperatureScaling()).fit(same, LABELS)
    assert own.temperature == plain.temperature < 1
