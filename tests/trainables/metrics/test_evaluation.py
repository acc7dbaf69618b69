import pytest
import torch

from trainables import InputError, evaluate
from trainables.metrics import evaluation as metrics
from trainables.metrics.bins import Bins, equal_width_edges
from trainables.metrics.names import METRICS


def from_probabilities(rows):
    return torch.tensor(rows, dtype=torch.float64).log()


def test_full_confidence_falls_in_the_last_bin():
    assert evaluate(from_probabilities([[0.95, 0.05], [1, 0]]), [0, 1])["ece"] == pytest.approx(0.475)


def test_zero_probability_falls_in_the_first_bin():
    positive = torch.tensor([1.0, 1, 1, 1, 0]).double()
    labels = torch.tensor([0, 0, 1, 1, 1])
    bins = Bins.of(positive, labels.double(), equal_width_edges(2))
    assert bins.total(bins.gap.abs()) / 5 == pytest.approx(0.6)
    assert evaluate(torch.stack([1 - positive, positive], 1).log(), labels, bins=2)["sce"] == pytest.approx(0.6)


@pytest.mark.parametrize("seed", range(20))
def test_properties(seed, monkeypatch):
    torch.manual_seed(seed)
    n = int(torch.randint(1, 200, ()))
    classes = int(torch.randint(2, 12, ()))
    logits = (torch.randn(n, classes).double() * 3).round(decimals=seed % 3)  # rounding makes ties
    labels = torch.randint(classes, (n,))
    scores = evaluate(logits, labels)

    assert tuple(scores) == (*METRICS, "ece_floor")
    assert 0 <= scores["oe"] <= scores["ece"] + 1e-12 <= scores["mce"] + 2e-12 <= 1 + 2e-12
    assert scores["nll"] == pytest.approx(float(torch.nn.functional.cross_entropy(logits, labels)))
    assert all(evaluate(logits, labels, only=name) == {name: value} for name, value in scores.items())
    odds = (logits - logits.amax(1, keepdim=True)).exp()
    columns = zip(
        (odds / odds.sum(1, keepdim=True)).T.contiguous(), torch.eye(classes).double()[:, labels], strict=True
    )
    by_class = [Bins.of(*column, equal_width_edges(15)) for column in columns]
    assert scores["sce"] == pytest.approx(sum(bins.total(bins.gap.abs()) for bins in by_class) / n / classes)
    order = torch.randperm(n)
    assert evaluate(logits[order].numpy(), labels[order].numpy()) == pytest.approx(scores)
    monkeypatch.setattr(metrics, "_CHUNK_VALUES", 40)
    assert evaluate(logits, labels) == pytest.approx(scores)


def test_calibrated_predictions_score_near_zero():
    torch.manual_seed(0)
    logits = torch.randn(200_000, 4) * 2
    scores = evaluate(logits, torch.multinomial(logits.softmax(1), 1)[:, 0])
    assert max(scores[name] for name in ("ece", "adaece", "sce", "kse")) < 0.005


@pytest.mark.parametrize(
    "logits, labels, message",
    [
        ([1.0, 2.0], [0, 1], "N x K logits"),
        ([[1.0, 2.0]], [2], "from 0 to 1"),
        ([[1.0, 2.0]], [0.5], "whole numbers"),
        ([[torch.nan, 2.0]], [0], "NaN"),
    ],
)
def test_bad_input_is_explained(logits, labels, message):
    with pytest.raises(InputError, match=message):
        evaluate(logits, labels)


def test_an_unknown_metric_is_named():
    with pytest.raises(InputError, match="Did you mean 'ece'"):
        evaluate([[1.0, 2.0]], [0], only=["nll", "ECE"])


@pytest.mark.slow
@pytest.mark.parametrize("n, sharpness", [(200, 1), (200, 12), (5000, 3)])
def test_the_floor_is_the_mean_ece_of_labels_drawn_from_the_probabilities(n, sharpness):
    random = torch.Generator().manual_seed(n)
    logits = sharpness * torch.randn(n, 5, generator=random)
    draws = logits.softmax(1).multinomial(200, replacement=True, generator=random)
    scores = [evaluate(logits, labels, only=["ece", "ece_floor"]) for labels in draws.T]
    assert scores[0]["ece_floor"] == pytest.approx(sum(score["ece"] for score in scores) / 200, rel=0.06)


@pytest.mark.slow
@pytest.mark.parametrize("temperature", [0.4, 1, 3])
def test_smooth_ece_is_the_fixed_point_of_its_definition(temperature):
    random = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(1000, 4, generator=random).double()
    labels = logits.softmax(1).multinomial(1, generator=random)[:, 0]
    confidence, predicted = (logits / temperature).softmax(1).max(1)
    bandwidth = evaluate(logits / temperature, labels)["smece"]
    grid = (torch.arange(1000) + 0.5) / 1000
    reflections = torch.stack([sign * confidence + shift for sign in (1, -1) for shift in (-2, 0, 2)])
    kernel = torch.distributions.Normal(reflections, bandwidth).log_prob(grid[:, None, None]).exp().sum(1)
    smoothed = kernel @ (confidence - (predicted == labels).double()) / 1000
    assert float(smoothed.abs().mean()) == pytest.approx(bandwidth, rel=5e-3)
