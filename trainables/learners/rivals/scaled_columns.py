"""A table's features as trees and small networks want them: one well-scaled number for each column."""

import math
from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn

from trainables.data.info import DataInfo

_CHUNK_VALUES = 1 << 22
_SAMPLE_ROWS = 20_000
_TEXT_COMPONENTS = 32
_LINEAR_RANGE = 2
"""Within about this many spreads of its median, a number stays on a linear scale."""


def is_table(data: DataInfo) -> bool:
    """Whether each feature has a meaning of its own, as a backbone's have not."""
    return data.kind == "features" and len(data.shape) == 1 and (data.from_table or not data.encoded)


def count_columns(data: DataInfo) -> int:
    """At most this many come out of ``Columns``."""
    spread = sum(column.stop - column.start - 1 for column in data.binned)
    return math.prod(data.shape) - spread - data.dense + min(data.dense, _TEXT_COMPONENTS)


class Columns(nn.Module):
    """Adds up each number's bins, standardises it, and draws in its outliers without changing their order.

    A column with two values, such as the indicator of a category or a gap, only has them set one apart. The work is
    in double precision, so that every runtime rounds to the same float32, and takes the same branch of a tree.
    """

    def __init__(self, sources: Tensor, targets: Tensor, weights: Tensor, axes: Tensor, scaling: Tensor) -> None:
        """Feature ``sources[i]`` times ``weights[i]`` adds to column ``targets[i]``.

        Any dense features of a text follow as further columns, along their principal ``axes``.
        """
        super().__init__()
        self.sources: Tensor = nn.Buffer(sources)
        self.targets: Tensor = nn.Buffer(targets)
        self.weights: Tensor = nn.Buffer(weights)
        self.axes: Tensor = nn.Buffer(axes)
        self.scaling: Tensor = nn.Buffer(scaling)
        """For each column: its median and spread, and its mean and deviation once its outliers are drawn in."""

    @classmethod
    def fit(cls, rows: Tensor, data: DataInfo) -> Self:
        """It leaves out a feature that is constant, or that mirrors the one before as "yes" does "no"."""
        rows = rows.flatten(1)
        own = rows[:, : rows.shape[1] - data.dense]
        is_plain = _varies(own)
        for feature in is_plain[1:].nonzero()[:, 0].tolist():
            is_plain[feature + 1] = _varies(own[:, feature] + own[:, feature + 1])
        for column in data.binned:
            is_plain[column.start : column.stop] = False
        terms = [(column.start, column.widths) for column in data.binned]
        terms += [(feature, (1.0,)) for feature in is_plain.nonzero()[:, 0].tolist()]
        terms = terms or [(0, (1.0,))]
        sample = rows[:: math.ceil(len(rows) / _SAMPLE_ROWS)]
        axes = _principal_axes(sample[:, own.shape[1] :].double())
        columns = cls(
            torch.tensor([start + step for start, widths in terms for step in range(len(widths))]),
            torch.tensor([at for at, (_, widths) in enumerate(terms) for _ in widths]),
            torch.tensor([width for _, widths in terms for width in widths], dtype=torch.float64),
            axes,
            torch.empty(4, len(terms) + axes.shape[1], dtype=torch.float64),
        )
        columns.scaling = _scaling(torch.cat([columns._sums(chunk) for chunk in _chunks(sample)]))
        return columns

    @classmethod
    def load(cls, state: Mapping[str, Tensor]) -> Self:
        """From the state of a model that holds it as ``columns``."""
        return cls(*(state[f"columns.{name}"] for name in ("sources", "targets", "weights", "axes", "scaling")))

    def forward(self, rows: Tensor) -> Tensor:
        median, spread, mean, deviation = self.scaling
        return ((_drawn_in((self._sums(rows.flatten(1)) - median) / spread) - mean) / deviation).float()

    def of_all(self, rows: Tensor) -> Tensor:
        """As ``forward``, in little more memory than the result takes."""
        return torch.cat([self(chunk) for chunk in _chunks(rows)])

    def _sums(self, rows: Tensor) -> Tensor:
        terms = rows.index_select(1, self.sources).double() * self.weights
        sums = terms.new_zeros(rows.shape[0], self.scaling.shape[1] - self.axes.shape[1])
        sums = sums.scatter_add(1, self.targets.expand_as(terms), terms)
        return torch.cat([sums, rows[:, -len(self.axes) :].double() @ self.axes], 1) if len(self.axes) else sums


def _varies(values: Tensor) -> Tensor:
    return values.amin(0) < values.amax(0)


def _principal_axes(rows: Tensor) -> Tensor:
    centred = rows - rows.mean(0)
    count = min(_TEXT_COMPONENTS, len(rows) - 1)
    return torch.linalg.eigh(centred.T @ centred).eigenvectors.flip(1)[:, :count].contiguous()


def _chunks(rows: Tensor) -> tuple[Tensor, ...]:
    return rows.split(max(1, _CHUNK_VALUES // rows[0].numel()))


def _drawn_in(scores: Tensor) -> Tensor:
    """The inverse hyperbolic sine, written out because ONNX Runtime has it only in single precision."""
    size = scores.abs() / _LINEAR_RANGE
    return scores.sign() * (size + (size.square() + 1).sqrt()).log()


def _scaling(values: Tensor) -> Tensor:
    ordered = values.sort(0).values
    lowest, lower, median, upper, highest = (ordered[(len(values) - 1) * quarter // 4] for quarter in range(5))
    spread = torch.where(upper > lower, (upper - lower) / 1.35, values.std(0, correction=0))
    spread = torch.where(spread > 0, spread, 1)
    drawn = _drawn_in((values - median) / spread)
    is_flag = ((values == lowest) | (values == highest)).all(0)
    deviation = torch.where(is_flag, drawn.amax(0) - drawn.amin(0), drawn.std(0, correction=0))
    return torch.stack([median, spread, drawn.mean(0) * ~is_flag, torch.where(deviation > 0, deviation, 1)])
