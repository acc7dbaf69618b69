import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from peacock import CalibratedClassifier, InputError
from tests.helpers import ROOT
from tests.test_docs import block

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def problem(rows=900, classes=2):
    """Naive Bayes counts each repeated column as new evidence, and so is far too sure."""
    X, y = make_classification(2 * rows, 24, n_informative=4, n_redundant=20, n_classes=classes, random_state=0)
    return X[:rows], y[:rows], X[rows:], y[rows:]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([CalibratedClassifier(LogisticRegression())])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classes", [2, 3])
def test_it_mends_naive_bayes_and_says_nothing(classes, capfd):
    X, y, X_new, y_new = problem(classes=classes)
    model = CalibratedClassifier(GaussianNB()).fit(X, y)
    probabilities = model.predict_proba(X_new)
    assert log_loss(y_new, probabilities) < 0.85 * log_loss(y_new, GaussianNB().fit(X, y).predict_proba(X_new))
    assert (pickle.loads(pickle.dumps(model)).predict_proba(X_new) == probabilities).all()
    assert model.result_.chosen in repr(model.result_) and capfd.readouterr() == ("", "")


def test_a_fitted_estimator_stays_as_it_is_with_its_classes():
    X, y, X_new, y_new = problem(300, classes=3)
    names = np.array(["c", "a", "b"])
    fitted = LinearSVC().fit(X, names[y])
    kept = y_new != 2
    for estimator in (fitted, FrozenEstimator(fitted)):
        model = CalibratedClassifier(estimator).fit(X_new[kept], names[y_new[kept]])
        assert model.estimators_ == [estimator] and (model.predict(X) == fitted.predict(X)).all()
    assert len(clone(model).fit(X_new, names[y_new]).estimators_) == 1


def test_a_fitted_estimator_on_its_own_training_data_is_named():
    X, y, *_ = problem(100)
    with pytest.warns(UserWarning, match="If they trained it"):
        CalibratedClassifier(DecisionTreeClassifier().fit(X, y)).fit(X, y)


@pytest.mark.parametrize("are_copies", [False, True])
def test_groups_and_copies_stay_in_one_fold(are_copies):
    """The labels are noise, which only a twin in another fold could predict."""
    random = np.random.default_rng(0)
    groups = np.arange(200).repeat(3)
    X = random.normal(size=(200, 3))[groups] + (0 if are_copies else random.normal(0, 1e-4, (600, 3)))
    y = random.integers(2, size=200)[groups]
    model = CalibratedClassifier(KNeighborsClassifier(1)).fit(X, y, groups=None if are_copies else groups)
    assert abs(model.predict_proba(random.normal(size=(50, 3))) - 0.5).max() < 0.2


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        KNeighborsClassifier(25),
        make_pipeline(StandardScaler(), LogisticRegression()),
        LogisticRegression().fit(*problem()[2:]),
    ],
    ids=["takes weights", "takes none", "pipeline", "fitted"],
)
def test_weights_decide_the_class_frequencies(estimator):
    X, y, *_ = problem()
    noise = np.random.default_rng(0).normal(size=X.shape)
    model = CalibratedClassifier(estimator).fit(noise, y, sample_weight=np.where(y, 0.84, 0.21))
    assert model.predict_proba(noise[::-1] * -1)[:, 1].mean() == pytest.approx(0.8, abs=0.04)


def test_weights_decide_the_choice():
    """The estimator is calibrated for the first half of the rows, and far too sure for the second."""
    random = np.random.default_rng(0)
    X = random.normal(0, 3, (2000, 1))
    is_first = np.arange(2000) < 1000
    y = (random.logistic(size=2000) < X[:, 0] * np.where(is_first, 1, 0.2)).astype(int)
    fitted = LogisticRegression().fit(X[is_first], y[is_first])
    weights = np.where(is_first, 1, 1e-3), np.where(is_first, 1e-3, 1)
    assert [CalibratedClassifier(fitted).fit(X, y, own).result_.chosen for own in weights] == ["none", "temperature"]


def test_a_weight_of_zero_is_no_row():
    X, y, X_new, _ = problem(300)
    is_used = np.arange(300) % 3 > 0
    model = CalibratedClassifier(GaussianNB())
    weighted = clone(model).fit(X, np.where(is_used, y, 7), sample_weight=is_used).predict_proba(X_new)
    np.testing.assert_allclose(weighted, model.fit(X[is_used], y[is_used]).predict_proba(X_new), atol=1e-6)


