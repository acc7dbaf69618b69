"""Another model's logits or probabilities, in whatever array a user has them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainables.errors import InputError
from trainables.metrics.checks import look_like_probabilities, sum_to_one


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
    logits = as_numbers(values, what)
    logits = both_logits(logits)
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
