"""``PeacockClassifier``: a sweep behind scikit-learn's interface."""

import inspect
import os
import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from PIL import Image
from scipy.sparse import issparse
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data
from torch import Tensor

from orchestrator.api.driver_process import run_elsewhere
from orchestrator.api.sweep_result import SweepResult
from orchestrator.api.sweeping import finished, ray_variables, request_for, sweep
from orchestrator.estimators.base import BundleClassifier
from orchestrator.estimators.examples import Examples
from search_spaces.documents import assignments, flattened, merged
from search_spaces.request import Request
from trainables.data.chronology import latest
from trainables.data.containers import as_pandas
from trainables.data.layouts.columns import position_of
from trainables.data.layouts.labels import class_indices
from trainables.data.layouts.listing import LayoutOptions
from trainables.data.layouts.table import as_names
from trainables.data.splitting import DEFAULT_TEST_SIZE
from trainables.data.tabular.names import fold
from trainables.data.tabular.times import read_times
from trainables.errors import InputError, unknown
from trainables.support.cache import cache_home

_KEYWORDS = {
    name: parameter
    for name, parameter in inspect.signature(sweep).parameters.items()
    if name not in ("study", "data", "shift", "val_shift", "dry_run")
}
_SPLITS = ("train", "calib", "val", "test")


class PeacockClassifier(BundleClassifier):
    """Runs a sweep in ``fit``, on arrays, DataFrames, texts or images, and predicts with its winner.

    Its other parameters are the keywords of ``peacock.sweep``, such as ``minutes``, ``model`` and ``set``. Without
    ``out``, the sweep runs on this machine in a temporary folder, and leaves nothing.

    Args:
        memory: a folder in which to keep prepared data and a backbone's features from one fit to the next.
        random_state: decides the splits.
        verbose: whether to print the sweep's progress.

    Attributes:
        result_: what ``peacock.sweep`` returns.
        bundle_: the winner.
    """

    result_: SweepResult

    def __init__(
        self,
        study: str = "components",
        *,
        memory: str | os.PathLike[str] | None = None,
        random_state: Any = 0,
        verbose: bool = False,
        **keywords: Any,
    ) -> None:
        for keyword in keywords.keys() - _KEYWORDS.keys():
            raise TypeError(str(unknown("keyword", keyword, self._get_param_names())))
        self.study = study
        self.memory = memory
        self.random_state = random_state
        self.verbose = verbose
        for name, parameter in _KEYWORDS.items():
            setattr(self, name, keywords.get(name, parameter.default))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Rows with the same value in ``groups`` stay in one split. docs/scikit-learn.md says what weights do."""
        examples = Examples.of(self._read(X, reset=True), y, sample_weight, groups)
        names = _distinct_names(examples)
        keywords = {name: getattr(self, name) for name in _KEYWORDS}
        times = None if examples.weights is None else _times(examples.inputs, self.study, keywords)
        rows, roles = _rows_and_roles(examples, groups is not None, times, seed := self._seed())
        examples.require(len(_SPLITS), rows, "a sweep")
        keywords["data"] = examples.inputs_at(rows), np.array(names)[examples.labels[rows].numpy()]
        if seed:
            keywords["set"] = flattened(merged([{"data": {"split_seed": seed}}, *assignments(keywords["set"])]))
        self.result_ = self._sweep(keywords, roles)
        self.bundle_ = self.result_.bundle
        self.classes_ = examples.classes
        self._columns = _columns(names, self.bundle_.classes)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _sweep(self, keywords: dict[str, Any], roles: dict[str, np.ndarray]) -> SweepResult:
        is_temporary = keywords["out"] is None
        with tempfile.TemporaryDirectory(prefix="peacock-") as scratch:
            cache = Path(scratch, "cache") if is_temporary else cache_home()
            cache = Path(self.memory).expanduser().absolute() if self.memory else cache
            keywords = keywords | {"out": keywords["out"] or Path(scratch, "sweep"), "dry_run": False}
            request = request_for(self.study, keywords, cache, roles)
            variables = ray_variables(keywords["local"] or is_temporary) | {"PEACOCK_CACHE": str(cache)}
            request = request.model_copy(update={"is_temporary": is_temporary})
            result = finished(run_elsewhere(request, variables, is_quiet=not self.verbose))
            return result.without_folder() if is_temporary else result

    def _for_bundle(self, X: Any) -> Any:
        return self._read(X, reset=False)

    def _read(self, X: Any, reset: bool) -> Any:
        """A list of texts or images, a table, or an array. An array with gaps is a table, since only that has any."""
        X = as_pandas(X)
        if _are_items(X):
            return list(X)
        is_table = isinstance(X, pd.DataFrame) if reset else self._titles is not None
        if is_table and isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            checks = {"accept_sparse": "csr", "allow_nd": True, "ensure_all_finite": "allow-nan"}
            X = validate_data(self, X, reset=reset, dtype=None if is_table else "numeric", **checks)
            X = X.toarray() if issparse(X) else X
        if reset:
            self._titles: pd.Index | None = X.columns if is_table else _titles_if_gaps(X)
        return X if self._titles is None else pd.DataFrame(X).set_axis(self._titles, axis=1)


def _with_keywords(signature: inspect.Signature) -> inspect.Signature:
    """``**keywords`` spelt out, which is where scikit-learn looks for an estimator's parameters."""
    *own, _ = signature.parameters.values()
    return signature.replace(parameters=[*own, *_KEYWORDS.values()])