@pytest.mark.parametrize("cv", [TimeSeriesSplit(3), ShuffleSplit(3, test_size=0.5, random_state=0)])
def test_a_splitter_need_not_hold_out_each_row_once(cv):
    X, y, X_new, y_new = problem(400)
    model = CalibratedClassifier(GaussianNB(), cv=cv).fit(X, y, sample_weight=np.arange(400) % 4)
    assert len(model.estimators_) == 3 and model.score(X_new, y_new) > 0.6


def test_three_rows_of_a_class_fit_and_one_is_refused():
    X, y, *_ = problem(40)
    assert CalibratedClassifier(SVC()).fit(X, np.append([2, 2, 2], y[3:])).predict_proba(X).shape == (40, 3)
    with pytest.raises(InputError, match="The class '2' has 1 example, and cross-validation needs 2"):
        CalibratedClassifier(SVC()).fit(X, np.append(2, y[1:]))


@pytest.mark.parametrize(
    "model, message",
    [
        (CalibratedClassifier(LinearRegression()), "neither predict_proba nor decision_function"),
        (CalibratedClassifier(SVC(decision_function_shape="ovo")), "one to each pair"),
        (CalibratedClassifier(SVC(kernel="precomputed")), "Fit the estimator first"),
        (CalibratedClassifier(SVC(), cv=1), "at least 2"),
        (CalibratedClassifier(SVC(), calibrators="plat"), "Did you mean 'platt'"),
    ],
)
def test_misuse_is_explained(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(*problem(40)[:2])


@pytest.mark.slow
def test_decisions_keep_their_promise_in_the_labels_own_type():
    X, y, X_new, y_new = problem(2500)
    model = CalibratedClassifier(RandomForestClassifier(10, random_state=0)).fit(pd.DataFrame(X), y == 1)
    new = pd.DataFrame(X_new, index=np.arange(2500) + 5)
    decisions = model.decide(new, coverage=0.95)
    assert decisions.index.equals(new.index) and (decisions["class"] == model.predict(new)).all()
    is_covered = [str(label == 1) in own.split("|") for label, own in zip(y_new, decisions["set"], strict=True)]
    assert 0.93 < np.mean(is_covered) < 0.99
    assert model.decide(new, costs={True: 20})["class"].mean() > decisions["class"].mean() + 0.1


def test_texts_in_a_pipeline_with_routed_groups():
    texts = [f"{'good' if row % 2 else 'bad'} word{row % 7} other{row}" for row in range(90)]
    with config_context(enable_metadata_routing=True):
        last = CalibratedClassifier(LinearSVC(), calibrators="temperature").set_fit_request(groups=True)
        pipeline, routed = make_pipeline(TfidfVectorizer(), last), {"groups": np.arange(90) // 3}
        assert cross_val_score(pipeline, texts, np.arange(90) % 2, cv=2, params=routed).min() == 1


@pytest.mark.slow
def test_the_docs_example():
    with warnings.catch_warnings(action="ignore"):  # that the sets cover one digit less often
        exec(block("scikit-learn.md", "python"), names := {})
    assert log_loss(names["y_new"], names["probabilities"]) < 0.5 and len(names["decisions"]) == len(names["X_new"])


@pytest.mark.slow
def test_a_search_needs_no_ray_mlflow_or_optuna(tmp_path):
    program = """if True:
        import sys, peacock
        from sklearn.datasets import load_iris
        from sklearn.model_selection import GridSearchCV
        from sklearn.svm import SVC
        X, y = load_iris(return_X_y=True)
        model = peacock.CalibratedClassifier(SVC())
        search = GridSearchCV(model, {"estimator__gamma": [1e4, 1]}, cv=2).fit(X, y)
        assert search.best_params_ == {"estimator__gamma": 1} and search.score(X, y) > 0.9
        assert not {"ray", "mlflow", "optuna"} & sys.modules.keys()
    """
    variables = {"PYTHONPATH": str(ROOT), "HOME": str(tmp_path), "OMP_NUM_THREADS": "1"}
    ran = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout, ran.stderr, list(tmp_path.iterdir())) == (0, "", "", [])


def test_decide_keeps_columns_of_the_table():
    X, y, X_new, _ = problem(200)
    new = pd.DataFrame(X_new, index=np.arange(200)[::-1]).add_prefix("x")
    decisions = CalibratedClassifier(GaussianNB(), cv=2).fit(pd.DataFrame(X).add_prefix("x"), y).decide(new, keep="x3")
    assert decisions.columns[0] == "x3" and decisions["x3"].equals(new["x3"])
