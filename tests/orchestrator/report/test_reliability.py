import pytest
import torch

from orchestrator.report.drawing import Section
from orchestrator.report.reliability import Curve, points_of
from trainables.calibrators.base import Predictions


@pytest.mark.parametrize("rows, power", [(1, 1), (19, 1), (45, 1), (500, 8), (5000, 0.1)])
def test_every_prediction_is_in_one_point_and_no_point_has_few(rows, power):
    random = torch.Generator().manual_seed(rows)
    predicted = torch.rand(rows, generator=random, dtype=torch.float64) ** power
    happened = torch.bernoulli(predicted, generator=random)
    across, up, shares = points_of(predicted, happened)
    assert [shares @ across, shares @ up] == pytest.approx([predicted.mean().item(), happened.mean().item()])
    assert (shares * rows).round().min() >= min(rows, 20) and list(across) == sorted(across)


@pytest.mark.parametrize("positive", [0, 1])
def test_with_two_classes_the_curve_is_of_the_positive_ones_probability(positive):
    logits = 3 * torch.randn(50, 2, generator=torch.Generator().manual_seed(0))
    curve = Curve.of_rows(Predictions(logits, labels := torch.arange(50) % 2, None), positive)
    assert torch.allclose(curve.predicted, logits.double().softmax(1)[:, positive], atol=1e-6)
    assert torch.equal(curve.happened.bool(), labels == positive)


def test_a_legend_lies_below_the_curves_and_within_the_picture():
    with Section("").panel("Title", "across", "up") as axes:
        for number in range(7):
            axes.plot([0, 1], [0, number], label=f"a site with a long name {number}")
    (legend,) = axes.figure.legends
    box = legend.get_window_extent()
    assert box.y1 < axes.get_window_extent().y0 and 0 <= box.x0 < box.x1 <= axes.figure.bbox.x1
