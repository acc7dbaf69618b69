"""Convolutional networks that are trained from scratch: two for images, and one for texts."""

import math
from typing import Literal

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from trainables.data.info import DataInfo
from trainables.networks.base import Network
from trainables.parts.registry import register


@register
class SmallCNN(Network):
    """A few stride-2 convolutions and a linear head: small enough to sweep on a laptop."""

    name = "small-cnn"
    packs = True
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


@register
class CifarResNet(Network):
    """The narrow ResNets for 32 x 32 images of He et al. (2016, section 4.2), which torchvision lacks."""

    name = "cifar-resnet"
    reads = ("images",)

    class Options(Network.Options):
        depth: Literal[20, 32, 44, 56, 110] = 32

    options: Options

    def build(self, data: DataInfo) -> nn.Module:
        model = _convolution(data.shape[2], 16).append(nn.ReLU())
        channels = 16
        for width in (16, 32, 64):
            for _ in range((self.options.depth - 2) // 6):
                model.append(_Block(channels, width))
                channels = width
        return model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, len(data.classes))])


class _Block(nn.Module):
    """Where the width doubles, the shortcut skips every other pixel and pads the channels with zeros."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self._stride = width // channels
        self._added = width - channels
        self.residual = nn.Sequential(
            *_convolution(channels, width, self._stride), nn.ReLU(), *_convolution(width, width)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        shortcut = inputs
        if self._added:
            shortcut = nn.functional.pad(inputs[:, :, :: self._stride, :: self._stride], (0, 0, 0, 0, 0, self._added))
        return (self.residual(inputs) + shortcut).relu()


def _convolution(channels: int, width: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(channels, width, 3, stride, padding=1, bias=False)
    nn.init.kaiming_normal_(convolution.weight)
    return nn.Sequential(convolution, nn.BatchNorm2d(width))


@register
class TextCNN(Network):
    """A convolution over word embeddings, max-pooled over the whole text."""

    name = "text-cnn"
    reads = ("texts",)

    class Options(Network.Options):
        embedding: PositiveInt = 100
        width: PositiveInt = 128
        kernel: PositiveInt = 3
        dropout: float = Field(0.3, ge=0, lt=1)

    options: Options

    def build(self, data: DataInfo) -> nn.Module:
        return _TextModel(data, self.options)


class _TextModel(nn.Module):
    def __init__(self, data: DataInfo, options: TextCNN.Options) -> None:
        super().__init__()
        self._padding_id = data.padding_id
        self.embed = nn.Embedding(data.vocabulary, options.embedding, data.padding_id)
        self.embed.weight.data *= 0.1  # unit-sized noise takes many epochs to unlearn
        self.convolve = nn.Conv1d(options.embedding, options.width, options.kernel, padding="same")
        self.head = nn.Sequential(nn.Dropout(options.dropout), nn.Linear(options.width, len(data.classes)))

    def forward(self, tokens: Tensor) -> Tensor:
        hidden = self.convolve(self.embed(tokens).mT).relu() * (tokens != self._padding_id)[:, None]
        return self.head(hidden.max(2).values)
