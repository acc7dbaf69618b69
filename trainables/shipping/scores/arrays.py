"""Another model's logits or probabilities, in whatever array a user has them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from pandas import DataFrame
from torch import Tensor

from trainables.errors import InputError
from trainables.learners.scores import Kind, Scores
from trainables.metrics.checks import look_like_probabilities, sum_to_one
from trainables.shipping.scores.columns import (
    ScoreOptions,
    class_of_column,
    in_class_order,
    named_columns,
    names_scores,
)
from trainables.shipping.scores.table import read_score_table

_ROWS_TO_TELL = 20
"""So many logits in one column do not all lie between 0 and 1."""


def given_logits(
    given: Any, kind: Kind | None, fitted: Scores.Options, classes: Sequence[str], positive: str | None
) -> Tensor:
    """N x K, in the order of ``classes``. Unless their ``kind`` is stated, scores are read as they were for the fit."""
    if (frame := named_columns(given, classes, fitted.columns)) is not None:
        is_one_series = hasattr(given, "dtype")
        if kind is None and not is_one_series and _is_a_score_table(frame, fitted, classes):
            table = read_score_table(frame, ScoreOptions(), fitted.reading, classes)
            return given_logits(table.in_order_of(classes), table.kind, fitted, classes, positive)
        given = in_class_order(frame, classes, fitted.columns)
    if (kind or fitted.takes) == "probabilities":
        logits = log_probabilities(given, "The scores")
    else:
        logits = as_numbers(given, "The logits")
        if kind is None and _are_probabilities(logits):
            raise InputError(
                "These scores look like probabilities, and this calibrator was fitted on logits. Pass them as "
                "probabilities=, or as logits= if that is what they are."
            )
        logits = both_logits(logits) if len(classes) == 2 else logits
    if is_one_column(given) and (class_of_column(frame, classes) or positive) == classes[0]:
        logits = logits.flip(1)
    if logits.ndim != 2 or logits.shape[1] != len(classes) or not logits.amax(1).isfinite().all():
        raise InputError(f"Expected N x {len(classes)} finite logits, got shape {tuple(logits.shape)}.")
    return logits


def as_numbers(values: Any, what: str) -> Tensor:
    """As float32, on the CPU. It shares memory with ``values`` where it can."""
    if isinstance(values, Tensor):
        return values.detach().cpu().float()
    try:
        if np.asarray(values).dtype.kind not in "biufO":
            raise TypeError
        return torch.from_numpy(np.require(values, np.float32, ["C_CONTIGUOUS", "WRITEABLE", "ENSUREARRAY"]))
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{what} must be an array of numbers, with a row for each example.") from None


def as_logits(values: Any, what: str, advice: str) -> Tensor:
    """Refuses probabilities, which would be calibrated without complaint and wrongly."""
    logits = both_logits(as_numbers(values, what))
    if logits.ndim == 2 and look_like_probabilities(logits):
        raise InputError(f"{what} holds probabilities, not logits. {advice}")
    return logits


def is_one_column(values: Any) -> bool:
    shape = values.shape if isinstance(values, Tensor) else np.shape(values)
    return len(shape) == 1 or shape[1:] == (1,)


def both_logits(logits: Tensor) -> Tensor:
    """One column is the log-odds of the second of two classes."""
    if not is_one_column(logits):
        return logits
    log_odds = logits.flatten()
    return torch.stack([(-log_odds).clamp(max=0), log_odds.clamp(max=0)], 1)


def log_probabilities(values: Any, what: str) -> Tensor:
    """From N x K fractions or percentages, or from one column: the second of two classes' fraction."""
    rows = as_numbers(values, what)
    if is_one_column(rows):
        # In double precision, which can tell 1 - 1e-10 from 1.
        second = rows.double() if isinstance(values, Tensor) else torch.tensor(np.asarray(values, np.float64))
        rows = torch.stack([1 - second.flatten(), second.flatten()], 1)
    if rows.ndim != 2 or (len(rows) and not (sum_to_one(rows) or sum_to_one(rows / 100))):
        raise InputError(
            f"{what} must be N x K probabilities whose rows sum to 1 or 100, or one column from 0 to 1. "
            "If they are logits, pass them as logits."
        )
    return (rows / rows.sum(1, keepdim=True)).clamp(min=0).log().float()


def _is_a_score_table(frame: DataFrame, fitted: Scores.Options, classes: Sequence[str]) -> bool:
    """One that is read as a file of scores would be. A lone column needs the title that it was fitted under."""
    titles = set(frame.columns)
    if len(titles) == 1 and not titles & {fitted.reading.column, "probability", "logit"}:
        return False
    is_by_class = any(names and titles >= set(names) for names in (classes, fitted.columns))
    return not is_by_class and names_scores(list(frame.columns), ScoreOptions(), fitted.reading)


def _are_probabilities(scores: Tensor) -> bool:
    if is_one_column(scores):
        return len(scores) >= _ROWS_TO_TELL and bool(0 <= scores.min() < scores.max() <= 1)
    return scores.ndim == 2 and look_like_probabilities(scores)
