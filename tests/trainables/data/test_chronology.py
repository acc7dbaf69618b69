"""Splits that follow a time column, and subgroups."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch

from tests.helpers import miniatures as mini
from tests.helpers.reading import load
from trainables import Corpus, DataSource, InputError, Split
from trainables.data.chronology import divide_by_time
from trainables.data.info import Clock
from trainables.data.tabular.notation import Notation
from trainables.data.tabular.subgroups import Subgroups
from trainables.data.tabular.times import read_times

DAYS = pd.to_datetime(["2023-12-01", "2024-01-13", "2024-10-02"])
MONTHS = ["2023-12", "2024-01", "2024-10"]


def times_of(cells, trained=None):
    return read_times(pd.Series(cells), "when", "t.csv", Notation(delimiter=","), trained)


def divided(times, groups=None, **options):
    labels = torch.arange(len(times)) % 2
    train = Split(labels, labels, groups, times=torch.as_tensor(times).double())
    corpus = Corpus("ab", train, roles={"time": "when"}, clock=Clock(has_dates=False))
    periods = divide_by_time(corpus, DataSource.Options(**options))
    return {name: rows for name, (_, rows) in periods.parts.items()}, periods


@pytest.fixture
def read(tmp_path):
    def saved(table, **options):
        table.to_csv(tmp_path / "t.csv", index=False)
        return load(path=tmp_path / "t.csv", label_column="ill", cross_fit_below=1000, **options)

    return saved


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%b %d, %Y", "%d-%b-%y", "%Y-%m-%dT%H:%M:%SZ"),
        *("%Y%m%d", "%Y%m", "%Y-%m", "%m/%Y", "%B %Y", "%YM%m"),
    ],
)
def test_dates_as_people_write_them(form):
    assert times_of([*DAYS.strftime(form), "N/A"]).months() == [*MONTHS, ""]


def test_dates_that_are_typed_or_counted():
    seconds = np.array([day.timestamp() for day in DAYS])
    for cells in (DAYS, DAYS.date, seconds, 1000 * seconds, seconds / 86400 + 25569):
        assert times_of(cells).months() == MONTHS
    assert times_of(["2023Q4", "Q1 2024"]).months() == ["2023-10", "2024-01"]
    for plain in ([2019, 2020], [0, 45_000]):
        assert times_of(plain).values.tolist() == plain and times_of(plain).months() == ["", ""]


def test_a_date_in_doubt_is_asked_about_or_read_as_in_training():
    with pytest.raises(InputError, match="date_order"):
        times_of(["01/02/2024", "03/02/2024"])
    assert times_of(["01/02/2024"], times_of(["31/01/2024"]).clock).months() == ["2024-02"]
    for cells in (["may", "jun"], ["2024-01-31", "soon"], ["2024-13", "2024-12"]):
        with pytest.raises(InputError, match="no date with a year"):
            times_of(cells)


@pytest.mark.parametrize("seed", range(24))
def test_the_future_never_trains_and_no_group_crosses_a_boundary(seed):
    random = np.random.default_rng(seed)
    times = random.integers(0, [2, 3, 5, 12, 100, 10_000][seed % 6], 600).astype(float)
    times[random.random(600) < 0.02] = np.nan
    groups = torch.from_numpy(random.integers(0, 900, 600)) if seed % 4 > 1 else None
    rows, periods = divided(times, groups)
    assert times[rows["train"]].max() < min(times[rows[name]].min() for name in ("calib", "val", "test"))
    assert len(torch.cat(list(rows.values())).unique()) == sum(map(len, rows.values())) == 600 - periods.left_out
    assert min(map(len, rows.values())) >= 10 and len(rows["train"]) >= 150
    if groups is not None:
        assert sum(len(groups[own].unique()) for own in rows.values()) == len(
            groups[torch.cat([*rows.values()])].unique()
        )
    if seed % 6 > 2:
        assert all(times[rows[a]].max() < times[rows[b]].min() for a, b in pairwise(["calib", "val", "test"]))


def test_sizes_are_kept_and_a_smaller_train_is_the_latest():
    rows, _ = divided(np.arange(200)[::-1].copy(), train_size=50, test_size=30)
    assert {name: (int(own.min()), len(own)) for name, own in rows.items()} == {
        "train": (70, 50),
        "calib": (50, 20),
        "val": (30, 20),
        "test": (0, 30),
    }


def test_of_three_years_one_trains_one_calibrates_and_one_tests():
    years = np.repeat([2021, 2022, 2023], 100)
    seen = {name: set(years[own]) for name, own in divided(years)[0].items()}
    assert seen == {"train": {2021}, "calib": {2022}, "val": {2022}, "test": {2023}}


def test_what_cannot_be_split_by_time_is_refused(read, tmp_path):
    with pytest.raises(InputError, match="two different times"):
        divided(np.zeros(100))
    with pytest.raises(InputError, match="group_column"):
        divided(np.arange(100), torch.arange(100) % 5)
    table = mini.patients(100).sort_values("admitted")
    with pytest.raises(InputError, match="no example of the class 'new'"):
        read(table.assign(ill=[*table["ill"][:-5], *["new"] * 5]), time_column="admitted")
    with pytest.raises(InputError, match="some train rows are later than some test rows"):
        read(table.assign(split=["test", "train"] * 50), time_column="admitted")
    with pytest.raises(InputError, match="is no table"):
        load(path=mini.class_folders(tmp_path / "photos"), time_column="date")


def test_a_time_column_is_offered_and_then_neither_a_feature_nor_cross_fitted(read):
    table = mini.patients(200).sort_values("admitted")
    plain, timed = read(table).info, read(table, time_column="Admitted").info
    assert "--set data.time_column=admitted" in " ".join(plain.notes) and plain.folds and "admitted" in plain.columns
    assert "time_column" not in " ".join(timed.notes) and not timed.folds and "admitted" not in timed.columns
    assert timed.roles == {"label": "ill", "time": "admitted"} and "in no split" not in " ".join(timed.notes)
    for last in ("test", "val"):
        given = read(table.assign(split=["train"] * 140 + [last] * 60), time_column="admitted").info.sizes
        assert sum(given.values()) == 200 and given["test" if last == "test" else "train"] in (60, 140)


def test_subgroup_columns_stay_features_and_change_no_split(read):
    table = mini.patients(200)
    data = read(table, subgroup_columns="ward, dose")
    assert data.info.fingerprint == read(table).info.fingerprint
    assert data.info.subgroups[:3] == ("ward: east", "ward: north", "ward: south") and len(data.info.subgroups) == 8
    assert (data.splits["test"].subgroups.sum(1) == 2).all()
    with pytest.raises(InputError, match=r"no column 'sex' for data\.subgroup_columns"):
        read(table, subgroup_columns=["sex"])


def test_subgroups_are_bands_or_the_commonest_categories():
    table = pd.DataFrame(
        {"age": np.arange(100), "sex": ["F", "F", "f ", "M", "?"] * 20, "town": [f"t{n // 2}" for n in range(100)]}
    )
    sizes = dict(zip((own := Subgroups.of(table)).names, own.members.sum(0).tolist(), strict=True))
    expected = {"age: under 25": 25, "age: 75 or more": 25, "sex: F": 60, "sex: (missing)": 20, "town: (others)": 60}
    assert expected.items() <= sizes.items()
