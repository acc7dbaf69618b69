"""A column of scores is read as what it is, and later as it was at first."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

import peacock

pytestmark = [
    pytest.mark.quick,
    pytest.mark.usefixtures("_without_figures"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]

_RANDOM = np.random.default_rng(0)
P = expit(_RANDOM.normal(0, 2.5, 400)).round(4)
Y = (_RANDOM.random(400) < P).astype(int)
PREDICTED, CONFIDENCE = (P > 0.5).astype(int), np.maximum(P, 1 - P)


def predicted(run, text, *flags):
    Path("new.csv").write_text(text)
    return pd.read_csv(io.StringIO(run("predict", "c", "new.csv", *flags)[0]))["p(1)"].tolist()


@pytest.mark.parametrize("title", ["probability (%)", "probability"])
def test_percentages_stay_percentages_in_any_batch(run, title):
    peacock.calibrate(pd.DataFrame({"label": Y, title: 100 * P}), calibrators="none", out="c")
    assert predicted(run, f"{title}\n0.8\n") == pytest.approx([0.008])
    assert predicted(run, f"{title}\n0,8\n35\n12 %\n") == pytest.approx([0.008, 0.35, 0.12])
    Path("fractions.csv").write_text(pd.DataFrame({title: P}).to_csv())
    assert "data.percent" in run("predict", "c", "fractions.csv", status=2)[1]
    assert predicted(run, f"{title}\n0.8\n", "--set=data.percent=false") == pytest.approx([0.8])


def test_fractions_stay_fractions_in_any_batch(run):
    table = pl.DataFrame({"label": Y, "risk": P})
    peacock.calibrate(table, calibrators="none", out="c", set={"data.probability_column": "risk"})
    assert predicted(run, "risk\n0.8\n") == pytest.approx([0.8])
    assert predicted(run, "probability (%)\n0.8\n") == pytest.approx([0.008])
    Path("mixed.csv").write_text("risk\n0.8\n35\n")
    assert "0.8 could be either" in run("predict", "c", "mixed.csv", status=2)[1]


@pytest.mark.slow
def test_a_score_has_one_answer_in_any_batch_container_and_order(run):
    everyone = pd.DataFrame({"label": Y, "site": "Oslo", "probability (%)": (100 * P).round(3)})
    bundle = peacock.calibrate(everyone, calibrators="platt", out="c").bundle
    answers = bundle.calibrate(probabilities=P)[:, 1]
    random = np.random.default_rng(1)
    for members in (P.argsort()[:1], P.argsort()[:3], random.permutation(400)[:1], random.permutation(400)[:30]):
        table = everyone.iloc[members, random.permutation(3)]
        expected = pytest.approx(answers[members], abs=1e-5)
        for container in (table, table.astype(str), pl.from_pandas(table)):
            assert bundle.calibrate(container)[:, 1] == expected
        assert bundle.decide(table)["p(1)"].to_numpy() == expected
        for form in ({}, {"sep": ";", "decimal": ","}, {"sep": "\t", "decimal": ","}):
            assert predicted(run, table.to_csv(**form)) == expected
        table.to_excel("new.xlsx")
        table.to_parquet("new.parquet")
        for name in ("new.xlsx", "new.parquet"):
            assert pd.read_csv(io.StringIO(run("predict", "c", name)[0]))["p(1)"].to_numpy() == expected


@pytest.mark.parametrize(
    "columns, flags",
    [
        ({"target": Y, "prediction_label": PREDICTED, "prediction_score": CONFIDENCE}, []),
        ({"y_true": Y, "label": np.array(["NEGATIVE", "POSITIVE"])[PREDICTED], "score": CONFIDENCE}, []),
        ({"label": Y, "prediction": [f"LABEL_{n}" for n in PREDICTED], "score": CONFIDENCE}, []),
        ({"label": Y, "class": PREDICTED, "confidence": CONFIDENCE}, []),
        ({"label": Y, "predicted": PREDICTED, "probability": CONFIDENCE}, []),
        ({"label": Y, "predicted": PREDICTED, "score": CONFIDENCE}, ["--set=data.probability_column=score"]),
        ({"churn": Y, "Label": PREDICTED, "Score": CONFIDENCE}, ["--set=data.label_column=churn"]),
        ({"label": Y, "answer": PREDICTED, "score": CONFIDENCE}, ["--set=data.prediction_column=answer"]),
        ({"label": Y, "predicted": PREDICTED, "probability": P}, []),
    ],
)
def test_a_predicted_class_and_its_score_give_both_probabilities(run, columns, flags):
    table = pd.DataFrame(columns)
    table.to_csv("s.csv", index=False)
    settings = [flag.removeprefix("--set=") for flag in flags]
    result = peacock.calibrate("s.csv", calibrators="none", out="c", set=settings)
    assert result.scores["none"]["accuracy"] == pytest.approx(np.mean(Y == PREDICTED), abs=0.04)
    assert predicted(run, table.iloc[:5, 1:].to_csv(index=False)) == pytest.approx(P[:5], abs=1e-4)


@pytest.mark.parametrize(
    "columns, message",
    [
        ({"label": Y, "score": CONFIDENCE}, "probability of the predicted class.*data.prediction_column=NAME"),
        ({"label": Y, "answer": PREDICTED, "probability": CONFIDENCE}, "never below a half, whichever class 'answer'"),
        ({"label": Y, "predicted": PREDICTED, "score": P}, "the likelier of two classes has at least a half"),
        ({"label": np.arange(400) % 3, "predicted": PREDICTED, "score": CONFIDENCE}, "enough for two classes"),
        ({"label": Y, "predicted": "maybe", "score": CONFIDENCE}, "predicts maybe, but the classes are 0, 1"),
    ],
)
def test_a_score_that_is_unclear_is_refused_with_its_cause(columns, message):
    with pytest.raises(peacock.InputError, match=message):
        peacock.calibrate(pd.DataFrame(columns))
