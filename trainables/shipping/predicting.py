"""A bundle's probabilities, for inputs or for another model's scores. No row has a part in another's."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from pandas import DataFrame
from torch import Tensor

from trainables.data.copies import marks_of
from trainables.errors import InputError
from trainables.metrics.checks import look_like_probabilities
from trainables.shipping.decisions.drift import Measures, joined, of_probabilities
from trainables.shipping.loading import Contents
from trainables.shipping.manifest import Manifest
from trainables.shipping.named_scores import class_of_column, in_class_order, named_columns
from trainables.shipping.score_columns import ScoreOptions
from trainables.shipping.score_table import holds_scores, read_score_table
from trainables.shipping.scores import as_numbers, both_logits, is_one_column, log_probabilities

_ROWS_TO_TELL = 20
"""So many logits in one column do not all lie between 0 and 1."""


@dataclass(frozen=True)
class Predicted:
    probabilities: np.ndarray
    measures: Measures = field(default_factory=dict)
    """Of the inputs and their features, by which drift is judged."""
    is_seen: np.ndarray | None = None
    """Which rows trained, calibrated or chose the model, if the bundle can tell."""

    def for_drift(self) -> Measures:
        """Those of the new rows. The network treats the rows that trained it differently, and that is no drift."""
        measures = self.measures | of_probabilities(self.probabilities)
        return measures if self.is_seen is None else {name: own[~self.is_seen] for name, own in measures.items()}


@torch.no_grad()
def from_inputs(contents: Contents, inputs: Any, batch_size: int) -> Predicted:
    if contents.preprocess is None:
        return from_scores(contents, inputs)
    if batch_size < 1:
        raise InputError("The batch size must be at least 1.")
    parts = []
    measures = []
    hashes = []
    for rows in contents.batches(inputs, batch_size):
        with contents.watching() as watched:
            parts.append(contents.module(rows).cpu().numpy())
        if not np.isfinite(parts[-1]).all():
            raise InputError("The network overflows on these inputs. Check that they are on its training scale.")
        measures.append(contents.measures(rows, watched))
        hashes.append(marks_of(rows.cpu().numpy()))
    if not parts:
        return Predicted(np.empty((0, len(contents.manifest.classes))))
    is_seen = np.isin(np.concatenate(hashes), contents.seen.marks.numpy()) if contents.seen else None
    return Predicted(np.concatenate(parts), joined(measures), is_seen)


@torch.no_grad()
def from_scores(
    contents: Contents, scores: Any = None, features: Any = None, logits: Any = None, probabilities: Any = None
) -> Predicted:
    """``scores`` are of the kind that the calibrator was fitted on."""
    manifest = contents.manifest
    classes = manifest.classes
    given, *others = [own for own in (scores, logits, probabilities) if own is not None] or [None, None]
    if others:
        raise InputError("Give one array of scores: by position, as logits=, or as probabilities=.")
    kind = manifest.takes if scores is not None else "logits" if probabilities is None else "probabilities"
    if (frame := named_columns(given, classes, manifest.score_columns)) is not None:
        is_one_series = hasattr(given, "dtype")
        if scores is not None and not is_one_series and _is_a_score_table(frame, manifest):
            table = read_score_table(frame, ScoreOptions(), manifest.reading, classes)
            return from_scores(contents, features=features, **{table.kind: table.in_order_of(classes)})
        given = in_class_order(frame, classes, manifest.score_columns)
    if kind == "probabilities":
        z = log_probabilities(given, "The scores")
    else:
        z = as_numbers(given, "The logits")
        if scores is not None and _are_probabilities(z):
            raise InputError(
                "These scores look like probabilities, and this calibrator was fitted on logits. Pass them as "
                "probabilities=, or as logits= if that is what they are."
            )
        z = both_logits(z) if len(classes) == 2 else z
    if is_one_column(given) and (class_of_column(frame, classes) or manifest.positive) == classes[0]:
        z = z.flip(1)
    if z.ndim != 2 or z.shape[1] != len(classes) or not z.amax(1).isfinite().all():
        raise InputError(f"Expected N x {len(classes)} finite logits, got shape {tuple(z.shape)}.")
    width = manifest.features
    hidden = as_numbers(features, "The features") if width and features is not None else None
    if width and (hidden is None or hidden.shape != (len(z), width) or not hidden.isfinite().all()):
        raise InputError(f"This calibrator needs {len(z)} x {width} features beside the logits, all finite.")
    return Predicted(contents.module.calibrate(z, hidden).cpu().numpy())


def _is_a_score_table(frame: DataFrame, manifest: Manifest) -> bool:
    """One that is read as a file of scores would be. A lone column needs the title that it was fitted under."""
    titles = set(frame.columns)
    if len(titles) == 1 and not titles & {manifest.reading.column, "probability", "logit"}:
        return False
    is_by_class = any(names and titles >= set(names) for names in (manifest.classes, manifest.score_columns))
    return not is_by_class and holds_scores(frame, manifest.reading)


def _are_probabilities(scores: Tensor) -> bool:
    if is_one_column(scores):
        return len(scores) >= _ROWS_TO_TELL and bool(0 <= scores.min() < scores.max() <= 1)
    return scores.ndim == 2 and look_like_probabilities(scores)
