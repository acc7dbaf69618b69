"""Tells probabilities from logits. Taken for logits, they would be scored and calibrated wrongly, without a fault."""

import torch
from torch import Tensor

from trainables.errors import InputError

_ROWS_SEEN = 200
_SUM_TOLERANCE = 0.02  # bfloat16 keeps under three digits
_ROUNDING_STEPS = (0.1, 0.01, 0.001)


def refuse_probabilities(logits: Tensor) -> None:
    if look_like_probabilities(logits):
        raise InputError(
            "These logits look like probabilities: each row sums to 1, or to 100. Pass their logarithm. If they really "
            "are logits, pass their log_softmax, which gives the same result."
        )


def look_like_probabilities(values: Tensor) -> bool:
    """Whether rows of N x K values sum to 1, or to 100, as nearly as their rounding allows."""
    rows = values[:: max(1, len(values) // _ROWS_SEEN)].double()
    return bool(rows.numel()) and (sum_to_one(rows) or sum_to_one(rows / 100))


def sum_to_one(rows: Tensor) -> bool:
    if not (rows.min() >= 0 and rows.max() <= 1 + _SUM_TOLERANCE):
        return False
    steps = (step for step in _ROUNDING_STEPS if torch.allclose(rows / step, (rows / step).round(), atol=1e-4))
    lost_in_rounding = min(0.9, rows.shape[1] * next(steps, 0) / 2)
    return bool(((rows.sum(1) - 1).abs() <= _SUM_TOLERANCE + lost_in_rounding).all())
