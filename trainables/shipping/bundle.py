"""A calibrated model, ready to predict."""

import os
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from torch import Tensor, nn

from trainables.data.layouts.labels import ByClass
from trainables.errors import InputError
from trainables.shipping.contents import BATCH_SIZE, Contents
from trainables.shipping.evaluation.evaluating import Names, evaluate, to_check
from trainables.shipping.evaluation.new_data import observe
from trainables.shipping.evaluation.result import Evaluation
from trainables.shipping.evidence.drift import Change
from trainables.shipping.format import bundle_files, read_bundle
from trainables.shipping.prediction.asked import Asked
from trainables.shipping.prediction.decisions import check, decide, threshold_for
from trainables.shipping.prediction.kept_columns import split_off
from trainables.shipping.prediction.probabilities import Predicted, from_inputs, from_scores
from trainables.shipping.scores.columns import in_class_order, named_columns


class Bundle:
    """A calibrated model, as ``load_bundle`` returns it. ``classes`` names the columns of its probabilities."""

    def __init__(self, contents: Contents) -> None:
        self.classes = list(contents.manifest.classes)
        self._contents = contents

    def __repr__(self) -> str:
        manifest = self._contents.manifest
        network = "+".join(dict.fromkeys(own.model.name for own in manifest.members)) if manifest.inputs else None
        return f"Bundle(network={network!r}, calibrator={manifest.calibrator.name!r}, classes={len(self.classes)})"

    def __reduce__(self) -> tuple[Any, ...]:
        """It is pickled as its files, since a user's network or a plug-in may have no class that pickle can find."""
        return _unpickled, (bundle_files(self._contents), str(self._contents.device))

    @property
    def module(self) -> nn.Module:
        """Network and calibrator in one, from N x H x W x C uint8 images, token ids or features to probabilities."""
        return self._contents.module

    def predict(self, inputs: Any, batch_size: int = BATCH_SIZE) -> np.ndarray:
        """Calibrated probabilities, a row for each example: N x K, or N x H x W x K for segmentation.

        ``inputs`` are images (paths, PIL images or arrays), texts or rows of features: one alone, or many in a
        list, an array, a Series, a DataFrame or a ``Dataset``. A bundle that holds only a calibrator takes what
        ``calibrate`` does. It warns if the batch is not like the examples that calibrated it.
        """
        return self._watched(from_inputs(self._contents, inputs, batch_size))

    def calibrate(
        self,
        scores: Tensor | ArrayLike | None = None,
        /,
        features: Tensor | ArrayLike | None = None,
        *,
        logits: Tensor | ArrayLike | None = None,
        probabilities: Tensor | ArrayLike | None = None,
    ) -> np.ndarray:
        """Calibrated probabilities from N x K scores. AdaTS also needs the features that enter the model's head.

        ``scores`` are logits, or probabilities if those are what the calibrator was fitted on. To give the other
        kind, name it. With two classes, one column is the positive class's. Named columns are matched by name.
        """
        if sum(given is not None for given in (scores, logits, probabilities)) != 1:
            raise InputError("Give one array of scores: by position, as logits=, or as probabilities=.")
        if logits is not None:
            return self._watched(from_scores(self._contents, logits, "logits", features))
        if probabilities is not None:
            return self._watched(from_scores(self._contents, probabilities, "probabilities", features))
        return self._watched(from_scores(self._contents, scores, None, features))

    def decide(
        self,
        inputs: Any,
        *,
        max_error: float | None = None,
        coverage: float | None = None,
        by_class: bool = False,
        unfamiliar: bool = False,
        costs: ByClass | None = None,
        threshold: float | None = None,
        min_recall: float | None = None,
        positive: Any = None,
        keep: str | Sequence[str] = (),
        features: Tensor | ArrayLike | None = None,
        batch_size: int = BATCH_SIZE,
    ) -> pd.DataFrame:
        """The columns of ``peacock predict``, for what ``predict`` takes. The keywords are that command's flags.

        ``class`` is the likeliest, unless one of three keywords chooses it: ``costs`` of missing each class, such as
        ``{"fraud": 20}``; a ``threshold`` for the ``positive`` class's probability; or its certified ``min_recall``.

        A guarantee that does not hold for this batch is widened or withheld. Each message is a warning, and is also
        in the frame's ``attrs["notes"]``. ``features`` go with another model's scores, as in ``calibrate``.
        """
        contents = self._contents
        asked = Asked(max_error, coverage, by_class, unfamiliar, costs, threshold, min_recall, positive)
        if contents.manifest.inputs and contents.manifest.inputs.pixels:
            raise InputError("This model predicts every pixel, which no table can hold. Use predict.")
        check(contents, asked)
        read, kept = split_off(contents.manifest, inputs, keep)
        predicted = from_inputs(contents, read, batch_size, features)
        decisions = decide(contents, asked, predicted)
        _warn(decisions.messages)
        frame = decisions.frame(_names(inputs, len(predicted.probabilities)), kept)
        if isinstance(inputs, pd.DataFrame | pd.Series) and len(inputs) == len(frame):
            frame.index = inputs.index
        frame.attrs["notes"] = decisions.messages
        return frame

    def evaluate(
        self,
        data: Any,
        labels: Any = None,
        *,
        coverage: float = 0.9,
        by_class: bool = False,
        max_error: float = 0.05,
        min_recall: float | None = None,
        positive: Any = None,
        set: Mapping[str, Any] | None = None,
        features: Tensor | ArrayLike | None = None,
        batch_size: int = BATCH_SIZE,
    ) -> Evaluation:
        """Whether new data has drifted and, if it has labels, its scores and whether the guarantees held.

        ``data`` is a path, what ``predict`` takes, an ``(X, y)`` pair or a ``Dataset``. A table may have columns for
        the label, the site and the date. The keywords are the flags of ``peacock evaluate``, as in
        ``set={"data.label_column": "outcome"}``.
        """
        asked = to_check(self._contents, coverage, by_class, max_error, min_recall, positive)
        settings = {key.removeprefix("data."): value for key, value in (set or {}).items()}
        observed = observe(self._contents, data, labels, settings.pop("data", {}) | settings, batch_size, features)
        return evaluate(self._contents, observed, asked, Names())

    def sets(self, probabilities: ArrayLike, coverage: float = 0.9, *, by_class: bool = False) -> np.ndarray:
        """N x K booleans, from this bundle's probabilities. On data like its own, the true class is in that share of
        the sets: overall, or with ``by_class`` among each class's examples.

        It sees only such drift as the probabilities show. ``decide`` sees the inputs too.
        """
        frame = named_columns(probabilities, self.classes)
        rows = np.asarray(probabilities if frame is None else in_class_order(frame, self.classes), np.float64)
        if rows.ndim != 2 or rows.shape[1] != len(self.classes) or not np.allclose(rows.sum(1), 1, atol=1e-3):
            raise InputError(f"Pass the N x {len(self.classes)} probabilities that predict or calibrate returned.")
        decisions = decide(self._contents, Asked(coverage=coverage, by_class=by_class), Predicted(rows))
        _warn(decisions.messages)
        return decisions.columns["set"]

    def threshold(self, max_error: float = 0.05, confidence: float = 0.9) -> float | None:
        """Accept where the top probability is at least this. With that ``confidence``, at most ``max_error`` of what
        is accepted is wrong, on data like its own. ``None``, with a warning, if the data cannot certify that.

        It sees no inputs, so it cannot know of drift. ``decide`` does.
        """
        found, note = threshold_for(self._contents, Change(), max_error, confidence)
        _warn(filter(None, [note]))
        return found

    def _watched(self, predicted: Predicted) -> np.ndarray:
        if predicted.probabilities.ndim == 2:
            _warn(decide(self._contents, Asked(), predicted).messages, depth=4)
        return predicted.probabilities


def _warn(messages: Iterable[str], depth: int = 3) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=depth)


def _names(inputs: Any, count: int) -> list[Any]:
    """Each text or path, or else each row's position."""
    items = list(inputs) if isinstance(inputs, list | tuple | pd.Series) else [inputs]
    are_named = len(items) == count and all(isinstance(item, str | os.PathLike) for item in items)
    return list(map(os.fspath, items)) if are_named else list(range(count))


def _unpickled(files: dict[str, bytes], device: str) -> Bundle:
    with tempfile.TemporaryDirectory(prefix="peacock-") as folder:
        for name, content in files.items():
            (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return load_bundle(folder, device=device, trust_plugins=True)  # whoever unpickles runs the sender's code


def load_bundle(path: str | os.PathLike[str], *, device: str = "cpu", trust_plugins: bool = False) -> Bundle:
    """Load a sweep's ``best/`` folder, or what ``peacock calibrate`` saved. Nothing is downloaded.

    If a member or its calibrator comes from a plug-in, loading runs that code, and needs ``trust_plugins``.
    """
    return Bundle(read_bundle(Path(path).expanduser(), device, trust_plugins))
