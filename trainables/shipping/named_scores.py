"""Scores that come with the names of their columns are matched to the classes by name, never by position."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from trainables.data.containers import as_pandas
from trainables.data.layouts.labels import fold
from trainables.errors import InputError
from trainables.support.wording import listed


def named_columns(scores: Any, *namings: Sequence[str]) -> pd.DataFrame | None:
    """As a DataFrame, unless the columns have no names. A Series whose index is one of the ``namings`` is a row."""
    if isinstance(scores, Mapping):
        scores = pd.DataFrame([scores] if all(map(pd.api.types.is_scalar, scores.values())) else dict(scores))
    elif isinstance(scores, list) and scores and isinstance(scores[0], Mapping):
        scores = pd.DataFrame(scores)
    scores = as_pandas(scores)
    if isinstance(scores, pd.Series):
        is_named = scores.index.inferred_type == "string"
        is_a_row = is_named and any(
            _positions(list(scores.index), names) for names in namings if len(names) == len(scores) > 1
        )
        scores = scores.to_frame().T if is_a_row else scores.to_frame()
    if not isinstance(scores, pd.DataFrame) or list(scores.columns) == list(range(scores.shape[1])):
        return None
    return scores.rename(columns=str)


def in_class_order(frame: pd.DataFrame, classes: Sequence[str], fitted_on: Sequence[str] = ()) -> pd.DataFrame:
    """``fitted_on`` are the titles that the columns had before. Titles that say nothing leave the order as it is."""
    titles = list(frame.columns)
    if len(titles) == 1:
        return frame
    if positions := (fitted_on and _positions(titles, fitted_on, are_exact=True)) or _positions(titles, classes):
        return frame.iloc[:, positions]
    if fitted_on or any(fold(title) in map(fold, classes) for title in titles):
        raise InputError(
            f"The scores have the columns {listed(titles)}, and need one for each of {listed(fitted_on or classes)}. "
            "Rename them."
        )
    return frame


def classes_of(frame: pd.DataFrame, labels: Sequence[str]) -> list[str] | None:
    """In the order of their columns, if the titles name these labels."""
    titles = list(frame.columns)
    if set(labels) <= set(titles):
        return titles
    positions = _positions(titles, labels) if len(labels) == len(titles) else None
    return [label for _, label in sorted(zip(positions, labels, strict=True))] if positions else None


def class_of_column(frame: pd.DataFrame | None, classes: Sequence[str]) -> str | None:
    """The class that a single column is named after."""
    if frame is None or frame.shape[1] != 1:
        return None
    forms = {form.format(fold(name)): name for name in classes for form in ("{}", "p({})", "logit({})")}
    return forms.get(fold(frame.columns[0])) if not frame.columns[0].isdigit() else None


def _positions(titles: Sequence[str], names: Sequence[str], are_exact: bool = False) -> list[int] | None:
    """Of the one title for each name: the name itself, or the name with the same words around each, as in p(name)."""
    if set(names) <= set(titles) and len(set(titles)) == len(titles):
        return [titles.index(name) for name in names]
    folded = [fold(title) for title in titles]
    first = re.compile(rf"(?<![^\W_]){re.escape(fold(names[0]))}(?![^\W_])")
    around = {("", "")} if are_exact else {(t[: m.start()], t[m.end() :]) for t in folded for m in first.finditer(t)}
    wanted = [[f"{before}{fold(name)}{after}" for name in names] for before, after in around]
    found = [own for own in wanted if all(folded.count(title) == 1 for title in own) and len(set(own)) == len(own)]
    return [folded.index(title) for title in found[0]] if len(found) == 1 else None
