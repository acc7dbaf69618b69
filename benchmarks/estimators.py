"""``CalibratedClassifier`` beside ``CalibratedClassifierCV``: python -m benchmarks.estimators FOLDER

The folder holds tables with the columns ``label`` and ``split`` (train or test). Each is fitted with naive Bayes, a
random forest and an SVM, under scikit-learn's defaults. Times are processor seconds to fit and to predict.
"""

import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from benchmarks.timing import show
from peacock import CalibratedClassifier

MODELS = {"naive Bayes": GaussianNB(), "random forest": RandomForestClassifier(random_state=0), "SVM": SVC()}
METHODS = ("sigmoid", "isotonic", "temperature")


def tables(folder: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    for path in sorted(folder.glob("*.csv*")):
        table = pd.read_csv(path)
        is_test, labels = table.pop("split").eq("test").to_numpy(), table.pop("label").to_numpy(str)
        encoder = make_column_transformer(
            (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
            remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        )
        train = encoder.fit_transform(table[~is_test])
        yield path.name.split(".")[0], train, labels[~is_test], encoder.transform(table[is_test]), labels[is_test]


def measured(model: Any, X: np.ndarray, y: np.ndarray, X_test: np.ndarray, y_test: np.ndarray) -> dict[str, float]:
    started = time.process_time()
    probabilities = model.fit(X, y).predict_proba(X_test)
    scores = {"seconds": time.process_time() - started, "nll": log_loss(y_test, probabilities)}
    if isinstance(model, CalibratedClassifier):
        with warnings.catch_warnings(action="ignore"):
            decisions = model.decide(X_test, coverage=0.9)
        scores["coverage"] = np.mean([y in own.split("|") for y, own in zip(y_test, decisions["set"], strict=True)])
        scores["alarm"] = any("drifted" in note or "have changed" in note for note in decisions.attrs["notes"])
    return scores


def main(folder: Path) -> None:
    rows = []
    for table, *data in tables(folder):
        if not rows:  # the first fit imports what it needs
            CalibratedClassifier(GaussianNB()).fit(*data[:2])
        for name, estimator in MODELS.items():
            rivals = {method: CalibratedClassifierCV(estimator, method=method) for method in METHODS}
            for method, model in {"Peacock": CalibratedClassifier(estimator), **rivals}.items():
                rows.append({"table": table, "model": name, "method": method, **measured(model, *data)})
    results = pd.DataFrame(rows)
    print(results.pivot_table("nll", ["model", "table"], "method").round(4), end="\n\n")
    nll, seconds = (
        results.pivot_table(value, "model", "method", total, margins=True)
        for value, total in (("nll", gmean), ("seconds", "sum"))
    )
    print(f"Geometric mean of the test NLL\n{nll.round(4)}\n\nSeconds\n{seconds.round(2)}\n")
    own = results[results.method == "Peacock"]
    print(f"Sets of 90% cover {own.coverage.mean():.1%}, and at least {own.coverage.min():.1%}.")
    print(f"Of {len(own)} test splits, {own.alarm.sum()} are wrongly said to have changed.")
    for method in METHODS:
        show(f"NLL, Peacock / {method}", nll.Peacock["All"] / nll[method]["All"], "times", at_most=1)
        show(f"Time, Peacock / {method}", seconds.Peacock["All"] / seconds[method]["All"], "times", at_most=1.5)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
