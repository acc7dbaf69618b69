"""What a calibrator of another model's scores promises, through the names that users have."""

import re
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import peacock
from tests.helpers.problems import drawn
from trainables.shipping.calibration.priors import stated

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("_without_figures")]


@pytest.fixture
def random():
    return np.random.default_rng(0)


def two_classes(random, count, share=0.5, gap=3):
    """Labels, and the calibrated log-odds for a world in which that share is positive."""
    labels = (random.random(count) < share).astype(int)
    return labels, gap * (random.normal(size=count) + gap * (labels - 0.5))


def fitted(*arguments, **keywords):
    return peacock.calibrate(*arguments, calibrators="temperature", **keywords)


def said(action):
    with warnings.catch_warnings(record=True, action="always") as caught:
        action()
    return " ".join(str(warning.message) for warning in caught)


def test_rows_marked_train_neither_fit_nor_certify(random):
    labels, odds = two_classes(random, 900)
    table = pd.DataFrame({"label": labels, "logit": odds, "split": "train"})
    with pytest.raises(peacock.InputError, match="marked train"):
        fitted(table)
    table.loc[600:, "split"] = "test"
    result = fitted(table)
    assert (result.fitted_rows, result.test_rows) == (200, 100)


def test_copies_of_scores_count_once_and_natural_repeats_all_count(random):
    labels, odds = two_classes(random, 300, gap=2)
    assert fitted(labels.repeat(5), logits=odds.repeat(5)).test_rows == 100
    labels, odds = two_classes(random, 1500, gap=2)
    assert fitted(labels, probabilities=expit(odds).round(2)).test_rows == 500


def test_test_rows_that_copy_val_certify_nothing(random, tmp_path):
    logits, labels = drawn(random, 600, 3)
    arrays = {"val_logits": logits[:400], "val_labels": labels[:400]}
    np.savez(tmp_path / "m.npz", **arrays, test_logits=logits[300:], test_labels=labels[300:])
    result = fitted(tmp_path / "m.npz")
    assert result.test_rows == 200 and "100 are left out" in " ".join(result.notes)


def test_the_cards_rules_keep_their_promise(random, tmp_path):
    """Nearly every probability is 1 to four digits."""
    labels, odds = two_classes(random, 9000, gap=7)
    bundle = peacock.calibrate(labels[:3000], logits=odds[:3000], calibrators="none", out=tmp_path / "c").bundle
    card = (tmp_path / "c/model-card.md").read_text().replace("\\", "")
    of_label = bundle.calibrate(odds[3000:])[np.arange(6000), labels[3000:]]
    rules = re.findall(r"probability of at least (\S+) hold the true one (\d+)%", card)
    assert len(rules) == 3 and all(
        (of_label >= float(cutoff)).mean() > int(share) / 100 - 0.02 for cutoff, share in rules
    )


def test_a_guarantee_that_neglects_a_rare_class_says_so(random, tmp_path):
    labels, odds = two_classes(random, 4500, share=0.025, gap=1)
    bundle = fitted(labels, logits=odds + np.log(0.025), out=tmp_path / "c").bundle
    probabilities = bundle.calibrate(odds + np.log(0.025))
    for action in (lambda: bundle.threshold(0.05), lambda: bundle.sets(probabilities, 0.9)):
        assert re.search(r"\d+ of the \d+ held-out examples of '1'.*--by-class", said(action))
    assert not said(lambda: bundle.sets(probabilities, 0.9, by_class=True))
    assert all("by-class" in (tmp_path / "c" / name).read_text() for name in ("model-card.md", "report.html"))


def test_under_new_frequencies_sets_are_made_by_class_and_the_threshold_is_withheld(random):
    labels, odds = two_classes(random, 6000, share=0.1, gap=2)
    bundle = fitted(labels, logits=odds + np.log(1 / 9)).bundle
    assert bundle.decide(odds + np.log(1 / 9), max_error=0.05)["accepted"].mean() > 0.5
    labels, odds = two_classes(random, 2000, share=0.8, gap=2)
    decisions = bundle.decide(odds + np.log(1 / 9), max_error=0.05, coverage=0.9)
    assert "class frequencies have changed" in decisions.attrs["notes"][0] and not decisions["accepted"].any()
    assert np.mean([str(label) in own.split("|") for label, own in zip(labels, decisions["set"], strict=True)]) > 0.87


@pytest.mark.slow
def test_frequencies_are_not_estimated_by_a_weak_model_nor_under_drift(random, tmp_path):
    for name, gap in (("weak", 0.5), ("good", 3)):
        labels, odds = two_classes(random, 3000, gap=gap)
        fitted(labels, logits=odds, out=tmp_path / name)
    with pytest.raises(peacock.InputError, match="too weak"):
        peacock.calibrate(tmp_path / "weak", priors="estimate", data=two_classes(random, 2000, 0.1, 0.5)[1])
    odds = two_classes(random, 2000, 0.1)[1]
    with pytest.raises(peacock.InputError, match="drifted"):
        peacock.calibrate(tmp_path / "good", priors="estimate", data=odds / 3 + 2)
    assert peacock.calibrate(tmp_path / "good", priors="estimate", data=odds).priors["1"] == pytest.approx(
        0.1, abs=0.02
    )


@pytest.mark.parametrize("title", ["{}", "p({})", "Prob_{}"])
def test_named_columns_are_matched_by_name(random, title):
    logits, labels = drawn(random, 600, 3)
    classes = ["neg", "neutral", "pos"]
    frame = pd.DataFrame(softmax(logits, 1), columns=map(title.format, classes))
    turned = frame.iloc[:, [2, 0, 1]]
    names = np.array(classes)[labels]
    expected = fitted(labels, probabilities=frame.to_numpy()).bundle.calibrate(frame.to_numpy())
    bundles = [
        fitted(labels, probabilities=frame).bundle,
        fitted(names, probabilities=frame).bundle,
        fitted(names, probabilities=turned, classes=classes).bundle,
        fitted(names, probabilities=frame.to_numpy(), classes=classes).bundle,
    ]
    for bundle in bundles:
        for scores in (turned, turned.to_dict("list"), turned.to_dict("records"), frame.to_numpy()):
            assert np.allclose(bundle.calibrate(scores), expected, atol=1e-5)
        assert np.allclose(bundle.calibrate(turned.iloc[5]), expected[5:6], atol=1e-5)
    with pytest.raises(peacock.InputError):
        bundles[1].calibrate(frame.set_axis([title.format("pos"), "b", "c"], axis=1))


def test_one_column_that_is_named_after_a_class_is_that_classes(random):
    labels, odds = two_classes(random, 600)
    frame = pd.DataFrame({"no": expit(-odds), "yes": expit(odds)})
    bundle = fitted(np.array(["no", "yes"])[labels], probabilities=frame["yes"]).bundle
    assert np.allclose(bundle.calibrate(frame["no"]), bundle.calibrate(frame["yes"]), atol=1e-4)


def test_a_class_with_a_bar_is_one_class_in_a_set(random):
    logits, labels = drawn(random, 600, 3)
    bundle = fitted(labels, logits=logits, classes=["a|b", "a", "b"]).bundle
    assert list(bundle.decide([[9, 0, 0], [0, 9, 9]], coverage=0.9)["set"]) == ['"a|b"', "a|b"]


def test_priors_name_their_classes_as_costs_do():
    manifest = SimpleNamespace(classes=("<=50K", "Paris, Texas", "other"))
    assert stated("<=50k=20%, Paris, Texas=0.5", manifest) == pytest.approx([0.2, 0.5, 0.3])
