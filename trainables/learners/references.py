"""A few lines of scikit-learn, as a user would write them. They are there to be compared with, and do not ship."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from trainables.data.info import DataInfo
from trainables.learners.one_step import OneStepLearner

_MOST_WORDS = 50_000
_LEAST_PROBABILITY = 1e-12


class Reference(OneStepLearner):
    """Its rows are a NumPy array, since they may be texts."""

    def estimator(self) -> Any:
        raise NotImplementedError

    def fit(self, rows: Any, labels: Tensor, data: DataInfo) -> nn.Module:
        with threadpool_limits(1, "blas"):  # NumPy and SciPy each have a pool, whose idle threads spin on the other's
            return _Estimator(self.estimator().fit(rows, labels.numpy()), len(data.classes))


class OnCells(Reference):
    """Reads a table's cells."""

    name = "gradient boosting"

    class Options(Reference.Options):
        is_category: tuple[bool, ...]

    options: Options

    def estimator(self) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier

        return HistGradientBoostingClassifier(categorical_features=list(self.options.is_category), random_state=0)


class OnWords(Reference):
    name = "TF-IDF and logistic regression"

    def estimator(self) -> Any:
        from sklearn.feature_extraction.text import TfidfVectorizer

        words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, max_features=_MOST_WORDS, dtype=np.float32)
        return _logistic([words], (3, 10, 30, 100, 300))


class Standardised(Reference):
    name = "logistic regression on the same features"
    strengths: ClassVar[Sequence[float]] = tuple(np.logspace(-3, 2, 6))

    def estimator(self) -> Any:
        from sklearn.preprocessing import StandardScaler

        return _logistic([StandardScaler()], self.strengths)


class OnThumbnails(Standardised):
    name = "logistic regression on thumbnails"
    strengths = (0.01, 0.1, 1)


class OnFeatures(Reference):
    """Reads a backbone's features, which are on one scale already."""

    name = Standardised.name

    def estimator(self) -> Any:
        return _logistic([], tuple(np.logspace(-1, 3, 9)))


def _logistic(steps: Sequence[Any], strengths: Sequence[float]) -> Any:
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.pipeline import make_pipeline

    return make_pipeline(*steps, LogisticRegressionCV(Cs=list(strengths), cv=3, scoring="neg_log_loss", max_iter=200))


class _Estimator(nn.Module):
    def __init__(self, fitted: Any, classes: int) -> None:
        super().__init__()
        self._fitted = fitted
        self._classes = classes

    def forward(self, rows: Any) -> Tensor:
        probabilities = np.zeros((len(rows), self._classes))
        probabilities[:, self._fitted.classes_] = self._fitted.predict_proba(rows)
        return torch.from_numpy(np.log(probabilities.clip(_LEAST_PROBABILITY)))
