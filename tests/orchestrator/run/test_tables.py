"""A table of features, from a file to predictions."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from peacock import InputError, load_bundle
from tests.helpers import miniatures as mini
from tests.helpers.commands import scored_probabilities, summary


def test_a_table_is_swept_and_its_bundle_matches_columns_by_name(run):
    table = mini.patients(600).assign(split=["train"] * 450 + ["test"] * 150)
    table.to_csv("d.csv", index=False)
    flags = ["--set=data.label_column=ill", "--finalists=0", "--methods=adafocal", "--set=tune.weight_decays=[0.003]"]
    out, _ = run("sweep", "baselines", "--data=d.csv", "--epochs=5", "--calibrators=adats", *flags, keep="references")
    folder = Path("sweeps/d")
    assert summary(folder)["baseline"]["metrics"]["test"]["accuracy"] > 0.85 and "gradient boosting" in out
    assert summary(folder)["winner"]["calibrator"] != "adats"  # cross-fitted hidden features are not the final ones

    bundle = load_bundle(folder / "best")
    new = table[450:].drop(columns=["ill", "record_id"]).iloc[:, ::-1].rename(columns=str.upper)
    expected = scored_probabilities(folder)
    assert np.abs(bundle.predict(new) - expected).max() < 1e-5
    new.to_excel("new.xlsx", index=False)
    predicted = pd.read_csv(io.StringIO(run("predict", folder / "best", "new.xlsx")[0]))
    assert np.abs(predicted[["p(no)", "p(yes)"]].to_numpy() - expected).max() < 1e-5

    unseen = bundle.predict({"age": None, "dose": 1.5, "ward": "never seen", "admitted": "2031-01-01"})
    assert unseen.shape == (1, 2) and np.isfinite(unseen).all()
    with pytest.warns(UserWarning, match="'age' that are no number"):
        bundle.predict(new.assign(AGE="old"))
    with pytest.raises(InputError, match="lacks the column dose"):
        bundle.predict(new.drop(columns="DOSE"))
    assert "current" in run("calibrate", folder / "best", "--data=d.csv", flags[0], "--calibrators=temperature")[0]


def test_a_data_frame_and_its_labels_are_a_table(sweep_here):
    table = mini.patients(200)
    result = sweep_here(data=(table.drop(columns="ill"), table["ill"]), set={"training.weight_decay": 0.001})
    assert result.bundle.predict(table).shape == (200, 2)
