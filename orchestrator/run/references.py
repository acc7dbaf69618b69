"""What a few lines of scikit-learn get from the same data. They fit on all of it but ``test``, as a user's would."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from orchestrator.run.budget import seconds_left
from orchestrator.run.plan import Launch
from orchestrator.store.records import Reference
from trainables.data.base import Data
from trainables.data.cache import load_assembly
from trainables.data.splitting import sample
from trainables.metrics.evaluation import evaluate
from trainables.support.seeding import generator

_MOST_ROWS = 50_000
_MOST_WORK = 4e8
"""Rows times features times classes. Beyond it a reference is no longer cheap, and fits on a sample."""
_WORK_OF_A_TEXT = 1500
_SECONDS_FOR_ALL_WORK = 1800
"""A time budget below this gets less work in proportion."""
_FEWEST_ROWS = 500
_THUMBNAIL = 8
_MOST_WORDS = 50_000
_LEAST_PROBABILITY = 1e-12

Rows = Callable[[str, Tensor], Any]
"""A model's inputs, for some rows of a split."""


def fit_references(launch: Launch) -> tuple[Reference, ...]:
    data = launch.data
    if data.info.pixels:
        return ()
    references = []
    work = _MOST_WORK * min(1, seconds_left(launch) / _SECONDS_FOR_ALL_WORK)
    with warnings.catch_warnings(action="ignore"):
        for name, model, read, width in _models(launch):
            limit = int(np.clip(work / (width * len(data.info.classes)), _FEWEST_ROWS, _MOST_ROWS))
            with suppress(ValueError):  # too few examples of a class, or no word, for scikit-learn
                references.append(_fitted(name, model, read, data, limit))
    return tuple(references)


def _models(launch: Launch) -> Iterator[tuple[str, Any, Rows, int]]:
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    inputs = launch.inputs.info
    data = launch.data
    if inputs.kind == "texts" or inputs.from_table:
        assembly = load_assembly(launch.settings.data_part)
        if encoding := assembly.encoding:
            is_category = [column.kind == "category" for column in encoding.columns]
            trees = HistGradientBoostingClassifier(categorical_features=is_category, random_state=0)
            yield (
                "gradient boosting",
                trees,
                lambda name, rows: assembly.values[name][rows.numpy()],
                len(is_category),
            )
            return
        words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, max_features=_MOST_WORDS, dtype=np.float32)
        model = make_pipeline(words, _logistic((3, 10, 30, 100, 300)))
        yield (
            "TF-IDF and logistic regression",
            model,
            lambda name, rows: np.array(assembly.texts[name], object)[rows.numpy()],
            _WORK_OF_A_TEXT,
        )
    if data.info.kind == "images":
        model = make_pipeline(StandardScaler(), _logistic((0.01, 0.1, 1)))
        yield (
            "logistic regression on thumbnails",
            model,
            lambda name, rows: _thumbnails(data, name, rows),
            10 * _THUMBNAIL**2 * data.info.shape[2],
        )
    elif data.info.kind == "features":
        model = (
            _logistic(np.logspace(-1, 3, 9))
            if launch.stage
            else make_pipeline(StandardScaler(), _logistic(np.logspace(-3, 2, 6)))
        )
        yield (
            "logistic regression on the same features",
            model,
            lambda name, rows: data.splits[name].read(rows).flatten(1).numpy(),
            math.prod(data.info.shape),
        )


def _logistic(strengths: Sequence[float] | np.ndarray) -> Any:
    from sklearn.linear_model import LogisticRegressionCV

    return LogisticRegressionCV(Cs=list(strengths), cv=3, scoring="neg_log_loss", max_iter=200)


def _thumbnails(data: Data, name: str, rows: Tensor) -> np.ndarray:
    chunks = (data.splits[name].read(chunk).permute(0, 3, 1, 2).float() for chunk in rows.split(64))
    return torch.cat([adaptive_avg_pool2d(images, _THUMBNAIL).flatten(1) for images in chunks]).numpy()


def _fitted(name: str, model: Any, read: Rows, data: Data, limit: int) -> Reference:
    sizes = data.info.sizes
    splits = ["train"] if data.info.folds else ["train", "calib", "val"]
    available = sum(sizes[split] for split in splits)
    rows = {split: sample(sizes[split], min(1.0, limit / available), generator("reference")) for split in splits}
    labels = torch.cat([data.targets(split, chosen) for split, chosen in rows.items()])
    with threadpool_limits(1, "blas"):  # NumPy and SciPy each have a pool, whose idle threads spin on the other's cores
        model.fit(np.concatenate([read(split, chosen) for split, chosen in rows.items()]), labels.numpy())
    probabilities = np.zeros((sizes["test"], len(data.info.classes)))
    probabilities[:, model.classes_] = model.predict_proba(read("test", torch.arange(sizes["test"])))
    scores = evaluate(np.log(probabilities.clip(_LEAST_PROBABILITY)), data.targets("test"))
    name += f", fitted on {len(labels):,} examples" if limit < available else ""
    return Reference(name=name, accuracy=scores["accuracy"], nll=scores["nll"], ece=scores["ece"])
