"""A few stride-2 convolutions and a linear head: small enough to sweep on a laptop."""

import math

from pydantic import PositiveInt
from torch import nn

from trainables.data.info import DataInfo
from trainables.networks.base import Network
from trainables.parts.registry import register


@register
class SmallCNN(Network):
    name = "small-cnn"
    reads = ("images",)

    class Options(Network.Options):
        widths: tuple[PositiveInt, ...] = (16, 32, 64)
        batch_norm: bool = True

    options: Options

    def build(self, data: DataInfo) -> nn.Module:
        *size, channels = data.shape
        model = nn.Sequential()
        norm = self.options.batch_norm
        for width in self.options.widths:
            model.append(nn.Conv2d(channels, width, 3, stride=2, padding=1, bias=not norm))
            model.extend([nn.BatchNorm2d(width) if norm else nn.Identity(), nn.ReLU(inplace=True)])
            size = [math.ceil(side / 2) for side in size]
            channels = width
        return model.extend([nn.Flatten(), nn.Linear(channels * math.prod(size), len(data.classes))])
