"""Perceptrons for rows of features."""

import math
from itertools import pairwise

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from trainables.data.info import DataInfo
from trainables.networks.base import Network
from trainables.parts.registry import register


@register
class MLP(Network):
    """It standardises its inputs itself."""

    name = "mlp"
    packs = True
    reads = ("features", "images")

    class Options(Network.Options):
        widths: tuple[PositiveInt, ...] = (128, 128)

    options: Options

    def build(self, data: DataInfo) -> nn.Module:
        widths = (math.prod(data.shape), *self.options.widths)
        hidden = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
        standardise = nn.BatchNorm1d(widths[0], affine=False)
        return nn.Sequential(nn.Flatten(), standardise, *hidden, nn.Linear(widths[-1], len(data.classes)))


@register
class Head(Network):
    """For features that are already on one scale, as a backbone's and an encoded table's are."""

    name = "head"
    packs = True
    reads = ("features",)

    class Options(Network.Options):
        widths: tuple[PositiveInt, ...] = ()
        """Of the hidden layers. With none, it is logistic regression."""
        dropout: float = Field(0, ge=0, lt=1)

    options: Options

    def build(self, data: DataInfo) -> nn.Module:
        widths = (data.shape[-1], *self.options.widths)
        hidden: list[nn.Module] = []
        for pair in pairwise(widths):
            hidden += [nn.Linear(*pair), nn.ReLU(), _Dropout(self.options.dropout)]
        return nn.Sequential(*hidden, nn.Linear(widths[-1], len(data.classes)))


class _Dropout(nn.Dropout):
    def forward(self, rows: Tensor) -> Tensor:
        """Its masks are drawn on the CPU, as a pack's are, so that they are the same alone and on any device."""
        if not self.training or not self.p:
            return rows
        mask = torch.empty(rows.shape, dtype=rows.dtype).bernoulli_(1 - self.p)
        return rows * (mask.to(rows.device, non_blocking=True) / (1 - self.p))
