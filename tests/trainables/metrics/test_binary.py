import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics

from trainables.metrics.binary import SCORES, THRESHOLDS, Binary

RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.normal(-1, 1.5, 800)
POSITIVE = RANDOM.random(800) < expit(TRUTH)
LOG_ODDS = (2 * TRUTH + 0.55).round(1) + 0.01
BINARY = Binary(LOG_ODDS, POSITIVE)


def test_ranking_scores_agree_with_scikit_learn_under_ties():
    scores = BINARY.scores()
    assert scores["auroc"] == pytest.approx(metrics.roc_auc_score(POSITIVE, LOG_ODDS))
    assert scores["average_precision"] == pytest.approx(metrics.average_precision_score(POSITIVE, LOG_ODDS))


@pytest.mark.slow
def test_slope_and_intercept_agree_with_statsmodels():
    import statsmodels.api as sm

    scores = BINARY.scores()
    outcomes = POSITIVE.astype(float)
    assert scores["slope"] == pytest.approx(
        sm.GLM(outcomes, sm.add_constant(LOG_ODDS), sm.families.Binomial()).fit().params[1]
    )
    assert scores["intercept"] == pytest.approx(
        sm.GLM(outcomes, np.ones(800), sm.families.Binomial(), offset=LOG_ODDS).fit().params[0]
    )


@pytest.mark.slow
def test_net_benefit_agrees_with_dcurves():
    from dcurves import dca

    table = pd.DataFrame({"outcome": POSITIVE, "risk": expit(LOG_ODDS)})
    theirs = dca(table, "outcome", ["risk"], list(THRESHOLDS[::7])).groupby("model")["net_benefit"]
    assert BINARY.net_benefit().value[::7] == pytest.approx(theirs.get_group("risk").to_numpy())
    assert BINARY.treat_all()[::7] == pytest.approx(theirs.get_group("all").to_numpy())
    assert BINARY.sensitivity().value[49] == pytest.approx(metrics.recall_score(POSITIVE, LOG_ODDS >= 0))
    assert BINARY.specificity().value[49] == pytest.approx(metrics.recall_score(~POSITIVE, LOG_ODDS < 0))


@pytest.mark.parametrize("name", [*SCORES, "sensitivity", "specificity", "net_benefit"])
def test_copies_within_a_group_do_not_narrow_an_interval(name):
    copied = Binary(LOG_ODDS.repeat(5), POSITIVE.repeat(5), np.arange(800).repeat(5))
    assert np.array(getattr(copied, name)()) == pytest.approx(np.array(getattr(BINARY, name)()), abs=0.01, rel=0.02)


def test_ten_positives_that_are_all_found_leave_room_for_misses():
    """The exact binomial interval starts at 0.69."""
    is_positive = np.arange(500) < 10
    value, low, high = (own[49] for own in Binary(4.0 * is_positive - 2, is_positive).sensitivity())
    assert (value, high) == (1, 1) and low == pytest.approx(0.69, abs=0.03)


@pytest.mark.parametrize("groups", [np.arange(800) % 3, np.arange(800).clip(600)], ids=["three", "one large"])
def test_too_few_groups_give_no_interval(groups):
    binary = Binary(LOG_ODDS, POSITIVE, groups)
    for name in (*SCORES, "sensitivity", "specificity", "net_benefit"):
        value, low, high = getattr(binary, name)()
        assert np.isfinite(value).all() and np.isnan([low, high]).all()


def test_a_calibrated_models_ece_lies_in_its_interval_and_so_does_zero():
    value, low, high = Binary(TRUTH, POSITIVE).positive_ece()
    assert 0 == low < value < high


def test_one_class_has_no_auroc_or_slope():
    scores = Binary(LOG_ODDS, np.zeros(800, bool)).scores()
    assert np.isnan([scores["auroc"], scores["slope"]]).all()
