"""Costs, a threshold and a certified recall, and the columns that are kept beside them."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from scipy.stats import binom

import peacock
from tests.helpers.problems import drawn
from tests.test_stored_formats import extract
from tests.trainables.shipping.calibration.test_score_promises import fitted, two_classes
from trainables.data.layouts.labels import usual_positive
from trainables.shipping.evidence.guarantees import Guarantees, positives_needed
from trainables.shipping.prediction.rules import Costs, Threshold

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("_without_figures")]


def frauds(seed, count, share=0.05):
    labels, odds = two_classes(np.random.default_rng(seed), count, share, gap=2)
    return pd.DataFrame({"label": np.where(labels, "fraud", "ok"), "logit": odds + np.log(1 / 19)})


@pytest.fixture(scope="module")
def bundle():
    return fitted(frauds(0, 8000), positive="fraud").bundle


@pytest.mark.parametrize("classes", [2, 3, 7])
def test_costs_pick_the_class_of_least_expected_cost(classes):
    random = np.random.default_rng(classes)
    for _ in range(20):
        p, costs = random.dirichlet(np.full(classes, 0.3), 500), np.exp(random.normal(0, 2, classes))
        expected = np.stack([np.delete(p * costs, named, 1).sum(1) for named in range(classes)], 1)
        assert np.array_equal(Costs(costs).choose(p), expected.argmin(1))
        for rule in (Costs(costs), Threshold(random.integers(classes), random.random())):
            is_sure = p.max(1) > rule.overruled_up_to
            assert np.array_equal(rule.choose(p)[is_sure], p.argmax(1)[is_sure])


def test_costs_are_read_as_people_write_them():
    classes = ["<=50K", ">50K", "a, b", "1"]
    for given in ("<=50K=5, >50k = 2.5,a, b=3", {"<=50K": 5, ">50K": "2.5", "A, B": 3, 1: 1}):
        assert Costs.parse(given, classes).of_missing.tolist() == [5, 2.5, 3, 1]
    faults = {"20": "CLASS=COST", "1=2,5": "CLASS=COST", "1=0": "above 0", "1=nan": "above 0", "1=much": "above 0"}
    for given, cause in (faults | {"1=2,1=3": "twice", "50K=2": "Unknown class"}).items():
        with pytest.raises(peacock.InputError, match=cause):
            Costs.parse(given, classes)


def test_the_usual_positive_class_is_the_customary_or_the_rare_one():
    assert usual_positive(["yes", "no"], [95, 5]) == usual_positive(["fraud", "ok"], [5, 95]) == 0
    assert usual_positive(["0", "1"], [5, 95]) == usual_positive(["cat", "dog"], [40, 60]) == 1


def of_positives(probabilities, groups=None):
    return Guarantees.of(np.stack([1 - probabilities, probabilities], 1), np.ones(len(probabilities), int), groups)


@pytest.mark.parametrize("count, recall", [(21, 0.9), (22, 0.9), (100, 0.9), (500, 0.8), (300, 0.99), (40, 0.5)])
def test_a_recall_allows_the_misses_that_an_exact_binomial_test_does(count, recall):
    ladder = np.arange(1, count + 1) / (count + 1)
    allowed = (binom.cdf(np.arange(count), count, 1 - recall) <= 0.1).sum()
    assert of_positives(ladder).recall_threshold(1, recall) == pytest.approx(allowed / (count + 1), rel=1e-4)
    assert (allowed > 0) == (count >= positives_needed(recall))


@pytest.mark.slow
@pytest.mark.parametrize("largest", [1, 5, 20])
def test_a_certified_recall_holds_as_often_as_it_states(largest):
    """A sixth of the groups are large and harder, and a group's rows are much alike."""
    random = np.random.default_rng(largest)

    def positives(count):
        sizes = np.where(random.random(count) < 1 / 6, largest, 1)
        groups = np.arange(count).repeat(sizes)
        return expit((random.normal(size=count) - (sizes > 1))[groups] + 0.3 * random.normal(size=len(groups))), groups

    population = np.sort(positives(200_000)[0])
    thresholds = [of_positives(*positives(300)).recall_threshold(1, 0.9) for _ in range(500)]
    recalls = 1 - np.searchsorted(population, thresholds) / len(population)
    assert (recalls < 0.9).mean() <= 0.11 and np.median(recalls) < 0.97


def test_each_rule_names_the_rare_class_and_leaves_the_probabilities(bundle):
    new = frauds(1, 4000)
    plain = bundle.decide(new)
    by_cost, by_threshold = bundle.decide(new, costs={"fraud": 19}), bundle.decide(new, threshold=0.05)
    assert by_cost.equals(by_threshold) and by_cost.iloc[:, 3:].equals(plain.iloc[:, 3:])
    is_called = by_cost["class"] == "fraud"
    assert is_called.equals(plain["p(fraud)"] >= 0.05)
    assert np.array_equal(by_cost["confidence"], np.where(is_called, plain["p(fraud)"], plain["p(ok)"]))
    found = bundle.decide(new, min_recall=0.9)
    assert not found.attrs["notes"] and (found["class"] == "fraud").mean() < 0.5
    assert (found["class"][new["label"] == "fraud"] == "fraud").mean() > 0.88
    assert bundle.decide(new[:1], min_recall=0.9).iloc[0].equals(found.iloc[0])


