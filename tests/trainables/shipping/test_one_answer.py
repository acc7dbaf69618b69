"""A row's probabilities depend on that row alone: not on its batch, its container, or the order of the columns."""

import io
import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from mlflow import pyfunc
from mlflow.pyfunc import scoring_server
from openpyxl import load_workbook

from orchestrator import cli
from orchestrator.store.files import LocalStore
from orchestrator.tracking.mlflow_model import save_model
from trainables import InputError, load_bundle

BUNDLE = Path("sweeps/trained/best")
SETTINGS = {"training.weight_decay": 0.001, "data.cross_fit_below": 0}
CONVENTIONS = {
    "plain": (",", "point", "", "%Y-%m-%d"),
    "american": (",", "point", ",", "%m/%d/%Y"),
    "british": ("\t", "point", ",", "%d/%m/%y"),
    "german": (";", "comma", ".", "%d.%m.%Y"),
    "french": (";", "comma", "\N{NARROW NO-BREAK SPACE}", "%d/%m/%Y"),
    "swiss": (";", "point", "'", "%d.%m.%y"),
    "quoted": (",", "comma", "", "%d %b %Y"),
}
"""The delimiter, the decimal mark, the mark between thousands, and the form of dates."""
ALIKE = {("american", "quoted"), ("german", "swiss")}
"""A few rows of the second can be a valid file of the first, and mean something else there."""


def people(random, count):
    """Many of its numbers and dates can be read in two ways once they are text."""
    return pd.DataFrame(
        {
            "ratio": np.where(random.random(count) < 0.1, np.nan, random.uniform(0, 4, count).round(3)),
            "income": random.integers(300, 9000, count),
            "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(0, 700, count), "D"),
            "rooms": random.choice(np.array([1, 2, 3, "4+", None], object), count),
            "smokes": random.choice(["yes", "no"], count),
            "state": random.choice(["Never-married", "Gießen", "None"], count),
        }
    )


def labelled(count=300):
    table = people(np.random.default_rng(0), count)
    signs = [table["ratio"] > 2, table["income"] > 4000, table["day"].dt.month > 6, table["smokes"] == "yes"]
    signs += [table["rooms"] == 2, table["state"] == "None"]
    return table.assign(label=np.where(sum(signs) > 2, "ill", "well"))


def as_text(table, convention):
    delimiter, decimal, thousands, dates = CONVENTIONS[convention]
    marks = str.maketrans({",": thousands, ".": "." if decimal == "point" else ","})
    cells = {name: table[name].map(lambda x: f"{x:,}".translate(marks), "ignore") for name in ("ratio", "income")}
    return table.assign(**cells).to_csv(sep=delimiter, date_format=dates, index=False)


def train(sweep_here, convention):
    Path("trained.csv").write_text(as_text(labelled(), convention))
    return sweep_here(data="trained.csv", set=SETTINGS).bundle


def predicted(run, path, *flags):
    return pd.read_csv(io.StringIO(run("predict", BUNDLE, path, *flags)[0]))[["p(ill)", "p(well)"]].to_numpy()


def served():
    save_model(LocalStore(BUNDLE.parent), Path("logged"))
    return pyfunc.load_model("logged")


def over_http(model, request):
    body, kind = (request, "text/csv") if isinstance(request, str) else (json.dumps(request), "application/json")
    answer = scoring_server.invocations(body.encode(), kind, model, model.metadata.get_input_schema())
    return np.array(json.loads(answer.response)["predictions"])


def in_memory(table):
    """The same rows, as programs hold them."""
    read_back = pd.read_csv(io.StringIO(table.to_csv(index=False)))
    records = table.to_dict("records")
    return [
        table,
        read_back,
        read_back.convert_dtypes(),
        table.assign(
            smokes=table["smokes"] == "yes", day=table["day"].dt.date, state=table["state"].astype("category")
        ),
        table.assign(state=table["state"].str.replace("-", " ")).set_axis([7] * len(table)),
        pl.from_pandas(read_back),
        pl.read_csv(io.StringIO(table.to_csv(index=False)), try_parse_dates=True).lazy(),
        records,
        [{key.upper() if n % 2 else key: cell for key, cell in row.items()} for n, row in enumerate(records)],
        table.to_dict("list"),
        {name: cells.to_numpy() for name, cells in table.astype({"day": "datetime64[ns]"}).items()},
        read_back.convert_dtypes(dtype_backend="pyarrow"),
    ]


