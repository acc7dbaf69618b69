"""Several tags in a row are refused, and a class whose name has a comma is not."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers.reading import load
from trainables import InputError
from trainables.data.layouts.pairs import as_pair


def saved(folder, labels, title="label"):
    pd.DataFrame({"x": np.arange(120) % 7, title: np.resize(labels, 120)}).to_csv(folder / "t.csv", index=False)
    return folder / "t.csv"


@pytest.mark.parametrize(
    "labels",
    [
        ["news", "sport", "news, sport"],
        ["news;sport", "news;travel", "sport;travel"],
        ["News|Sport", "sport|news", "travel"],
        ["['news']", "['sport']", "['news', 'sport']"],
        ["#news", "#sport", "#news #sport"],
    ],
)
def test_tags_are_refused_by_name_however_common_they_are(tmp_path, labels):
    with pytest.raises(InputError, match=r"as in '.*(?i:news|sport).*Run a sweep for each tag.*combined_labels"):
        load(path=saved(tmp_path, labels))
    assert len(load(path=saved(tmp_path, labels), combined_labels=True).info.classes) == 3
    with pytest.raises(InputError, match="'tags' has several labels in a row"):
        load(path=saved(tmp_path, labels, "tags"))


@pytest.mark.parametrize(
    "labels",
    [
        ["Portland, OR", "Portland, ME", "Salem, OR", "Salem, ME"],
        ["Washington, DC", "Seattle, Washington", "New York, New York", "Albany, New York"],
        ["Home", "Home, Garden", "Toys", "Toys, Garden"],
        ["yes", "no", "yes, often", "no, never"],
        ["1", "5", "1,5"],
        ["C", "C#", "F#", "C++"],
    ],
)
def test_a_name_with_a_comma_is_a_class(tmp_path, labels):
    assert sorted(load(path=saved(tmp_path, labels)).info.classes) == sorted(labels)


def test_rows_of_flags_are_refused_as_tags(tmp_path):
    x, y = np.zeros((6, 2)), np.array([[1, 1, 0], [0, 0, 1]] * 3)
    np.savez(tmp_path / "a.npz", x=x, y=y)
    for read in (lambda: as_pair((x, y)), lambda: load(path=tmp_path / "a.npz")):
        with pytest.raises(InputError, match="Run a sweep for each tag"):
            read()