@pytest.mark.parametrize("rule", [{"costs": {"fraud": 50}}, {"threshold": 0.02}, {"min_recall": 0.9}])
def test_the_error_of_accepted_rows_is_that_of_the_class_that_is_named(bundle, rule):
    new = frauds(2, 4000)
    decisions = bundle.decide(new, max_error=0.05, coverage=0.9, **rule)
    is_wrong = decisions["class"] != new["label"]
    assert is_wrong.mean() > 0.1 and is_wrong[decisions["accepted"]].mean() < 0.05 < 0.4 < decisions["accepted"].mean()
    assert decisions["set"].equals(bundle.decide(new, coverage=0.9)["set"])


def test_a_recall_holds_at_new_frequencies_and_is_widened_under_drift(bundle):
    new = frauds(3, 2000, share=0.5)
    decisions = bundle.decide(new, min_recall=0.9)
    assert "the recall is kept" in decisions.attrs["notes"][0] and set(decisions["class"]) == {"fraud", "ok"}
    assert (decisions["class"][new["label"] == "fraud"] == "fraud").mean() > 0.88
    drifted = frauds(4, 2000)[["logit"]] - 4
    decisions = bundle.decide(drifted, min_recall=0.9)
    assert set(decisions["class"]) == {"fraud"} and "--threshold 0.0" in " ".join(decisions.attrs["notes"])
    assert bundle.decide(drifted, costs="fraud=20")["class"].eq("ok").mean() > 0.9


def test_too_few_positives_certify_no_recall():
    decisions = fitted(frauds(0, 600), positive="fraud").bundle.decide(frauds(1, 100), min_recall=0.9)
    assert set(decisions["class"]) == {"fraud"} and "It takes at least 22." in decisions.attrs["notes"][0]


def test_with_more_classes_a_threshold_needs_its_class(bundle):
    logits, labels = drawn(np.random.default_rng(0), 3000, 3)
    three = fitted(labels, logits=logits, classes=["a", "b", "c"]).bundle
    with pytest.raises(peacock.InputError, match="--positive CLASS"):
        three.decide(logits, threshold=0.1)
    named = three.decide(logits, min_recall=0.9, positive="c")["class"].to_numpy()
    assert 0.88 < (named[labels == 2] == "c").mean() < 0.97
    assert np.array_equal(named[named != "c"] == "b", softmax(logits, 1)[named != "c", :2].argmax(1))
    for keywords in ({"threshold": 0.1, "costs": {}}, {"threshold": 10}, {"min_recall": 90}, {"positive": "ok"}):
        with pytest.raises(peacock.InputError):
            bundle.decide(frauds(0, 5), **keywords)


def test_kept_columns_come_through_as_they_are(run, bundle):
    names = ["007", "1.0", "12345678901234567890", "NA", "", "a,b", "-5", "=1+1"]
    new = frauds(1, 8).rename(columns={"label": "class"}).assign(**{"Case ID": names, "file": 1})
    decisions = bundle.decide(new.set_index(np.arange(8) + 10), keep=["Case ID", "class"])
    assert list(decisions)[:3] == ["Case ID", "kept class", "input"] and list(decisions["Case ID"]) == names

    fitted(frauds(0, 600), positive="fraud", out="c")
    new.to_csv("new.csv", index=False)
    for _ in range(2):
        _, err = run("predict", "c", "new.csv", "new.csv", "--keep=case_id,class", "--out=p.csv")
        run("predict", "c", "new.csv", "--keep=case_id,file", "--threshold=0", "--out=p.npz")
    written = pd.read_csv("p.csv", dtype=str, keep_default_na=False)
    assert list(written["case_id"]) == [*names[:-1], "'=1+1"] * 2 and "2 kept cells" in err
    assert list(np.load("p.npz")["case_id"]) == names and set(np.load("p.npz")["class"]) == {"fraud"}
    assert "would be lost" in run("predict", "c", "new.csv", "--out=p.csv", status=2)[1]
    assert "no column 'id'" in run("predict", "c", "new.csv", "--keep=id", status=2)[1]


@pytest.mark.parametrize("stored", ["1-table", "1-two-classes", "1-texts"])
def test_a_released_bundle_decides_and_is_evaluated(run, stored):
    extract(stored)
    data = next(Path().glob("data.*"))
    first = peacock.load_bundle("sweep/best").classes[0]
    out, _ = run("predict", "sweep/best", data, f"--costs={first}=1e12")
    assert set(pd.read_csv(io.StringIO(out), dtype=str)["class"]) == {first}
    assert peacock.load_bundle("sweep/best").evaluate(data).rows


def test_calibrate_scores_the_class_that_its_bundle_detects():
    """The rare class comes first, and no --positive names it."""
    rows = frauds(0, 2000)
    rows = rows.rename(columns={"logit": "logit(fraud)"}).assign(**{"logit(ok)": 0.0})
    result = fitted(rows)
    check = result.bundle.evaluate(rows)
    assert result.bundle.classes == ["fraud", "ok"] and check.positive == "fraud"
    assert result.scores[result.chosen]["average_precision"] == pytest.approx(
        check.scores["average_precision"], abs=0.05
    )
