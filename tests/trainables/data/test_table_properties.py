"""Whatever a table holds, it reads back row for row or is refused."""

import csv
from contextlib import suppress

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainables import InputError
from trainables.data.layouts.listing import LayoutOptions
from trainables.data.layouts.paths import read_listing

SEEDED = settings(derandomize=True, deadline=None, max_examples=100, database=None)
CELLS = st.text(
    st.sampled_from(list("ab ,;\t|\"'\\\n\r#=é猫")) | st.characters(codec="utf-8", min_codepoint=1), max_size=12
)
ROWS = st.lists(st.tuples(CELLS.map("x{}y".format), st.sampled_from(["yes", "no", "7"])), min_size=1, max_size=12)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


def with_csv(path, rows, delimiter, quoting):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([("text", "label"), *rows])


def with_pandas(path, rows, delimiter, quoting):
    pd.DataFrame(rows, columns=["text", "label"]).to_csv(path, sep=delimiter, quoting=quoting, lineterminator="\r\n")


@pytest.mark.slow
@SEEDED
@given(
    ROWS,
    st.sampled_from([with_csv, with_pandas]),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_a_written_table_reads_back_row_for_row(folder, rows, write, delimiter, quoting):
    write(folder / "t.csv", rows, delimiter, quoting)
    listing = read_listing(folder / "t.csv", LayoutOptions())
    expected = [(text.replace("\r\n", "\n").replace("\r", "\n"), label) for text, label in rows]
    assert list(zip(listing.items, listing.labels, strict=True)) == expected


@SEEDED
@given(
    st.sampled_from(["t.csv", "t.tsv", "t.csv.gz", "t.parquet", "t.npz"]),
    st.sampled_from([b"", b"text,label\n", b"path\tlabel\n", b"a;b;label\n", b"PK\x03\x04", b"PAR1"]),
    st.binary(max_size=40) | st.lists(CELLS, max_size=8).map(lambda cells: ",".join(cells).encode()),
)
def test_any_bytes_are_read_whole_or_refused(folder, name, start, content):
    (folder / name).write_bytes(start + content)
    with suppress(InputError):
        listing = read_listing(folder / name, LayoutOptions())
        assert len(listing.items) == len(listing.labels) > 0
