"""A bundle's probabilities, for inputs or for another model's scores. No row has a part in another's."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from trainables.data.copies import marks_of
from trainables.errors import InputError
from trainables.learners.scores import Kind
from trainables.shipping.contents import BATCH_SIZE, Contents, check_finite
from trainables.shipping.evidence.drift import Measures, joined, of_probabilities
from trainables.shipping.scores.arrays import as_numbers, given_logits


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
def from_inputs(contents: Contents, inputs: Any, batch_size: int = BATCH_SIZE, features: Any = None) -> Predicted:
    """``features`` go with inputs that are another model's scores. What is predicted already passes unchanged."""
    if isinstance(inputs, Predicted):
        return inputs
    if contents.preprocess is None:
        return from_scores(contents, inputs, None, features)
    if batch_size < 1:
        raise InputError("The batch size must be at least 1.")
    parts = []
    measures = []
    hashes = []
    for rows in contents.batches(inputs, batch_size):
        with contents.watching() as watched:
            parts.append(check_finite(contents.module(rows)).cpu().numpy())
        measures.append(contents.measures(rows, watched))
        hashes.append(marks_of(rows.cpu().numpy()))
    if not parts:
        return Predicted(np.empty((0, len(contents.manifest.classes))))
    is_seen = np.isin(np.concatenate(hashes), contents.seen.marks.numpy()) if contents.seen else None
    return Predicted(np.concatenate(parts), joined(measures), is_seen)


@torch.no_grad()
def from_scores(contents: Contents, scores: Any, kind: Kind | None, features: Any) -> Predicted:
    """Unless their ``kind`` is stated, they are of the kind that the calibrator was fitted on."""
    manifest = contents.manifest
    fitted = manifest.scores
    z = given_logits(scores, kind, fitted.options, manifest.classes, manifest.positive)
    width = manifest.features
    hidden = as_numbers(features, "The features") if width and features is not None else None
    if width and (hidden is None or hidden.shape != (len(z), width) or not hidden.isfinite().all()):
        raise InputError(f"This calibrator needs {len(z)} x {width} features beside the logits, all finite.")
    return Predicted(contents.module.calibrate(fitted.module()(z), hidden).cpu().numpy())
