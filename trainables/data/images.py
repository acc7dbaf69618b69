"""Decodes image files of any size, mode and orientation to one shape."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Annotated

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps
from pydantic import Field
from torch import Tensor

from trainables.errors import InputError

MAX_PIXELS = 80_000_000
_SIDEWAYS = (5, 6, 7, 8)

Side = Annotated[int, Field(ge=4, le=4096)]
ImageSize = Side | tuple[Side, Side]
"""One side of a square, or height and width."""


class UnreadableImages(InputError):
    def __init__(self, faults: Sequence[str]) -> None:
        self.faults = faults
        more = [f"... and {len(faults) - 50} more"] if len(faults) > 50 else []
        super().__init__(
            "\n  ".join([f"{len(faults)} image(s) cannot be read. Mend or remove them:", *faults[:50], *more])
        )


@dataclass(frozen=True)
class Images:
    """Decodes on demand. Each image is scaled to cover ``shape`` (height, width, channels) and centre-cropped."""

    names: Sequence[str]
    shape: tuple[int, ...]
    opener: Callable[[int], Image.Image] | None = None
    """Opens the image at an index, where ``names`` are not paths."""
    stretched: bool = False
    """Resize the whole image instead."""

    def __getitem__(self, indices: Tensor) -> Tensor:
        images = np.empty((len(indices), *self.shape), np.uint8)
        faults = []
        for image, index in zip(images, indices.tolist(), strict=True):
            try:
                with self.opener(index) if self.opener else Image.open(self.names[index]) as file:
                    image[:] = self._decode(file)
            except MemoryError:
                raise
            except Exception as error:  # damaged pixels and tags fail in many ways
                faults.append(f"{self.names[index]}: {getattr(error, 'strerror', None) or error}")
        if faults:
            raise UnreadableImages(faults)
        return torch.from_numpy(images)

    def _decode(self, image: Image.Image) -> np.ndarray:
        height, width, channels = self.shape
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"{image.width} x {image.height} is over the limit of {MAX_PIXELS:,} pixels")
        image.draft(None, (2 * max(height, width),) * 2)  # a large JPEG is decoded at a fraction of its size
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip to white
            image = Image.fromarray((np.asarray(image).clip(0, 65535) / 257).round().astype(np.uint8))
        elif image.mode == "F":
            raise ValueError("floating-point pixels have no fixed range; save it with 8 or 16 bits")
        elif image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image.convert("RGB" if channels == 3 else "L")
        size = width, height
        image = image.resize(size, Image.Resampling.BILINEAR) if self.stretched else ImageOps.fit(image, size)
        return np.asarray(image).reshape(self.shape)


def rgb_shape(size: int | tuple[int, int]) -> tuple[int, int, int]:
    return (size, size, 3) if isinstance(size, int) else (*size, 3)


def natural_size(paths: Sequence[str], longest: int, shortest: int = 0) -> tuple[int, int]:
    """The median height and width of a sample of the files, scaled down to ``longest`` but not below ``shortest``."""
    sizes = []
    for path in paths[:: max(1, len(paths) // 64)]:
        try:
            with Image.open(path) as image:
                turned = image.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS
                sizes.append(image.size if turned else image.size[::-1])
        except Exception:
            continue  # reported, with all the others, when the images are decoded
    height, width = (median(sides) for sides in zip(*sizes or [(longest, longest)], strict=True))
    scale = min(1, max(longest / max(height, width), shortest / min(height, width)))
    return max(4, round(height * scale)), max(4, round(width * scale))
