"""Tables of features, as people save them."""

import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import miniatures as mini
from tests.helpers.reading import load, rows
from trainables import InputError
from trainables.data.tabular.cells import as_number
from trainables.data.tabular.notation import Notation, typed


def read(path, **options):
    return load(path=path, label_column="ill", embed_numbers=True, **options)


def numbers_of(cells):
    table = typed(pd.DataFrame({"x": cells}), "t.csv", Notation(delimiter=","), {}).table
    return list(map(as_number, table["x"]))


def shouted(table):
    return table.assign(ward=[name.upper() if n % 2 else f" {name}" for n, name in enumerate(table["ward"])])


SAVED = {
    "t.parquet": lambda table, path: table.assign(admitted=pd.to_datetime(table["admitted"])).to_parquet(path),
    "titled.xlsx": lambda table, path: table.to_excel(path, startrow=2, index=False),
    "german.csv": lambda table, path: table.to_csv(path, sep=";", decimal=",", index=False),
    "gaps.csv": lambda table, path: table.to_csv(path, na_rep="N/A"),
    "typed.tsv": lambda table, path: shouted(table).to_csv(path, sep="\t", na_rep="?", index=False),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_form_reads_as_the_plain_one_does(tmp_path, name):
    table = mini.patients(120)
    table.to_csv(tmp_path / "plain.csv", index=False)
    SAVED[name](table, tmp_path / name)
    assert read(tmp_path / name).info.fingerprint == read(tmp_path / "plain.csv").info.fingerprint


@pytest.mark.parametrize(
    "cells, numbers",
    [
        (["1,234", "12,345.5", "$7"], [1234, 12345.5, 7]),
        (["1,234", "2,5", "1.000,5"], [1.234, 2.5, 1000.5]),
        (["1.000", "2,5"], [1000, 2.5]),
        (["1 200", "15%", "TRUE", "-1e3"], [1200, 15, 1, -1000]),
        (["(3.5)", "12-", "\N{MINUS SIGN}2", "1'234.5", "1,23,456", "-$4"], [-3.5, -12, -2, 1234.5, 123456, -4]),
    ],
)
def test_numbers_as_people_type_them(cells, numbers):
    assert numbers_of(cells) == numbers


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=8))
def test_any_written_number_reads_back(numbers):
    assert numbers_of(list(map(str, numbers))) == numbers


def test_it_says_how_each_column_is_used_and_which_gives_the_label_away(tmp_path):
    table = mini.patients(300)
    extra = {"bill": (table["ill"] == "yes") * 99, "remark": [mini.sentence() for _ in range(300)], "country": "uk"}
    table.assign(**extra, name=[f"p{n}" for n in range(300)]).to_csv(tmp_path / "t.csv", index=False)
    notes = " ".join(read(tmp_path / "t.csv").info.notes)
    for fact in (
        "'age', 'dose', 'bill' as numbers",
        "'ward' as categories",
        "'admitted' as dates",
        "'record_id', 'name' left out as identifiers",
        "'remark' left out as free text",
        "'country' left out as constant",
    ):
        assert fact in notes
    assert notes.count("gives the label away") == 1 and "'bill' alone" in notes
    assert read(tmp_path / "t.csv", ignore_columns=["Bill"]).info.columns == ("age", "dose", "ward", "admitted")
    with pytest.raises(InputError, match="no column 'bil'"):
        read(tmp_path / "t.csv", ignore_columns=["bil"])


def test_held_out_rows_do_not_change_the_preprocessing(tmp_path):
    table = mini.patients(200).assign(split=["train"] * 150 + ["test"] * 50)
    table.to_csv(tmp_path / "a.csv")
    table.loc[150:, ["age", "ward"]] = 999, "new"
    table.to_csv(tmp_path / "b.csv")
    assert torch.equal(rows(read(tmp_path / "a.csv"), "train"), rows(read(tmp_path / "b.csv"), "train"))


def test_a_table_of_texts_under_another_name_gets_advice(tmp_path):
    pd.DataFrame({"body": [mini.sentence() for _ in range(60)], "ill": [0, 1] * 30}).to_csv(tmp_path / "t.csv")
    with pytest.raises(InputError, match=r"data\.input_column"):
        read(tmp_path / "t.csv")
