"""What the linear, kernel and word heads share: how they read features, and how they settle a penalty or a width."""

from collections.abc import Callable, Mapping
from functools import cache

from torch import Tensor, nn

from trainables.data.info import DataInfo
from trainables.learners.rivals.scaled_columns import Columns, count_columns

_LEAST_GAIN = 2e-3


def fit_reader(rows: Tensor, data: DataInfo) -> tuple[nn.Module, Tensor]:
    """What puts the features on one scale, and these rows as it gives them. A backbone's are on one already."""
    if data.encoded:
        return nn.Identity(), rows
    columns = Columns.fit(rows, data)
    return columns, columns.of_all(rows)


def load_reader(state: Mapping[str, Tensor], data: DataInfo) -> nn.Module:
    """From the state of a model that holds it as ``columns``."""
    return nn.Identity() if data.encoded else Columns.load(state)


def count_read(data: DataInfo) -> int:
    return data.shape[0] if data.encoded else count_columns(data)


def spread(values: Tensor) -> float:
    """The rows' root mean squared distance from their centre, or 1 if they are all alike."""
    return float(values.var(0, correction=0).sum().sqrt()) or 1.0


def class_shares(labels: Tensor, data: DataInfo) -> Tensor:
    """None is zero, even for a class that these rows lack."""
    counts = labels.bincount(minlength=len(data.classes)) + 0.5
    return counts / counts.sum()


def descend(nll: Callable[[float], float], start: float, factor: float, steps: int) -> float:
    """From ``start``, divides by ``factor`` while that lowers the NLL, or else multiplies, at most ``steps`` times."""
    at = cache(lambda step: nll(start * factor**step))
    best = 0
    for direction in (-1, 1):
        while abs(best) < steps and at(best) * (1 - _LEAST_GAIN) > at(best + direction):
            best += direction
    return start * factor**best