PeacockClassifier.__init__.__signature__ = _with_keywords(  # type: ignore[attr-defined]
    inspect.signature(PeacockClassifier.__init__)
)


def _are_items(X: Any) -> bool:
    is_flat = isinstance(X, list | tuple | pd.Series | np.ndarray) and getattr(X, "ndim", 1) == 1
    return is_flat and isinstance(next(iter(X), None), str | os.PathLike | Image.Image)


def _titles_if_gaps(X: np.ndarray) -> pd.Index | None:
    return pd.Index([f"x{at}" for at in range(X.shape[1])]) if X.ndim == 2 and np.isnan(X).any() else None


def _distinct_names(examples: Examples) -> list[str]:
    """A sweep reads labels as people type them, and would take these for one class."""
    seen: dict[str, str] = {}
    for name, read in zip(examples.names, as_names(examples.names), strict=True):
        if (other := seen.setdefault(fold(read).removesuffix("."), name)) != name:
            raise InputError(f"The labels {other!r} and {name!r} look like one class. Write them alike, or rename one.")
    return examples.names


def _columns(names: list[str], classes: list[str]) -> list[int]:
    pairs = zip(names, as_names(names), strict=True)
    read = [name if name in classes else mended.strip() for name, mended in pairs]
    places = class_indices(set(read), classes, False)
    if lost := [name for name in read if places[name] is None]:
        raise InputError(f"The sweep trained on no example of the class {lost[0]!r}. Add examples, or remove it.")
    return [int(places[name] or 0) for name in read]


def _times(inputs: Any, study: str, keywords: dict[str, Any]) -> Tensor | None:
    """Each row's, if the settings name a time column."""
    config = Path(keywords["config"]) if keywords["config"] else None
    settings = Request.gather(study, config, list(assignments(keywords["set"])), None, False).overrides
    layout = LayoutOptions.among(settings.get("data", {}))
    if not (layout.time_column and isinstance(inputs, pd.DataFrame)):
        return None
    cells = inputs.iloc[:, position_of(layout.time_column, list(map(str, inputs.columns)), "X")]
    return torch.tensor(read_times(cells, layout.time_column, "X", layout.notation()).values)


def _rows_and_roles(
    examples: Examples, has_groups: bool, times: Tensor | None, seed: int
) -> tuple[Tensor, dict[str, np.ndarray]]:
    """The rows that the sweep gets, and any group and split of each. Test rows are never repeated."""
    rows = torch.arange(len(examples.labels))
    if examples.weights is None or np.ptp(examples.weights) == 0:
        return rows, {"group": examples.groups.numpy()} if has_groups else {}
    is_test = examples.held_back(seed) if times is None else latest(times, DEFAULT_TEST_SIZE)
    is_returning = torch.isin(examples.groups, examples.groups[~is_test])  # a sweep by time leaves those out too
    rows = torch.cat([examples.repeated(rows[~is_test]), rows[is_test & ~is_returning]])
    return rows, {"group": examples.groups[rows].numpy(), "split": np.where(is_test[rows].numpy(), "test", "train")}
