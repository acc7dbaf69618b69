"""Perceptrons for rows of features."""

import math
from itertools import pairwise

from pydantic import Field, PositiveInt
from torch import nn

from trainables.data.info import DataInfo
from trainables.networks.base import Network
from trainables.parts.registry import register


@register
class MLP(Network):
    """It standardises its inputs itself."""

    name = "mlp"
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
            hidden += [nn.Linear(*pair), nn.ReLU(), nn.Dropout(self.options.dropout)]
        return nn.Sequential(*hidden, nn.Linear(widths[-1], len(data.classes)))
