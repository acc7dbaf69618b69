"""Finds scores that stand under the wrong class, and calibrators that would move them to another."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from trainables.calibrators.predictions import Predictions
from trainables.metrics.bounds import Estimate

_LEVEL = 0.999
"""Scores that say nothing of the labels are called mismatched once in a thousand times."""
_MAPPED_ROWS = 5000
_LEAST_CORRELATION = 1e-3


def moved_by(before: Tensor, after: Tensor) -> dict[int, int]:
    """The classes whose probability, after a calibrator, follows another class's from before it; and which."""
    step = max(1, len(before) // _MAPPED_ROWS)
    new, old = (_standardised(logits[::step].softmax(1)) for logits in (after, before))
    return _moved(_best_match(new.T @ old / len(old) + _LEAST_CORRELATION * torch.eye(old.shape[1])))


def mismatched(predictions: Predictions) -> dict[int, int]:
    """The classes that another class's score clearly tells better than their own; and which.

    The match is found on half of the groups, and tested on the others.
    """
    first, second = (predictions.rows(rows) for rows in predictions.halves())
    match = _best_match(_covariances(first))
    if not (_moved(match) and len(second.labels)):
        return {}
    centred = _centred(second.logits.softmax(1))
    own, other = (centred.gather(1, columns[:, None])[:, 0] for columns in (second.labels, match[second.labels]))
    gain = Estimate.mean_of_rows((other - own).double().numpy(), second.sources.numpy())
    return _moved(_best_match(_covariances(predictions))) if gain.value > gain.margin(_LEVEL) else {}


def _covariances(predictions: Predictions) -> Tensor:
    """Of having each label, with each class's probability; times the number of rows."""
    centred = _centred(predictions.logits.softmax(1))
    return centred.new_zeros(centred.shape[1], centred.shape[1]).index_add_(0, predictions.labels, centred)


def _centred(values: Tensor) -> Tensor:
    return values - values.mean(0)


def _standardised(values: Tensor) -> Tensor:
    return _centred(values) / values.std(0).clamp(min=1e-4)


def _best_match(agreement: Tensor) -> Tensor:
    return torch.from_numpy(linear_sum_assignment(np.nan_to_num(agreement.numpy()), maximize=True)[1])


def _moved(match: Tensor) -> dict[int, int]:
    return {own: other for own, other in enumerate(match.tolist()) if own != other}
