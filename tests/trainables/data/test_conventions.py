"""A file has one convention for numbers and dates, and each column is read as what it is."""

import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from orchestrator.api.in_memory import as_path
from tests.helpers.reading import load, rows
from trainables import InputError

COUNT = 60
LABELS = ["a", "b"] * (COUNT // 2)
DAYS = [date(2020, 1, 31) + timedelta(9 * n) for n in range(COUNT)]


def saved(folder, delimiter=",", labels=LABELS, **columns):
    table = pd.DataFrame({name: np.resize(np.array(cells, object), len(labels)) for name, cells in columns.items()})
    path = folder / f"{len(list(folder.iterdir()))}.csv"
    table.assign(label=labels).to_csv(path, sep=delimiter, index=False)
    return path


def seen(path, **options):
    """The different values of the first column."""
    data = load(path=path, **options)
    return sorted({round(value, 3) for split in data.splits for value in rows(data, split)[:, 0].tolist()})


def columns_of(data):
    return {column["name"]: column for column in json.loads((data.tokenizer / "columns.json").read_text())["columns"]}


def kinds(path, **options):
    return {name: column["kind"] for name, column in columns_of(load(path=path, **options)).items()}


def notes(path, **options):
    return " ".join(load(path=path, **options).info.notes)


@pytest.mark.parametrize(
    "delimiter, cells, other, values",
    [
        (";", ["12.500", "950"], ["2,5", "3"], [950, 12500]),
        (";", ["1,234", "2,468"], ["2,5", "3"], [1.234, 2.468]),
        (";", ["1,234", "2,468"], ["2", "3"], [1.234, 2.468]),
        (";", ["12.500", "950"], ["2.5", "3"], [12.5, 950]),
        (",", ["12.500", "950"], ["2,5", "3"], [950, 12500]),
        (",", ["1,234", "2,468"], ["2", "3"], [1234, 2468]),
        ("\t", ["1,234 €", "2,468 €"], ["0,125", "3"], [1.234, 2.468]),
    ],
)
def test_one_column_settles_the_decimal_mark_of_all(tmp_path, delimiter, cells, other, values):
    assert seen(saved(tmp_path, delimiter, x=cells, other=other)) == values


@pytest.mark.parametrize("other", [["2", "3"], ["2,5", "3.5"]])
def test_a_decimal_mark_that_cannot_be_told_is_asked_for(tmp_path, other):
    path = saved(tmp_path, ";", x=["12.500", "950"], other=other)
    with pytest.raises(InputError, match=r"'12\.500' in 'x' is ambiguous.*data\.decimal=comma"):
        load(path=path)
    assert (seen(path, decimal="comma"), seen(path, decimal="point")) == ([950, 12500], [12.5, 950])


@pytest.mark.parametrize(
    "form",
    [
        "%Y/%m/%d",
        "%d.%m.%Y",
        "%m/%d/%y",
        "%d/%m/%Y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%m/%d/%Y 12:00 AM",
        "%Y-%m-%dT00:00:00Z",
    ],
)
def test_dates_in_every_usual_form_are_days(tmp_path, form):
    days = [(day - date(1970, 1, 1)).days for day in DAYS]
    assert seen(saved(tmp_path, day=[f"{day:{form}}" for day in DAYS])) == days


def test_numbers_in_a_column_of_dates_are_those_of_a_spreadsheet(tmp_path):
    assert seen(saved(tmp_path, day=[25570, 19700105]), kinds={"day": "date"}) == [1, 4]


def test_an_order_of_dates_that_cannot_be_told_is_asked_for(tmp_path):
    path = saved(tmp_path, day=["01/02/1970", "01/03/1970"])
    with pytest.raises(InputError, match=r"'01/02/1970' in 'day' is ambiguous.*data\.date_order=dmy"):
        load(path=path)
    assert (seen(path, date_order="mdy"), seen(path, date_order="dmy")) == ([1, 2], [31, 59])
    assert seen(saved(tmp_path, day=["01/02/1970", "01/03/1970"], other=["13/01/2020", "14/01/2020"])) == [31, 59]
    assert kinds(path, kinds={"Day": "category"}) == {"day": "category"}


def test_measurements_below_a_limit_are_numbers(tmp_path):
    cells = ["<0.01" if n % 10 < 3 else f"{n / 4}" for n in range(COUNT)]
    assert seen(saved(tmp_path, x=cells))[:2] == [0.01, 0.75]


def test_each_column_gets_the_kind_that_it_has(tmp_path):
    columns = {
        "children": [0, 1, 2] * 3 + ["3+"],
        "zip": [10001, 94110, 60614],
        "office": ["02139", "10001", "00501"],
        "level": ["not measured" if n % 3 == 0 else n / 4 for n in range(COUNT)],
        "grade": [1, 2, 3],
    }
    path = saved(tmp_path, **columns)
    expected = dict.fromkeys(["children", "zip", "office"], "category") | {"level": "number", "grade": "number"}
    assert kinds(path) == expected
    del expected["level"]
    stated = {"grade": "category", "zip": "number", "level": "ignore"}
    assert kinds(path, kinds=stated) == expected | {"grade": "category", "zip": "number"}
    with pytest.raises(InputError, match=r"no column 'grad' for data\.kinds"):
        load(path=path, kinds={"grad": "category"})
    with pytest.raises(InputError, match="No training cell in 'grade' is a date"):
        load(path=path, kinds={"grade": "date"})


def test_a_column_is_left_out_for_its_true_cause(tmp_path):
    weights, days = [f"{n}.5 kg" for n in range(COUNT)], [f"{n % 28 + 1} févr. {1950 + n}" for n in range(COUNT)]
    told = notes(saved(tmp_path, x=[1, 2, 3], weight=weights, day=days))
    assert "'weight' left out as numbers with words or units" in told and "data.kinds" in told
    assert "'day' left out as times, or dates in a form that is not read" in told


def test_spellings_of_one_value_are_one_category(tmp_path):
    path = saved(tmp_path, state=["Never-married", "never married", "A+", "A-"], rooms=["2", "2.0", "4+"])
    found = columns_of(load(path=path))
    assert (len(found["state"]["categories"]), len(found["rooms"]["categories"])) == (3, 2)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_every_column_of_x_is_a_feature_of_its_own_type(library):
    numbers = np.arange(COUNT) % 5 + 1
    named = ["review", "site", "group", "category", "label", "split", "id"]
    x = pd.DataFrame({**dict.fromkeys(named, numbers), "day": pd.to_datetime(DAYS)})
    x = x.assign(code=pd.Categorical(numbers), band=pd.cut(numbers, [0, 2, 5]))
    if library == "polars":
        x = pl.from_pandas(x.astype({"code": str, "band": str}).astype({"code": "category"}))
    path = as_path((x, LABELS if library == "pandas" else pl.Series(LABELS)), "data", False)
    assert kinds(path) == dict.fromkeys(named, "number") | {"day": "date", "code": "category", "band": "category"}
    assert "'group' as the group" in notes(as_path((x, LABELS), "data", False), group_column="group", test_size=0.3)


def test_dicts_train_as_their_data_frame_does():
    x = pd.DataFrame({"dose": np.resize([1.234, 2, np.nan], COUNT), "rooms": [1, 2, "4+"] * 20, "day": DAYS})
    paths = [as_path((form, LABELS), "data", False) for form in (x, x.to_dict("list"), x.to_dict("records"))]
    assert len({load(path=path).info.fingerprint for path in paths}) == 1 and seen(paths[2])[0] == 1.234


def test_a_file_of_another_site_has_the_features_of_x(tmp_path):
    x = pd.DataFrame({"site": ["north", "south", "east"] * 20, "review": [1, 2, 3, 4] * 15})
    data = load(path=as_path((x, LABELS), "data", False), shift=[saved(tmp_path, site=["west"], review=[5])])
    assert rows(data, "shift/0")[0].tolist() == [0, 0, 0, 1, 5]
    assert "categories in 'site' that are unseen in training, such as 'west' (60 in all)" in " ".join(data.info.notes)


def test_a_files_ratings_and_categories_are_features_beside_its_label(tmp_path):
    path = saved(tmp_path, review=[1, 2, 3, 4, 5], category=["toys", "books", "dvd"])
    assert kinds(path) == {"review": "number", "category": "category"}
    assert "'review' as the domain" in notes(path, site_column="review")


def test_rows_that_a_spreadsheet_adds_are_no_examples(tmp_path):
    path = saved(tmp_path, name=["ann", "bob", "cy"], x=[1, 2, 3])
    header, *lines = path.read_text().splitlines()
    (tmp_path / "more.csv").write_text("\n".join(["```", header, "-,-,-", *lines, "Total,120,", "```"]))
    assert load(path=tmp_path / "more.csv").info.fingerprint == load(path=path).info.fingerprint


def test_a_file_without_a_header_is_told_so(tmp_path):
    (tmp_path / "iris.data").write_text("5.1,3.5,Iris-setosa\n4.9,3.0,Iris-setosa\n7.0,3.2,Iris-versicolor\n")
    for options in ({}, {"label_column": "species"}):
        with pytest.raises(InputError, match="has no header"):
            load(path=tmp_path / "iris.data", **options)


def test_labels_that_differ_by_a_full_stop_are_one_class(tmp_path):
    path = saved(tmp_path, labels=["<=50K", ">50K", "<=50K.", ">50K."] * 15, x=[1, 2, 3])
    site = saved(tmp_path, labels=["<=50K.", ">50K."] * 5, x=[1, 2])
    data = load(path=path, shift=[site])
    assert data.info.classes == ("<=50K", ">50K") and data.targets("shift/1").tolist() == [0, 1] * 5
    assert "differ only by a full stop" in " ".join(data.info.notes)


@pytest.mark.parametrize(
    "labels, cause",
    [
        (np.linspace(-1, 1, COUNT).round(3), "continuous number"),
        (np.arange(COUNT) * 1000, "continuous number"),
        (["billing", "login", "billing|login", ""] * 15, "multi-label"),
        (["billing", "login"] * 29 + ["billing, login", "login; billing"], "multi-label"),
        ([["billing"], ["billing", "login"]] * 30, "multi-label"),
    ],
)
def test_labels_that_are_no_classes_are_named_for_what_they_are(labels, cause):
    x = pd.DataFrame({"x": np.arange(COUNT) % 7, "z": 1.5})
    for data in (x.assign(label=labels), (x, list(labels)), (x.to_dict("list"), list(labels))):
        with pytest.raises(InputError, match=cause):
            load(path=as_path(data, "data", False))
