import re

import numpy as np
import pytest
import torch
from scipy.special import softmax

from tests.helpers.problems import drawn
from trainables.calibrators.adjustment import Adjustment, estimate_priors, frequencies_differ
from trainables.shipping.evidence.guarantees import Guarantees


def problem(seed, rows, classes=4, prior=0.0):
    logits, labels = drawn(np.random.default_rng(seed), rows, classes, prior=prior)
    return softmax(logits, 1), labels


@pytest.mark.parametrize("coverage", [0.8, 0.95])
def test_sets_agree_with_mapie(coverage):
    from mapie.classification import SplitConformalClassifier
    from sklearn.base import BaseEstimator, ClassifierMixin

    class Given(ClassifierMixin, BaseEstimator):
        classes_ = np.arange(4)

        def fit(self, rows, labels):
            return self

        def predict_proba(self, rows):
            return np.asarray(rows)

        def predict(self, rows):
            return np.argmax(rows, 1)

    (held_out, labels), (fresh, _) = problem(0, 999), problem(1, 3000)
    theirs = SplitConformalClassifier(Given(), coverage, "lac", prefit=True).conformalize(held_out, labels)
    ours = fresh >= Guarantees.of(held_out, labels).cutoffs(coverage, 4)
    # It takes the next score up where it rounds a quantile.
    assert (ours == theirs.predict_set(fresh)[1][..., 0]).mean() > 0.998


def test_coverage_holds_overall_and_by_class():
    fresh, truth = problem(0, 20_000, prior=1)
    of_label = fresh[np.arange(len(truth)), truth]
    draws = np.random.default_rng(1).integers(len(truth), size=(300, 300))
    made = [Guarantees.of(fresh[rows], truth[rows]) for rows in draws]
    assert np.mean([of_label >= own.cutoffs(0.9, 4)[truth] for own in made]) == pytest.approx(0.9, abs=0.005)
    covered = np.mean([of_label >= own.cutoffs(0.9, 4, by_class=True)[truth] for own in made], 0)
    assert min(covered[truth == label].mean() for label in range(4)) > 0.89


@pytest.mark.slow
def test_a_certified_threshold_is_seldom_violated_and_still_accepts_much():
    fresh, truth = problem(0, 50_000)
    is_wrong = fresh.argmax(1) != truth
    draws = np.random.default_rng(1).integers(len(truth), size=(200, 2000))
    accepted = [fresh.max(1) >= (Guarantees.of(fresh[r], truth[r]).threshold(0.2, 0.9) or 2) for r in draws]
    assert np.mean([is_wrong[rows].sum() > 0.2 * rows.sum() for rows in accepted]) <= 0.1
    assert np.mean(accepted) > 0.25


def test_the_labels_that_it_asks_for_are_about_enough():
    probabilities = np.tile([0.9, 0.1], (20_000, 1))
    labels = (np.arange(20_000) % 30 == 0).astype(int)
    few = Guarantees.of(probabilities[:90], labels[:90])
    assert few.threshold(0.05, 0.9) is None and "more may not" in few.shortfall(0.01, 0.9)
    asked = int(re.search(r"About ([\d,]+) would", few.shortfall(0.05, 0.9))[1].replace(",", ""))
    assert Guarantees.of(probabilities[:asked], labels[:asked]).threshold(0.05, 0.9) and asked < 3000


def patients(random, count):
    """15% have 20 hard rows each, and the others two easy ones."""
    sizes = np.where(random.random(count) < 0.15, 20, 2)
    groups = np.repeat(np.arange(count), sizes)
    confidence = random.uniform(0.6, 1, len(groups))
    is_wrong = random.random(len(groups)) < (1 - confidence) * np.where(sizes[groups] > 2, 1, 0.05)
    return np.stack([confidence, 1 - confidence], 1), is_wrong.astype(int), groups


def test_with_unequal_groups_the_promises_hold_for_predictions():
    random = np.random.default_rng(0)
    fresh, truth, _ = patients(random, 20_000)
    made = [Guarantees.of(*patients(random, 1000)) for _ in range(60)]
    covered = np.mean([fresh[np.arange(len(truth)), truth] >= own.cutoffs(0.9, 2)[0] for own in made])
    assert 0.895 < covered < 0.915
    accepted = [fresh[:, 0] >= (own.threshold(0.1) or 2) for own in made]
    assert np.mean([truth[rows].sum() > 0.1 * rows.sum() for rows in accepted]) <= 0.1
    assert np.mean(accepted) > 0.3 and "examples in 1,000 independent groups" in made[0].basis


def test_a_threshold_for_each_class_holds_at_any_frequencies():
    probabilities, labels = problem(0, 20_000, classes=2, prior=np.array([2, 0]))
    made = Guarantees.of(probabilities, labels)
    is_wrong = probabilities.argmax(1) != labels

    def worst_error(threshold):
        return max(is_wrong[(labels == k) & (probabilities.max(1) >= threshold)].mean() for k in (0, 1))

    assert worst_error(made.threshold(0.2)) > 0.2
    assert (strict := made.threshold(0.2, each_of=2)) is None or worst_error(strict) <= 0.2
    balanced = Guarantees.of(*problem(0, 20_000, classes=2))
    assert balanced.threshold(0.1, each_of=2) >= balanced.threshold(0.1)


def test_em_finds_new_frequencies():
    probabilities, labels = problem(0, 8000)
    expected = probabilities[4000:].mean(0)
    kept = (labels == 0) | (np.arange(8000) % 5 == 0)
    assert frequencies_differ(probabilities[kept], expected, kept.sum(), 200)
    assert estimate_priors(probabilities[kept], expected) == pytest.approx(
        np.bincount(labels[kept]) / kept.sum(), abs=0.04
    )


@pytest.mark.slow
@pytest.mark.parametrize("prior", [[0, 0, 0, 0], [0, 0], [7, 0]])
def test_old_frequencies_that_are_an_estimate_too_raise_no_alarm(prior):
    probabilities, _ = problem(0, 200_000, len(prior), np.array(prior))
    alarms = [
        frequencies_differ(rows[200:], rows[:200].mean(0), 2000, 200)
        for rows in probabilities[np.random.default_rng(0).integers(200_000, size=(1000, 2200))]
    ]
    assert sum(alarms) <= 4


def test_a_new_temperature_is_shrunk_by_few_labels():
    logits, labels = map(torch.tensor, drawn(np.random.default_rng(0), 5000, 4, sharpness=4))
    assert Adjustment.towards(logits, labels).temperature == pytest.approx(4, rel=0.1)
    right = logits.argmax(1)[:10]
    assert Adjustment.towards(logits[:10], right).temperature > 0.5  # unshrunk, it would be 0
    first, second = Adjustment(temperature=2, bias=(1, 0, 0, 0)), Adjustment(temperature=3, bias=(0, 1, 0, 0))
    assert torch.allclose(first.then(second)(logits), second(first(logits)))
