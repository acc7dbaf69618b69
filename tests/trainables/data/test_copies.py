"""Copies stay in one split, and rows that repeat by nature do not."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from tests.helpers import miniatures as mini
from tests.helpers.reading import load
from trainables.shipping.evidence.seen import certifying_test_rows

pytestmark = pytest.mark.usefixtures("in_a_folder")


@pytest.fixture
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shared_with_train(data, split="test"):
    train, other = (data.splits[name].read(torch.arange(len(data.splits[name]))) for name in ("train", split))
    return int((other.flatten(1)[:, None] == train.flatten(1)).all(2).any(1).sum())


def reviews():
    texts = [mini.sentence() for _ in range(150)]
    pd.DataFrame({"text": texts + [text.upper() for text in texts], "label": ["a", "b"] * 150}).to_csv("d.csv")
    return "d.csv"


def records():
    """A copy has an identifier of its own."""
    table = mini.patients(150).rename(columns={"ill": "label"})
    pd.concat([table, table]).assign(record_id=mini.RANDOM.permutation(3000)[:300]).to_csv("d.csv", index=False)
    return "d.csv"


def oversampled():
    x = mini.RANDOM.normal(size=(260, 2))
    rows = np.append(np.arange(260), np.arange(20).repeat(9))
    np.savez("d.npz", x=x[rows], y=rows < 20)
    return "d.npz"


def photos():
    for path in list(mini.class_folders(Path("d"), "ab", 30).glob("*/*")):
        shutil.copy(path, path.with_stem(f"copy of {path.stem}"))
    return "d"


@pytest.mark.parametrize("make", [reviews, records, oversampled, photos])
def test_copies_stay_in_one_split_and_count_once(make):
    data = load(path=make())
    assert [shared_with_train(data, split) for split in ("calib", "val", "test")] == [0, 0, 0]
    test = data.splits["test"]
    distinct = len(test.read(torch.arange(len(test))).flatten(1).unique(dim=0))
    assert certifying_test_rows(data).sum() == len(test.groups.unique()) == distinct < len(test)


@pytest.mark.slow
@pytest.mark.parametrize("columns, levels", [(3, 2), (1, 100), (10, 2), (4, 6)])
def test_natural_repeats_are_split_at_random_and_all_certify(columns, levels):
    table = pd.DataFrame(mini.RANDOM.integers(levels, size=(2000, columns))).map("v{}".format).add_prefix("answer ")
    remarks = [mini.sentence() for _ in range(1900)] + [""] * 100  # they are left out, and so tell no rows apart
    table.assign(label=table["answer 0"] < "v1", remark=remarks).to_csv("d.csv", index=False)
    data = load(path="d.csv")
    assert data.info.sizes == {"train": 1200, "calib": 200, "val": 200, "test": 400}
    assert shared_with_train(data) > 200 and certifying_test_rows(data).all()
    assert len(data.splits["test"].groups.unique()) == 400


def test_in_a_given_split_a_copy_certifies_nothing():
    texts = [mini.sentence() for _ in range(200)]
    table = pd.DataFrame({"text": texts[:150] + texts[120:] + texts[190:], "label": ["a", "b"] * 120})
    table.assign(split=["train"] * 150 + ["test"] * 90).to_csv("d.csv")
    data = load(path="d.csv")
    assert certifying_test_rows(data).tolist() == [False] * 30 + [True] * 50 + [False] * 10
    assert any("set no guarantee" in note for note in data.info.notes)


def test_groups_that_share_a_copy_stay_together():
    texts = [mini.sentence() for _ in range(200)]
    pd.DataFrame({"text": texts * 2, "label": ["a", "b"] * 200, "patient": np.arange(400) // 2}).to_csv("d.csv")
    data = load(path="d.csv")
    assert shared_with_train(data) == 0 and set(data.splits["test"].groups.unique(return_counts=True)[1].tolist()) == {
        4
    }
