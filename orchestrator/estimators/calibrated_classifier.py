"""``CalibratedClassifier``: the calibrators' contest, around any scikit-learn classifier."""

import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from scipy.special import log_softmax
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter
from torch import Tensor

from orchestrator.api.calibration_result import CalibrationResult
from orchestrator.estimators.base import BundleClassifier
from orchestrator.estimators.contest import hold_contest
from orchestrator.estimators.examples import Examples
from search_spaces.schema import split_names
from trainables.data.splitting import Folds
from trainables.errors import InputError
from trainables.shipping.evidence.drift import Measures, of_probabilities
from trainables.shipping.prediction.probabilities import Predicted
from trainables.support.seeding import generator

Fold = tuple[Tensor, Tensor]
"""The rows that train a fold's model, and those that it predicts."""


class _OfFolds(Predicted):
    def for_drift(self) -> Measures:
        """Those of one fold's model for each row, as on the held-out rows. The mean of several is spread otherwise."""
        return self.measures


class CalibratedClassifier(MetaEstimatorMixin, BundleClassifier):
    """Compares calibrators on a classifier's held-out scores, and keeps the simplest of the best.

    Args:
        estimator: it needs ``predict_proba`` or ``decision_function``. An unfitted one is fitted once for each fold,
            and those models' calibrated probabilities are averaged. A fitted one stays as it is, so ``fit`` then needs
            examples that it has not seen. To keep it fitted through ``clone``, wrap it in ``FrozenEstimator``.
        calibrators: those to compare, by name. By default, the quick ones that suit the data.
        cv: a number of folds, a splitter, or pairs of row numbers.
        n_jobs: how many folds to fit at once.
        random_state: decides the folds, and the rows that set the guarantees.

    Attributes:
        estimators_: the folds' models, or the fitted estimator alone.
        result_: what ``peacock.calibrate`` returns.
        bundle_: the calibrator. It takes logits.
    """

    estimators_: list[Any]
    result_: CalibrationResult

    def __init__(
        self,
        estimator: Any,
        *,
        calibrators: str | Sequence[str] = (),
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.calibrators = calibrators
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Rows with the same value in ``groups`` stay in one fold. docs/scikit-learn.md says what weights do."""
        _check_estimator(self.estimator)
        known = np.asarray(getattr(self.estimator, "classes_", []))
        examples = Examples.of(X, y, sample_weight, groups, classes=known if len(known) else None)
        rows = torch.arange(len(examples.labels))
        seed = self._seed()
        if len(known):
            models, scores = [self.estimator], _log_probabilities(self.estimator, examples.inputs, known)
        else:
            examples.require(2, rows, "cross-validation")
            splits = self._splits(examples, seed, X, y, groups)
            folds = Parallel(self.n_jobs)(delayed(_fit_fold)(self.estimator, examples, *split) for split in splits)
            models, scores = [model for model, _ in folds], np.concatenate([scores for _, scores in folds])
            rows = torch.cat([held_out for _, held_out in splits])
        self.result_ = hold_contest(scores, examples, rows, split_names(self.calibrators or ()), seed)
        if len(known) and (scores.argmax(1) == examples.labels.numpy()).all():
            warnings.warn(
                "The fitted estimator is right on every example, so it cannot be calibrated. If they trained it, give "
                "others, or wrap clone(estimator).",
                stacklevel=2,
            )
        if len(known) and self.result_.warning:
            warnings.warn(self.result_.warning, stacklevel=2)
        self.estimators_, self.bundle_, self.classes_ = models, self.result_.bundle, examples.classes
        self._columns = list(range(len(self.classes_)))
        return self

    @property
    def n_features_in_(self) -> int:
        return self.estimators_[0].n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.estimators_[0].feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _for_bundle(self, X: Any) -> Predicted:
        scores = (_log_probabilities(model, X, self.classes_) for model in self.estimators_)
        each = np.stack([self._unwatched(logits) for logits in scores])
        rows = np.arange(each.shape[1])
        return _OfFolds(each.mean(0), of_probabilities(each[rows % len(each), rows]))

    def _splits(self, examples: Examples, seed: int, X: Any, y: Any, groups: Any) -> list[Fold]:
        if not isinstance(self.cv, Integral):
            given = check_cv(self.cv, y, classifier=True).split(X, y, groups)
            splits = [(examples.among_kept(train), examples.among_kept(held_out)) for train, held_out in given]
        elif int(self.cv) < 2:
            raise InputError(f"cv must be at least 2, not {self.cv}.")
        else:
            splits = list(Folds.deal(examples.labels, examples.groups, int(self.cv), generator(seed, "folds")))
        return [split for split in splits if len(split[1])]


def _check_estimator(estimator: Any) -> None:
    if not any(hasattr(estimator, method) for method in ("predict_proba", "decision_function")):
        raise InputError(f"{type(estimator).__name__} has neither predict_proba nor decision_function to calibrate.")
    is_fitted = hasattr(estimator, "classes_")
    if not is_fitted and not hasattr(estimator, "fit"):
        raise InputError(f"{type(estimator).__name__} has no fit. If it is fitted, name its columns in `classes_`.")
    if not is_fitted and isinstance(estimator, BaseEstimator) and get_tags(estimator).input_tags.pairwise:
        raise InputError("A precomputed kernel cannot be divided into folds. Fit the estimator first, on other rows.")
    settings = estimator.get_params() if hasattr(estimator, "get_params") else {}
    if any(name.endswith("decision_function_shape") and value == "ovo" for name, value in settings.items()):
        raise InputError("Each class needs one score, and 'ovo' gives one to each pair. Use the shape 'ovr'.")


def _fit_fold(estimator: Any, examples: Examples, train: Tensor, held_out: Tensor) -> tuple[Any, np.ndarray]:
    """An estimator that takes no weights gets repeated rows instead."""
    keyword = _weight_keyword(estimator) if examples.weights is not None else None
    if keyword is None:
        train = examples.repeated(train)
    weights = {keyword: examples.weights[train.numpy()]} if keyword and examples.weights is not None else {}
    model = clone(estimator)
    model.fit(examples.inputs_at(train), examples.classes[examples.labels[train].numpy()], **weights)
    return model, _log_probabilities(model, examples.inputs_at(held_out), examples.classes)


def _weight_keyword(estimator: Any) -> str | None:
    """A pipeline hands weights to its last step, and a search to what it tunes."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        keyword = _weight_keyword(last)
        return keyword if keyword is None or get_config()["enable_metadata_routing"] else f"{name}__{keyword}"
    if hasattr(estimator, "param_grid") or hasattr(estimator, "param_distributions"):
        return _weight_keyword(estimator.estimator)
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def _log_probabilities(model: Any, X: Any, classes: np.ndarray) -> np.ndarray:
    """A column for each of ``classes``, which is ``-inf`` if the model has never seen that class."""
    if hasattr(model, "predict_proba"):
        with np.errstate(divide="ignore"):
            scores = (
                model.predict_log_proba(X) if hasattr(model, "predict_log_proba") else np.log(model.predict_proba(X))
            )
    else:
        scores = np.asarray(model.decision_function(X))
        scores = np.stack([np.zeros_like(scores), scores], 1) if scores.ndim == 1 else scores
    columns = np.full((len(scores), len(classes)), -np.inf)
    columns[:, pd.Index(classes).get_indexer(model.classes_)] = scores
    return log_softmax(columns, 1)
