import math

import pytest
import torch

from trainables import evaluate
from trainables.contest.bootstrap import Resampling, ensemble_by_seed, paired_interval
from trainables.contest.combining import averaged
from trainables.metrics.evaluation import Outcomes, Scorer
from trainables.metrics.names import METRICS
from trainables.metrics.weights import Weights

RUNS = 300
SOURCES = 150
SEEDS = 3


def simulate(random, sources, seeds, seed_noise, copies=1):
    """Labels, and two overconfident methods' logits. Seeds differ in temperature, and in each prediction."""
    truth = 1.5 * torch.randn(sources, 3, generator=random)
    labels = truth.softmax(1).multinomial(1, generator=random)[:, 0]
    sharpness = torch.tensor([3.0, 5.0])[:, None] * (seed_noise * torch.randn(2, seeds, generator=random)).exp()
    logits = sharpness[..., None, None] * (truth + 0.3 * torch.randn(2, seeds, sources, 3, generator=random))
    return labels.repeat(copies), logits.repeat(1, 1, copies, 1)


def differences(counts, lots, labels, logits, metric):
    """Seeds x draws."""
    first, second = (
        torch.stack([Scorer(Outcomes.of(z, labels), Weights.of(counts, lots)).score(metric) for z in own])
        for own in logits
    )
    return first - second


@pytest.mark.slow
@pytest.mark.parametrize(
    "metric, seed_noise, copies", [("nll", 0.2, 1), ("accuracy", 0, 1), ("ece", 0.05, 1), ("nll", 0, 5)]
)
def test_intervals_cover_at_about_their_stated_rate(metric, seed_noise, copies):
    """In the last case each source has five copies, and resampling rows would cover about 60% of the time."""
    random = torch.Generator().manual_seed(0)
    once = torch.ones(1, 1, dtype=torch.float64)

    def observed(labels, logits):
        return differences(once, torch.zeros_like(labels), labels, logits, metric)[:, 0]

    truth = float(torch.cat([observed(*simulate(random, 2000, 10, seed_noise)) for _ in range(60)]).mean())
    resampling = Resampling({"test": torch.arange(SOURCES).repeat(copies)}, draws=200)
    covered = 0
    for _ in range(RUNS):
        labels, logits = simulate(random, SOURCES, SEEDS, seed_noise, copies)
        draws = differences(resampling.weights["test"].counts, resampling.lot_of_row, labels, logits, metric)
        interval = paired_interval(observed(labels, logits).tolist(), draws, resampling.lots)
        covered += interval.low <= truth <= interval.high
    assert 0.92 <= covered / RUNS <= 0.99


@pytest.mark.parametrize("metric", METRICS)
def test_a_draw_scores_what_the_drawn_rows_would(metric):
    labels, logits = simulate(torch.Generator().manual_seed(0), 900, 1, 0)
    resampling = Resampling({"test": torch.arange(900)}, draws=2)
    rows = torch.arange(900).repeat_interleave(resampling.weights["test"].counts[1][resampling.lot_of_row].long())
    tolerance = 0.03 if metric in ("adaece", "kse", "smece") else 1e-9  # these keep the whole sample's bins
    expected = evaluate(logits[0, 0, rows], labels[rows])[metric]
    assert float(Scorer.of(logits[0, 0], labels, weights=resampling.weights["test"]).score(metric)[1]) == pytest.approx(
        expected, tolerance
    )


@pytest.mark.parametrize("metric", METRICS)
def test_a_draw_of_every_lot_once_gives_the_plain_score(metric):
    labels, logits = simulate(torch.Generator().manual_seed(0), 900, 1, 0)
    weights = Weights.of(torch.ones(1, 7, dtype=torch.float64), torch.arange(900) % 7)
    tolerance = 0.01 if metric == "kse" else 1e-9  # lots get 200 steps
    expected = evaluate(logits[0, 0], labels)[metric]
    assert float(Scorer.of(logits[0, 0], labels, weights=weights).score(metric)) == pytest.approx(expected, tolerance)


def test_one_group_says_nothing():
    interval = paired_interval([0.5], torch.full((1, 10), 0.5), lots=1)
    assert interval.margin == math.inf and interval.holds_zero


@pytest.mark.slow
@pytest.mark.parametrize("members", [2, 3])
def test_an_ensembles_interval_covers_what_other_seeds_would_give(members):
    random = torch.Generator().manual_seed(0)

    def scores(sources, counts, lots):
        labels, logits = simulate(random, sources, SEEDS, 0.2)
        lots = torch.zeros_like(labels) if lots is None else lots
        networks = [averaged(list(logits[0, :members])), *logits[0]]
        return torch.stack([Scorer(Outcomes.of(z, labels), Weights.of(counts, lots)).score("nll") for z in networks])

    once = torch.ones(1, 1, dtype=torch.float64)
    truth = float(torch.stack([scores(1000, once, None)[0] for _ in range(300)]).mean())
    resampling = Resampling({"test": torch.arange(1000)}, draws=50)
    counts = torch.cat([torch.ones(1, 1000), resampling.weights["test"].counts])
    covered = 0
    for _ in range(150):
        ensemble, *singles = scores(1000, counts, resampling.lot_of_row)
        by_seed = ensemble_by_seed(ensemble, (torch.stack(singles) - sum(singles) / SEEDS)[:members], SEEDS)
        interval = paired_interval(by_seed[:, 0].tolist(), by_seed[:, 1:], resampling.lots)
        covered += interval.low <= truth <= interval.high
    assert covered / 150 >= 0.9
