"""What a sweep's bundle promises, and when it takes that back."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import peacock
from tests.helpers import miniatures as mini
from tests.test_stored_formats import extract

SWEEP = ["sweep", "baselines", "--methods=ce", "--finalists=0", "--components=dual", "--out=s"]
TABLE = [*SWEEP, "--data=d.csv", "--set=tune.weight_decays=[0.001]", "--set=data.cross_fit_below=0", "--epochs=6"]
ASKED = ["--max-error=0.1", "--coverage=0.9", "--unfamiliar"]
pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("_without_figures")]


def patients(count):
    return mini.patients(count).rename(columns={"ill": "label"})


def predicted(run, table):
    table.to_csv("new.csv", index=False)
    out, err = run("predict", "s/best", "new.csv", *ASKED)
    return pd.read_csv(io.StringIO(out), keep_default_na=False), err


def test_a_tables_bundle_names_the_column_that_drifts_and_withholds_its_guarantees(run):
    patients(2000).to_csv("d.csv", index=False)
    run(*TABLE)
    bundle = peacock.load_bundle("s/best")
    new = patients(300).set_index(np.arange(300) + 1000)
    shown, err = predicted(run, new)
    assert shown["accepted"].mean() > 0.8 and "Warning" not in err
    decisions = bundle.decide(new, max_error=0.1, coverage=0.9, unfamiliar=True)
    assert decisions.index.equals(new.index) and not decisions.attrs["notes"]
    pd.testing.assert_frame_equal(decisions.reset_index(drop=True).iloc[:, 1:], shown.iloc[:, 1:], check_dtype=False)

    changes = {"age": new["age"] * 1000, "dose": np.nan, "ward": "west", "admitted": None}
    for column, cells in changes.items():
        shown, err = predicted(run, new.assign(**{column: cells}))
        assert f"in the column '{column}'. " in err and "calibrate BUNDLE --data" in err
        assert not shown["accepted"].any() and set(shown["set"]) == {"no|yes"}
    with pytest.warns(UserWarning, match="have drifted.*'age'"):
        bundle.predict(new.assign(age=changes["age"]))
    assert "too small to judge" in predicted(run, new[:3])[1]

    older = new.assign(age=new["age"] + 30)
    peacock.calibrate("s/best", data=older, out="renewed")
    again = patients(300)
    assert "drifted" not in str(peacock.load_bundle("renewed").decide(again.assign(age=again["age"] + 30)).attrs)


def test_a_bundle_leaves_out_the_rows_and_groups_that_it_has_seen(run):
    table = patients(600).assign(patient=np.arange(600) // 2)
    table.to_csv("d.csv", index=False)
    run(*TABLE)
    result = peacock.calibrate("s/best", data="d.csv", out="again")
    unseen = json.loads(Path("s/sweep.json").read_text())["data"]["sizes"]["test"]
    assert result.fitted_rows + result.test_rows == unseen
    assert f"{600 - unseen} have already trained" in " ".join(result.notes)
    assert peacock.calibrate("again", data=table.iloc[::-1]).test_rows < result.test_rows / 2
    same_people = peacock.calibrate("s/best", data=patients(600).assign(patient=table["patient"]))
    assert 10 < same_people.test_rows < 60 and "only share their names" in " ".join(same_people.notes)


def test_rows_that_repeat_by_nature_are_known_by_their_file(run):
    def answers():
        table = pd.DataFrame(mini.RANDOM.choice(["yes", "no"], (1000, 8))).add_prefix("q")
        return table.assign(label=(table["q0"] == "yes") ^ (mini.RANDOM.random(1000) < 0.1))

    answers().to_csv("d.csv", index=False)
    run(*TABLE)
    assert "200 independent examples" in Path("s/best/model-card.md").read_text()
    assert peacock.calibrate("s/best", data=answers()).test_rows == 300
    assert "too few to go on with" in run("calibrate", "s/best", "--data=d.csv", status=2)[1]


def test_an_image_bundle_knows_its_training_folder_and_sees_low_contrast(run):
    x = mini.tinted("d.npz", 600)
    arrays = np.load("d.npz")
    images, labels = arrays["x_train"], arrays["y_train"]
    np.savez("d.npz", x_train=images[:300], y_train=labels[:300], x_test=images[270:450], y_test=labels[270:450])
    run(*SWEEP, "--data=d.npz", "--preset=images", "--set=model.widths=[4]", "--epochs=3")
    card = Path("s/best/model-card.md").read_text()
    assert "150 independent examples" in card and "also count 30 copies" in card
    with pytest.raises(peacock.InputError, match="300 have already trained"):
        peacock.calibrate("s/best", data=(images[:300], labels[:300]))
    bundle = peacock.load_bundle("s/best")
    (note,) = bundle.decide(images[:300], coverage=0.5, by_class=True).attrs["notes"]
    assert "300 of these inputs trained" in note
    fresh = np.concatenate([x, images[450:]])
    assert not bundle.decide(fresh, max_error=0.5).attrs["notes"]
    for changed in (fresh // 2 + 60, np.full_like(fresh, 128)):
        decisions = bundle.decide(changed, max_error=0.5)
        assert "their contrast" in decisions.attrs["notes"][0] and not decisions["accepted"].any()


def test_a_bundle_without_a_list_still_refuses_its_training_data_and_sees_drift(run):
    extract("1-table")
    shutil.move("sweep", "s")
    assert "examples that trained this bundle" in run("calibrate", "s/best", "--data=data.csv", status=2)[1]
    new = patients(300).assign(zip=10115, rooms="2")
    assert peacock.calibrate("s/best", data=new, out="renewed").test_rows == 90
    assert peacock.load_bundle("renewed").predict(new).shape == (300, 2)
    shown, err = predicted(run, new[:1].loc[[0] * 300])
    assert "have drifted" in err and not shown["accepted"].any()
