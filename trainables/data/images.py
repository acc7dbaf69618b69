"""Finds the images in a folder, and decodes files of any size, mode and orientation to one shape."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median
from typing import Annotated

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps
from pydantic import Field
from torch import Tensor

from trainables.errors import InputError
from trainables.support.wording import counted, listed

MAX_PIXELS = 80_000_000
_SIDEWAYS = (5, 6, 7, 8)

Side = Annotated[int, Field(ge=4, le=4096)]
ImageSize = Side | tuple[Side, Side]
"""One side of a square, or height and width."""
_NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
"""Pillow knows these formats, but cannot decode them by itself."""
_BEYOND_PILLOW = (".heic", ".heif", ".jxl", ".dcm", ".dicom", ".nii", ".nii.gz", ".svs", ".cr2", ".nef", ".dng", ".svg")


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


class Survey:
    """Finds the images below ``root``, and accounts for every other file there."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._used = 0
        self._skipped: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def images(self, folder: Path) -> list[str]:
        """All below ``folder``, in a fixed order. Strings, because a million Paths take several times the memory."""
        found = []
        for path in files_below(folder):
            if any(map(is_hidden, path[len(str(folder)) + 1 :].split("/"))):
                self.skip(path, "hidden")
            elif _is_image(path):
                found.append(path)
            else:
                self.skip(path, f"{Path(path).suffix.lower() or 'without an ending'}, which Pillow cannot read")
        self._used += len(found)
        return sorted(found)

    def skip(self, path: str | Path, reason: str) -> None:
        """A file, or all in a folder."""
        for file in files_below(Path(path)):
            self._skipped[reason] += 1
            self._examples[reason] = min(self._examples.get(reason, file), file)

    def give_back(self, path: str, reason: str) -> None:
        """One of ``images`` is not used after all."""
        self._used -= 1
        self.skip(path, reason)

    @property
    def notes(self) -> list[str]:
        """Empty if every file is used."""
        reasons = [
            f"{count:,} {reason}, such as {os.path.relpath(self._examples[reason], self._root)}"
            for reason, count in sorted(self._skipped.items())
        ]
        files = counted(self._used + self._skipped.total(), "file")
        summary = f"{self._root} holds {files}: {self._used:,} used and {self._skipped.total():,} skipped"
        return [f"{summary} ({listed(reasons, separator='; ')})."] if reasons else []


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


def is_image_name(name: str) -> bool:
    """Whether it ends as an image's name does, whether or not Pillow can read that kind."""
    return name.lower().endswith(_readable_suffixes() + _BEYOND_PILLOW)


def is_file(name: str) -> bool:
    return os.path.isfile(name)  # noqa: PTH113 (pathlib raises for a text that is too long to be a name)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def subfolders(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if entry.is_dir() and not is_hidden(entry.name))


def files_below(root: Path) -> Iterator[str]:
    """It follows links, except those that lead back up."""
    if not root.is_dir():
        yield str(root)
    for parent, folders, names in os.walk(root, onerror=_unless_missing, followlinks=True):
        here = Path(parent).resolve()
        folders[:] = [name for name in folders if not here.is_relative_to(Path(parent, name).resolve())]
        yield from (f"{parent}/{name}" for name in names)


def _unless_missing(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error


def _is_image(path: str) -> bool:
    """A file that is named as an image counts as one, so that it is reported if it turns out damaged."""
    if path.lower().endswith(_readable_suffixes()):
        return True
    try:
        with Image.open(path) as image:
            return image.format not in _NOT_PICTURES
    except Exception:  # each format refuses in its own way
        return False


@cache
def _readable_suffixes() -> tuple[str, ...]:
    formats = Image.registered_extensions()
    return tuple(suffix for suffix, name in formats.items() if name in Image.OPEN.keys() - _NOT_PICTURES)
