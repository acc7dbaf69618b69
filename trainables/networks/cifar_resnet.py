"""The narrow ResNets for 32 x 32 images of He et al. (2016, section 4.2), which torchvision lacks."""

from typing import Literal

from torch import Tensor, nn

from trainables.data.info import DataInfo
from trainables.networks.base import Network
from trainables.parts.registry import register


@register
class CifarResNet(Network):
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
