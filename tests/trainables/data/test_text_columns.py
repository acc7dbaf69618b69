"""Which columns are read when a table has texts."""

import numpy as np
import pandas as pd
import pytest
import torch

from search_spaces.guessing import guess_preset
from tests.helpers import miniatures as mini
from tests.helpers.reading import load, rows
from trainables import InputError
from trainables.views.tokens import packed, unpacked


@pytest.fixture
def read(tmp_path):
    def saved(table, name="t.csv", **options):
        table.to_parquet(tmp_path / name) if name.endswith("parquet") else table.to_csv(tmp_path / name, index=False)
        return load(path=tmp_path / name, **{"text_with_columns": True, "max_tokens": 32, **options})

    return saved


def test_a_text_is_read_alike_whether_its_title_or_its_cells_show_it(read):
    table = mini.tickets(100)
    found, named = read(table), read(table.rename(columns={"note": "Review"}), "named.csv")
    assert (found.info.columns, found.info.tokens) == (("age", "ward", "note"), 32)
    assert (
        found.info.fingerprint == named.info.fingerprint == read(table.replace("", None), "t.parquet").info.fingerprint
    )
    assert read(table, text_with_columns=False).info.columns == ("age", "ward")


def test_several_texts_are_joined_with_the_shortest_first(read):
    table = mini.tickets(100).assign(title=[f"on the matter {n}" for n in range(100)])
    assert read(table).info.columns[-2:] == ("title", "note")


def test_identifiers_and_the_label_under_another_name_leave_texts_as_texts(read):
    table = mini.tickets(200).query("note != ''").rename(columns={"note": "text"})[["text", "label", "split"]]
    extras = {"url": [f"a/{n}" for n in range(len(table))], "source": "web", "code": pd.factorize(table["label"])[0]}
    data = read(table.assign(**extras), "extras.csv")
    assert data.info.kind == "texts" and data.info.fingerprint == read(table).info.fingerprint
    assert "gives the label away: 'code'" in " ".join(data.info.notes)
    assert read(table.assign(**extras), "extras.csv", kinds={"code": "number"}).info.columns == ("code", "text")


@pytest.mark.parametrize("apart", [{"time_column": "day"}, {"train_domains": ["home"], "time_column": ""}])
def test_only_the_training_labels_say_which_column_gives_the_label_away(read, apart):
    """The last rows are in the test, or of another site. Their labels are the code, or else its reverse."""
    table = (
        mini.tickets(400).query("note != ''").rename(columns={"note": "text"})[["text", "age"]].reset_index(drop=True)
    )
    is_last = table.index >= 0.85 * len(table)
    table = table.assign(code=table.index % 2, day=table.index, site=np.where(is_last, "away", "home"))
    table = table.drop(columns="site" if apart["time_column"] else "day")
    for name, labels in {"same.csv": table["code"], "other.csv": table["code"] ^ is_last}.items():
        assert read(table.assign(label=labels), name, **apart).info.columns == ("age", "text")


def test_rows_with_one_text_stay_together_and_empty_ones_need_not(read):
    table = mini.tickets(150).drop(columns="split")
    data = read(pd.concat([table, table.assign(age=table["age"] + 1)]))
    texts = {name: {tuple(row) for row in data.info.for_backbone(rows(data, name)).tolist()} for name in data.splits}
    assert texts["train"] & (texts["calib"] | texts["val"] | texts["test"]) == {(0,) * 32}


def test_another_site_is_read_as_the_training_table_is(read, tmp_path):
    table = mini.tickets(100).query("note != ''").rename(columns={"note": "text"})
    table.to_csv(tmp_path / "site.csv", index=False)
    assert read(table, shift=[tmp_path / "site.csv"]).info.sizes["shift/site"] == len(table)
    assert read(table[["text", "label"]], shift=[tmp_path / "site.csv"]).info.kind == "texts"
    table[["text", "label"]].to_csv(tmp_path / "site.csv", index=False)
    with pytest.raises(InputError, match="lacks the column age, ward"):
        read(table, shift=[tmp_path / "site.csv"])


@pytest.mark.parametrize(
    "form, preset",
    [
        ("the parcel {} was not at my door", "pretrained-texts"),
        ("das Paket {} ist leider bis heute überhaupt nicht angekommen", "pretrained-multilingual"),
        ("我的包裹{}到今天还是没有送到请尽快处理一下", "pretrained-multilingual"),
        ("Smith{}, Mr. Owen Harris", "table"),
        ("Mon Jan 8 10:00:{} +0000 2024", "table"),
    ],
)
def test_only_prose_gets_a_backbone(tmp_path, form, preset):
    mini.tickets(50).assign(note=[form.format(10 + n) for n in range(50)]).to_csv(tmp_path / "t.csv", index=False)
    assert guess_preset({"path": tmp_path / "t.csv"}).best == preset


def test_packed_tokens_come_back_whole(read):
    table = mini.tickets(60)
    for data in (read(table), read(table[["note", "label"]].replace("", np.nan).dropna(), input_column="note")):
        again = unpacked(packed(data))
        assert again.info == data.info and all(torch.equal(rows(again, n), rows(data, n)) for n in data.splits)
