"""Checks what is given to be scored.

Probabilities that are taken for logits would be scored and calibrated wrongly, without a fault, so they are refused.
"""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from trainables.errors import InputError

_ROWS_SEEN = 200
_SUM_TOLERANCE = 0.02  # bfloat16 keeps under three digits
_ROUNDING_STEPS = (0.1, 0.01, 0.001)


def checked(logits: Tensor | ArrayLike, labels: Tensor | ArrayLike) -> tuple[Tensor, Tensor]:
    """Logits and labels as CPU tensors, or an error that says what is wrong with them."""
    z = torch.as_tensor(logits).detach().cpu().contiguous()
    y = torch.as_tensor(labels).cpu()
    if z.ndim != 2 or z.shape[1] < 2 or not len(z) or y.shape != z.shape[:1]:
        raise InputError(
            f"Expected N x K logits (N >= 1, K >= 2) and N labels, got {tuple(z.shape)} and {tuple(y.shape)}. "
            "For a binary model with one logit z, pass the two columns [0, z]."
        )
    whole = y.long()
    if (whole != y).any() or whole.min() < 0 or whole.max() >= z.shape[1]:
        raise InputError(f"Labels must be whole numbers from 0 to {z.shape[1] - 1}, the logits' columns.")
    if not z.amax(1).isfinite().all():
        raise InputError("The logits hold NaN or infinity. Check the model that produced them.")
    return z, whole


def checked_groups(groups: Tensor | ArrayLike | None, rows: int) -> np.ndarray | None:
    if groups is None:
        return None
    names = np.asarray(groups.cpu() if isinstance(groups, Tensor) else groups)
    if names.shape != (rows,):
        raise InputError(f"Expected a group for each of the {rows} rows, got the shape {names.shape}.")
    return names.astype(str) if names.dtype == object else names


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
