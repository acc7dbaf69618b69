import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import peacock
from orchestrator.estimators import peacock_classifier
from orchestrator.run.flow import start
from peacock import InputError, PeacockClassifier
from tests.helpers import ROOT

LEAST = {
    "learners": "network",
    "components": "dual",
    "finalists": 0,
    "epochs": 4,
    "set": {"auto_calibrators": False, "data.cross_fit_below": 0, "training.lr": 0.02, "training.weight_decay": 0},
}
"""One network is trained, calibrated, certified and shipped."""
EXPECTED_FAILURES = {
    "check_fit2d_1feature": "A class has three examples, and needs four: to train, calibrate, choose and test.",
    **{
        f"check_sample_weight_equivalence_on_{kind}_data": "Of 15 rows, a class has too few to split. Rows are also "
        "dealt into splits and batches at random, as a forest's samples are, so their order changes the model."
        for kind in ("dense", "sparse")
    },
}
RANDOM = np.random.default_rng(0)
Y = np.arange(300) % 2
X = RANDOM.normal(size=(300, 3)) + 3 * Y[:, None]


def small(**keywords):
    return PeacockClassifier("baselines", methods="ce", **LEAST | keywords)


@pytest.fixture
def here(without_ray):
    """Sweeps run in this process, which has a cache of its own."""
    with without_ray() as patch:
        patch.setattr(peacock_classifier, "run_elsewhere", lambda request, *_, **__: start(request).folder.store.url)
        yield


@parametrize_with_checks([small()], expected_failed_checks=lambda _: EXPECTED_FAILURES)
def test_scikit_learns_checks(estimator, check, here):
    check(estimator)


def test_its_parameters_are_the_sweeps_keywords():
    model = clone(PeacockClassifier(minutes=1, set={"seeds": 2})).set_params(epochs=4)
    assert repr(model) == "PeacockClassifier(epochs=4, minutes=1, set={'seeds': 2})"
    with pytest.raises(TypeError, match="Did you mean 'minutes'"):
        PeacockClassifier(minute=1)


@pytest.mark.filterwarnings("ignore:.*inputs")
def test_a_frame_keeps_its_labels_and_its_result_through_a_pickle(here):
    frame = pd.DataFrame({"size": X[:, 0], "group": np.where(Y, "a", "b")}, index=np.arange(300) + 9)
    labels = np.array([10.0, 9.0])[Y]
    model = pickle.loads(pickle.dumps(small().fit(frame, labels)))
    decisions = model.decide(frame.iloc[:40], coverage=0.9)
    assert model.score(frame, labels) > 0.95 and model.classes_.tolist() == [9, 10]
    assert decisions.index[0] == 9 and (decisions["class"] == model.predict(frame.iloc[:40])).all()
    assert "Winner" in repr(model.result_) and model.result_.folder is None and len(model.result_.table)


@pytest.mark.parametrize("form", [np.asarray, lambda x: pd.DataFrame(x).add_prefix("x")])
def test_weights_change_the_training_and_not_the_test_rows(form, here):
    """Two in three rows have the wrong label, and next to no weight."""
    is_right = np.arange(300) % 3 == 0
    model = small(out="sweep").fit(form(X), np.where(is_right, Y, 1 - Y), sample_weight=np.where(is_right, 1, 0.01))
    assert model.score(form(X), Y) > 0.95
    assert model.result_.winner.scores["test"]["accuracy"] == pytest.approx(1 / 3, abs=0.15)


def test_with_weights_and_a_time_column_the_latest_rows_are_the_test(here):
    frame = pd.DataFrame(X).add_prefix("x").assign(day=pd.date_range("2024-01-01", periods=300)[::-1])
    model = small(out="sweep", set=LEAST["set"] | {"data.time_column": "day"})
    model.fit(frame, Y, sample_weight=np.linspace(3, 1, 300))
    data = model.result_._outcome.data
    assert data.sizes["test"] == 60 and "test 2024-08-28 to 2024-10-26" in " ".join(data.notes)
    assert model.score(frame, Y) > 0.9


@pytest.mark.parametrize("form", [np.asarray, lambda x: pd.DataFrame(x).add_prefix("x")])
def test_groups_stay_in_one_split(form, here):
    groups = np.arange(300) // 30
    small(out="sweep").fit(form(X), Y, groups=groups)
    assert peacock.load_sweep("sweep")._outcome.data.sizes["test"] % 30 == 0
    with pytest.raises(InputError, match="has 3 independent examples, and a sweep needs 4"):
        small().fit(form(X), Y, groups=groups % 3)


@pytest.mark.parametrize("form", [list, pd.Series, lambda texts: pd.DataFrame({"review": texts})])
def test_texts(form, here):
    texts = form([f"{'good' if label else 'bad'} thing{row}" for row, label in enumerate(Y)])
    assert small(preset="texts").fit(texts, Y == 1, groups=np.arange(300) // 3).score(texts, Y == 1) > 0.9


def test_image_paths(here):
    paths = [Path(f"{row}.png") for row in range(60)]
    for path, label in zip(paths, Y, strict=False):
        Image.fromarray(RANDOM.integers(100, size=(8, 8, 3), dtype=np.uint8) + np.uint8(150 * label)).save(path)
    model = small(preset="images", model="mlp", epochs=8).fit(paths, Y[:60])
    assert model.score(paths, Y[:60]) > 0.9


@pytest.mark.parametrize(
    "labels, message",
    [(np.array(["a", "A"])[Y], "'A' and 'a' look like one class"), (np.append([2] * 3, Y[3:]), "'2' has 3 examples")],
)
def test_labels_that_a_sweep_cannot_use_are_refused_at_once(labels, message):
    with pytest.raises(InputError, match=message):
        small().fit(X, labels)


@pytest.mark.slow
def test_a_real_fit_prints_nothing_and_leaves_nothing(tmp_path):
    program = f"""if True:
        import peacock
        from sklearn.datasets import load_iris
        model = peacock.PeacockClassifier("baselines", methods="ce", **{LEAST})
        X, y = load_iris(return_X_y=True)
        assert model.set_params(epochs=20).fit(X, y).score(X, y) > 0.8
    """
    variables = {"PYTHONPATH": str(ROOT), "HOME": str(tmp_path), "TMPDIR": str(tmp_path), "OMP_NUM_THREADS": "1"}
    ran = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "", "")
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
