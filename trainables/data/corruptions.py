"""Generated, seeded corruptions. They stand in for real shift, and are not CIFAR-10-C."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Generator, Tensor
from torch.nn import functional as F

Corruption = Callable[[Tensor, Generator], Tensor]
"""Takes and returns N x C x H x W images in [0, 1]."""


def noise(images: Tensor, generator: Generator) -> Tensor:
    return images + 0.1 * torch.randn(images.shape, generator=generator)


def blur(images: Tensor, generator: Generator) -> Tensor:
    sigma = max(0.6, min(images.shape[2:]) / 32)
    radius = math.ceil(2 * sigma)
    channels = images.shape[1]
    kernel = (-0.5 * (torch.arange(-radius, radius + 1) / sigma) ** 2).softmax(0).expand(channels, 1, 1, -1)
    padded = F.pad(images, [radius] * 4, mode="replicate")
    return F.conv2d(F.conv2d(padded, kernel, groups=channels), kernel.mT, groups=channels)


def contrast(images: Tensor, generator: Generator) -> Tensor:
    return images.mean((2, 3), keepdim=True).lerp(images, 0.4)


def brightness(images: Tensor, generator: Generator) -> Tensor:
    return images + 0.3


def impulse(images: Tensor, generator: Generator) -> Tensor:
    draw = torch.rand(images.shape, generator=generator)
    return images.masked_fill(draw < 0.03, 0).masked_fill(draw > 0.97, 1)


def pixelate(images: Tensor, generator: Generator) -> Tensor:
    size = images.shape[2:]
    return F.interpolate(F.adaptive_avg_pool2d(images, (size[0] // 3 + 1, size[1] // 3 + 1)), size)


def posterise(images: Tensor, generator: Generator) -> Tensor:
    return (images * 2).round() / 2


def occlude(images: Tensor, generator: Generator) -> Tensor:
    centres = 0.2 + 0.6 * torch.rand(2, len(images), 1, generator=generator)
    rows, columns = ((torch.linspace(0, 1, n) - c).abs() < 0.22 for n, c in zip(images.shape[2:], centres, strict=True))
    return images.masked_fill(rows[:, None, :, None] & columns[:, None, None, :], 0.5)


def rotate(images: Tensor, generator: Generator) -> Tensor:
    angle = math.radians(20) * (torch.rand(len(images), generator=generator) - 0.5).sign()
    matrix = torch.stack([angle.cos(), -angle.sin(), 0 * angle, angle.sin(), angle.cos(), 0 * angle], 1)
    grid = F.affine_grid(matrix.view(-1, 2, 3), list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, mode="nearest", padding_mode="border", align_corners=False)


def stripes(images: Tensor, generator: Generator) -> Tensor:
    phase = 2 * math.pi * torch.rand(len(images), 1, 1, 1, generator=generator)
    return images + 0.15 * (torch.linspace(0, 6 * math.pi, images.shape[2])[:, None] + phase).sin()


def speckle(images: Tensor, generator: Generator) -> Tensor:
    return images * (1 + 0.25 * torch.randn(images.shape, generator=generator))


def shake(images: Tensor, generator: Generator) -> Tensor:
    """The blur of a camera that moves up or sideways."""
    length = 2 * max(1, min(images.shape[2:]) // 14) + 1
    down, across = (
        F.avg_pool2d(images, (tall, wide), 1, (tall // 2, wide // 2), count_include_pad=False)
        for tall, wide in ((length, 1), (1, length))
    )
    return torch.where(torch.rand(len(images), 1, 1, 1, generator=generator) < 0.5, down, across)


def coarsen(images: Tensor, generator: Generator) -> Tensor:
    """A picture of fewer pixels, enlarged again."""
    size = images.shape[2:]
    small = F.interpolate(images, [side // 3 + 4 for side in size], mode="bilinear", antialias=True)
    return F.interpolate(small, size, mode="bilinear")


def fog(images: Tensor, generator: Generator) -> Tensor:
    return images.lerp(torch.tensor(0.8), 0.2 + 0.5 * _patches(images, generator))


def shade(images: Tensor, generator: Generator) -> Tensor:
    return images * (0.25 + 0.6 * _patches(images, generator))


def _patches(images: Tensor, generator: Generator) -> Tensor:
    """For each image, a random field in [0, 1] that changes slowly from place to place."""
    return F.interpolate(torch.rand(len(images), 1, 3, 3, generator=generator), images.shape[2:], mode="bilinear")


TEST_KINDS: tuple[Corruption, ...] = (noise, blur, contrast, brightness)
VALIDATION_KINDS: dict[str, tuple[Corruption, ...]] = {
    "related": (speckle, impulse, shake, coarsen, fog, shade),
    "assorted": (impulse, pixelate, posterise, occlude, rotate, stripes),
}
"""The related ones are other noises, blurs and lights than the test's, and no augmentation trains on any of them."""


def corrupt(
    read: Callable[[Tensor], Tensor], count: int, kinds: tuple[Corruption, ...], generator: Generator
) -> Iterator[tuple[Tensor, Tensor]]:
    """Indices and their corrupted N x H x W x C uint8 images, a chunk at a time. The kinds take turns."""
    for turn, kind in enumerate(kinds[:count]):
        for rows in torch.arange(turn, count, len(kinds)).split(256):
            changed = kind(read(rows).permute(0, 3, 1, 2) / 255, generator)
            yield rows, (changed.clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1)
