"""`calibrate` on scores as people have them, and the decisions that follow."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, softmax

import peacock
from tests.helpers.problems import drawn, nll
from trainables.data.splitting import Folds
from trainables.support.seeding import generator

pytestmark = [pytest.mark.quick, pytest.mark.filterwarnings("ignore::UserWarning")]


def patients(rows=900):
    random = np.random.default_rng(0)
    truth = random.normal(-1, 1.5, rows)
    labels = np.where(random.random(rows) < expit(truth), "ill", "well")
    return pd.DataFrame({"label": labels, "probability": expit(2 * truth + 1).round(3)})


def calibrated(path, **keywords):
    result = peacock.calibrate(path, calibrators="platt", **{"positive": "ill"} | keywords)
    return result.bundle.calibrate(probabilities=[0.0, 0.2, 0.9, 1.0])[:, result.bundle.classes.index("ill")]


def percent(table, sign):
    return table.assign(probability=[f"{100 * p:.1f}{sign}" for p in table["probability"]])


@pytest.mark.parametrize(
    "text",
    [
        lambda t: t.to_csv(sep=";", decimal=",", index=False),
        lambda t: "Scores, May\n\n" + t.rename(columns=str.upper).to_csv(sep="\t").replace("\n", "\r\n\r\n"),
        lambda t: percent(t, " %").to_csv(index=False),
        lambda t: percent(t, "").to_csv(index=False),
        lambda t: (
            t.assign(**{"P (ill)": t["probability"], "p(Well)": 1 - t["probability"], "class": "x", "confidence": 1})
            .drop(columns="probability")
            .to_csv(index=False)
        ),
    ],
)
def test_every_way_of_saving_gives_one_calibrator(tmp_path, text):
    (path := tmp_path / "scores.csv").write_text(text(patients()), newline="")
    expected = calibrated(patients())
    assert 0 < expected[0] < expected[1] < expected[2] < expected[3] < 1
    assert calibrated(path) == pytest.approx(expected, abs=1e-4)


def test_the_name_and_not_the_range_says_that_values_are_logits():
    table = patients().rename(columns={"probability": "logit"})
    bundle = peacock.calibrate(table, positive="ill", calibrators="none").bundle
    assert bundle.calibrate([0.5])[0] == pytest.approx([1 - expit(0.5), expit(0.5)])


@pytest.mark.parametrize(
    "change, flags, message",
    [
        (lambda t: t, [], "Say whether the scores are for 'ill' or 'well'"),
        (lambda t: t, ["--positive=il"], "Did you mean 'ill'"),
        (lambda t: t.rename(columns={"probability": "score"}), [], "data.probability_column=NAME"),
        (lambda t: t.assign(logit=0), [], "several kinds"),
        (lambda t: t.assign(probability=[*t["probability"][1:], 7]), [], "neither fractions nor percentages"),
        (lambda t: t.assign(probability=[None, *t["probability"][1:]]), [], "line 2: '' in probability is no number"),
        (lambda t: t.assign(label=[None, *t["label"][1:]]), [], "line 2: no label"),
        (lambda t: t.assign(label=["x", *t["label"][1:]]), [], "the labels have 3"),
        (
            lambda t: t.assign(split=["val", "test"] * 450, group=np.arange(900) // 2),
            ["--positive=ill"],
            "a group has rows in test",
        ),
    ],
)
def test_refused(run, change, flags, message):
    change(patients()).to_csv("s.csv", index=False)
    assert message in run("calibrate", "s.csv", *flags, status=2)[1]
    assert not Path("s-calibrator").exists()


@pytest.mark.slow
def test_from_a_table_to_a_report_and_decisions(run):
    table = patients(3000).assign(site=["<b>Oslo", "Bergen", "=Tromso"] * 1000, patient=np.arange(3000) // 2)
    table.to_csv("s.csv", index=False)
    told = json.loads(run("calibrate", "s.csv", "--positive=ILL", "--json")[0])
    assert {"platt", "beta", "isotonic"} < set(told["calibrators"]) and told["calibrators"]["none"]["auroc"] > 0.75
    assert told["calibrators"][told["chosen"]]["slope"] == pytest.approx(1, abs=0.15)
    page = Path("s-calibrator/report.html").read_text()
    assert all(text in page for text in ("Detecting ill", "site &lt;b&gt;Oslo", "Risk against coverage"))
    assert "in 500 independent groups" in Path("s-calibrator/model-card.md").read_text()

    for _ in range(2):
        run("predict", "s-calibrator", "s.csv", "--coverage=0.9", "--max-error=0.15", "--out=p.csv")
    predicted = pd.read_csv("p.csv")
    assert list(predicted) == ["input", "class", "confidence", "p(well)", "p(ill)", "set", "accepted"]
    covered = [label in own.split("|") for label, own in zip(table["label"], predicted["set"], strict=True)]
    assert np.mean(covered) == pytest.approx(0.9, abs=0.03)
    assert predicted["accepted"].any() and (predicted["class"] != table["label"])[predicted["accepted"]].mean() < 0.15
    out, err = run("predict", "s-calibrator", "s.csv", "--max-error=0.0001")
    assert "cannot certify" in err and not pd.read_csv(io.StringIO(out))["accepted"].any()
    assert "between 0 and 1" in run("predict", "s-calibrator", "s.csv", "--coverage=90", status=2)[1]
    assert "no features" in run("predict", "s-calibrator", "s.csv", "--unfamiliar", status=2)[1]


@pytest.mark.slow
def test_the_rows_that_set_a_guarantee_fit_and_choose_nothing():
    logits, labels = drawn(np.random.default_rng(0), 600, 3, sharpness=3)
    first = peacock.calibrate(labels, logits=logits).bundle
    reserved = Folds.deal(torch.zeros(600).long(), torch.arange(600), 3, generator("reserved")).of_row.numpy() == 2
    second = peacock.calibrate(np.where(reserved, (labels + 1) % 3, labels), logits=logits).bundle
    assert np.array_equal(first.calibrate(logits), second.calibrate(logits))
    assert second.sets(first.calibrate(logits)).sum() > first.sets(first.calibrate(logits)).sum()


@pytest.mark.slow
def test_priors_given_or_estimated(run):
    logits, labels = drawn(np.random.default_rng(0), 9000, 2)
    peacock.calibrate(labels[:3000], logits=logits[:3000], classes=["a", "b"], out="c")
    kept = np.flatnonzero((labels == 0) | (np.arange(9000) % 8 == 0))
    np.save("new.npy", logits[kept])
    np.save("same.npy", logits[3000:])
    share = labels[kept].mean()
    plain = nll(softmax(logits[kept], 1), labels[kept])
    for flags in ([f"--priors=B={share}"], ["--priors=estimate", "--data=new.npy"]):
        out, err = run("calibrate", "c", *flags, "--out=shifted")
        bundle = peacock.load_bundle("shifted")
        assert nll(bundle.calibrate(logits[kept]), labels[kept]) < 0.8 * plain and "Class frequencies: a 8" in out
        assert "guarantees were for the old" in err
    with pytest.raises(peacock.InputError, match="holds no guarantee"):
        bundle.threshold()
    assert "no clear change" in run("calibrate", "c", "--priors=estimate", "--data=same.npy", "--out=same")[1]
    assert np.array_equal(*(peacock.load_bundle(name).calibrate(logits) for name in ("c", "same")))
    for priors, message in {
        "a=0.5,b=0.2": "sum to 0.7",
        "a=1,c=1": "class 'c'",
        "a": "Write --priors",
        "estimate": "unlabelled --data",
    }.items():
        assert message in run("calibrate", "c", f"--priors={priors}", status=2)[1]