@pytest.mark.parametrize("trained_on", ["american", "german"])
def test_a_row_has_one_answer_in_any_batch_container_and_order(
    sweep_here, run, without_ray, capfd, monkeypatch, trained_on
):
    monkeypatch.setattr(sys, "path", [*sys.path])  # loading adds the model's code
    bundle, model = train(sweep_here, trained_on), served()
    random = np.random.default_rng(1)
    everyone = people(random, 40)
    answers = np.concatenate([bundle.predict(row) for row in everyone.to_dict("records")])
    assert np.ptp(answers[:, 0]) > 0.3
    for size in (1, 3, 40):
        members = random.permutation(40)[:size]
        table = everyone.iloc[members, random.permutation(6)]
        expected = pytest.approx(answers[members], abs=1e-6)
        with warnings.catch_warnings(action="error"):
            assert all(bundle.predict(container) == expected for container in in_memory(table))
        assert bundle.decide(table)[["p(ill)", "p(well)"]].to_numpy() == expected
        sent = json.loads(table.to_json(orient="records", date_format="iso"))
        split = {"columns": list(table), "data": [list(row.values()) for row in sent]}
        for body in (
            {"inputs": sent},
            {"dataframe_records": sent},
            {"dataframe_split": split},
            as_text(table, "plain"),
        ):
            assert over_http(model, body) == expected
        table.to_excel("new.xlsx", index=False)
        pd.read_csv(io.StringIO(table.to_csv(index=False)), parse_dates=["day"]).to_parquet("new.parquet")
        assert predicted(run, "new.xlsx") == expected and predicted(run, "new.parquet") == expected
        for convention, (_, decimal, _, dates) in CONVENTIONS.items():
            Path("new.csv").write_text(as_text(table, convention))
            order = "mdy" if dates.startswith("%m") else "dmy"
            flags = [f"--set=data.decimal={decimal}", f"--set=data.date_order={order}"]
            assert predicted(run, "new.csv", *flags) == expected
            if size < 40 and (trained_on, convention) in ALIKE:
                continue
            with without_ray():
                status = cli.main(["predict", str(BUNDLE), "new.csv", "--out=new-answers.csv"])
            message = capfd.readouterr().err
            if status:
                assert convention not in (trained_on, "plain") and (size < 40 or (trained_on, convention) in ALIKE)
                assert "Say which with --set data.d" in message
            else:
                assert pd.read_csv("new-answers.csv")[["p(ill)", "p(well)"]].to_numpy() == expected


def test_doubtful_text_is_read_as_in_training_and_surprises_are_named(sweep_here, run):
    bundle = train(sweep_here, "german")
    row = {"ratio": 1.5, "income": 1234, "day": "2021-03-04", "rooms": 2, "smokes": "yes", "state": "None"}
    expected = pytest.approx(bundle.predict(row)[0], abs=1e-6)
    doubtful = row | {"income": "1.234", "day": "04/03/2021"}
    assert bundle.predict(doubtful)[0] == expected
    with pytest.warns(UserWarning, match=r"'1\.234' in 'income' is read with a decimal comma.*'2\.5' in 'ratio'"):
        assert bundle.predict([doubtful, row | {"ratio": "2.5"}])[0] == expected
    assert bundle.predict([row, row | {"rooms": None}])[0] == expected

    odd = [row | {"state": "Widowed", "income": None}] * 3 + [row | {"ratio": "high", "smokes": None}]
    told = [
        "categories in 'state' that are unseen in training, such as 'Widowed' (3 in all)",
        "3 missing values in 'income', where training had none",
        "1 missing value in 'smokes', where training had none",
        "cells in 'ratio' that are no number, such as 'high' (1 in all)",
    ]
    with pytest.warns(UserWarning) as caught:
        bundle.predict(odd)
    assert [sum(text in str(warning.message) for warning in caught) for text in told] == [1] * 4
    pd.DataFrame(odd).to_csv("odd.csv", index=False)
    message = run("predict", BUNDLE, "odd.csv")[1]
    assert [message.count(f"Note: The input has {text}") for text in told] == [1] * 4
    with pytest.raises(InputError, match="'rooms' holds a list"):
        bundle.predict([row | {"rooms": [2]}])
    with pytest.raises(InputError, match="two columns called 'ratio'"):
        bundle.predict(pd.DataFrame([row]).rename(columns={"ratio": "Ratio"}).assign(RATIO=3))


def test_a_percentage_in_a_workbook_is_the_one_that_it_shows(sweep_here, run):
    shares = np.arange(100)
    table = pd.DataFrame({"share": [f"{share}%" for share in shares], "label": np.where(shares > 50, "ill", "well")})
    table.to_csv("trained.csv", index=False)
    sweep_here(data="trained.csv", set=SETTINGS | {"data.kinds.share": "number"})
    table.assign(share=shares / 100).to_excel("new.xlsx", index=False)
    book = load_workbook("new.xlsx")
    for cell in book.active["A"]:
        cell.number_format = "0%"
    book.save("new.xlsx")
    assert predicted(run, "new.xlsx") == pytest.approx(load_bundle(BUNDLE).predict(table), abs=1e-6)
