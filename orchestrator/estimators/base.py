"""What both estimators do once they hold a bundle."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from trainables.shipping.bundle import Bundle
from trainables.shipping.prediction.kept_columns import after_kept, split_off
from trainables.shipping.prediction.probabilities import from_inputs


class BundleClassifier(ClassifierMixin, BaseEstimator):
    bundle_: Bundle
    classes_: np.ndarray
    random_state: Any
    _columns: list[int]
    """For each of ``classes_``, its place among the bundle's."""

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, in the order of ``classes_``. Only ``decide`` checks the batch for drift."""
        check_is_fitted(self)
        return self._unwatched(self._for_bundle(X))[:, self._columns]

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def decide(self, X: Any, *, keep: str | Sequence[str] = (), **keywords: Any) -> pd.DataFrame:
        """What ``Bundle.decide`` gives for those keywords, with the column ``class`` in the labels' own type."""
        check_is_fitted(self)
        _, kept = split_off(self.bundle_._contents.manifest, X, keep)
        decisions = self.bundle_.decide(self._for_bundle(X), **keywords)
        names = pd.Index(self.bundle_.classes)[self._columns]
        decisions["class"] = self.classes_[names.get_indexer(decisions["class"])]
        if isinstance(X, pd.DataFrame | pd.Series):
            decisions.index = X.index
        return after_kept(decisions, kept)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "bundle_")

    def _for_bundle(self, X: Any) -> Any:
        raise NotImplementedError

    def _unwatched(self, inputs: Any) -> np.ndarray:
        return from_inputs(self.bundle_._contents, inputs).probabilities

    def _seed(self) -> int:
        state = self.random_state
        return int(state if isinstance(state, Integral) else check_random_state(state).randint(2**31))
