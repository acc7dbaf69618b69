"""A perceptron for rows of features, which it standardises itself."""

import math
from itertools import pairwise

from pydantic import PositiveInt
from torch import nn

from trainables.data.info import DataInfo
from trainables.networks.base import Network
from trainables.parts.registry import register


@register
class MLP(Network):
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
