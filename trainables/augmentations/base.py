"""The interface of an augmentation, and the operations on images that augmentations draw from."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from trainables.parts.registry import Method


class Augmentation(Method):
    """Changes a whole batch of training images, each in its own way, on the device that holds them."""

    kind = "augmentation"
    supports_pixels = False

    def __call__(self, images: Tensor, random: Generator) -> Tensor:
        """From and to N x H x W x C uint8. ``random`` is on the CPU, so that no choice waits for a GPU."""
        raise NotImplementedError


Operation = Callable[[Tensor, Tensor], Tensor]


def identity(images: Tensor, strengths: Tensor) -> Tensor:
    return images


def rotate(images: Tensor, strengths: Tensor) -> Tensor:
    angles = math.radians(30) * strengths
    return _warp(images, {(0, 0): angles.cos(), (0, 1): -angles.sin(), (1, 0): angles.sin(), (1, 1): angles.cos()})


def shear_x(images: Tensor, strengths: Tensor) -> Tensor:
    return _warp(images, {(0, 1): 0.3 * strengths})


def shear_y(images: Tensor, strengths: Tensor) -> Tensor:
    return _warp(images, {(1, 0): 0.3 * strengths})


def translate_x(images: Tensor, strengths: Tensor) -> Tensor:
    """By up to a third of the width, which is 2 in the grid's units."""
    return _warp(images, {(0, 2): 2 / 3 * strengths})


def translate_y(images: Tensor, strengths: Tensor) -> Tensor:
    return _warp(images, {(1, 2): 2 / 3 * strengths})


def posterise(images: Tensor, strengths: Tensor) -> Tensor:
    """To between 5 and 2 bits."""
    steps = (2 ** (5 - 3 * strengths.abs()).round() - 1).view(-1, 1, 1, 1)
    return (images * steps).round() / steps


def solarise(images: Tensor, strengths: Tensor) -> Tensor:
    """Inverts the values above a threshold, which is never under a half."""
    return torch.where(images > 1 - strengths.abs().view(-1, 1, 1, 1) / 2, 1 - images, images)


def saturate(images: Tensor, strengths: Tensor) -> Tensor:
    return images.mean(1, keepdim=True).lerp(images, 1 + strengths.view(-1, 1, 1, 1)).clamp(0, 1)


OPERATIONS: tuple[Operation, ...] = (rotate, shear_x, shear_y, translate_x, translate_y, posterise, solarise, saturate)


def change_each(images: Tensor, operations: Sequence[Operation], strongest: float, random: Generator) -> None:
    """In place, by a random operation at a random strength. Images that drew the same one go through it together."""
    choices, order = torch.randint(len(operations), (len(images),), generator=random).sort()
    sizes = choices.bincount(minlength=len(operations)).tolist()
    strengths = strongest * (2 * torch.rand(len(images), generator=random) - 1)
    order, strengths = (values.to(images.device, non_blocking=True) for values in (order, strengths))
    for operation, rows, own in zip(operations, order.split(sizes), strengths.split(sizes), strict=True):
        if len(rows):
            images.index_copy_(0, rows, operation(images.index_select(0, rows), own))


def to_floats(images: Tensor) -> Tensor:
    return images.permute(0, 3, 1, 2).contiguous().float().div_(255)


def to_bytes(images: Tensor) -> Tensor:
    return (images * 255).round_().byte().permute(0, 2, 3, 1).contiguous()


def _warp(images: Tensor, entries: dict[tuple[int, int], Tensor]) -> Tensor:
    """``entries`` are where each image's affine matrix differs from the identity."""
    matrices = torch.eye(2, 3, device=images.device).repeat(len(images), 1, 1)
    for (row, column), values in entries.items():
        matrices[:, row, column] = values
    # One matrix product, which on a CPU is several times faster than affine_grid.
    down, across = ((2 * torch.arange(size, device=images.device) + 1) / size - 1 for size in images.shape[2:])
    y, x = torch.meshgrid(down, across, indexing="ij")
    grid = (matrices @ torch.stack([x, y, torch.ones_like(x)]).flatten(1)).mT.unflatten(1, x.shape)
    return F.grid_sample(images, grid, mode="nearest", padding_mode="reflection", align_corners=False)
