"""Image files in one folder for each class."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from trainables.data.base import Split
from trainables.errors import InputError

SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".gif", ".ppm", ".pgm", ".tif", ".tiff", ".webp"}


@dataclass(frozen=True)
class ImageFiles:
    """Decodes on demand, scaling and centre-cropping each image to ``shape`` (height, width, channels)."""

    paths: Sequence[Path]
    shape: tuple[int, ...]

    def __getitem__(self, indices: Tensor) -> Tensor:
        images, faults = np.empty((len(indices), *self.shape), np.uint8), []
        for image, index in zip(images, indices.tolist(), strict=True):
            try:
                image[:] = self._decode(self.paths[index])
            except (OSError, ValueError, Image.DecompressionBombError) as error:
                faults.append(f"  {self.paths[index]}: {error}")
        if faults:
            raise InputError("\n".join([f"{len(faults)} image(s) cannot be read. Mend or remove:", *faults[:20]]))
        return torch.from_numpy(images)

    def _decode(self, path: Path) -> np.ndarray:
        height, width, channels = self.shape
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file).convert("RGB" if channels == 3 else "L")
        return np.asarray(ImageOps.fit(image, (width, height))).reshape(self.shape)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def class_names(folder: Path) -> list[str]:
    names = sorted(entry.name for entry in folder.glob("*/") if not is_hidden(entry.name))
    if not names:
        raise InputError(f"No class folders in {folder}. Expected {folder}/<class>/<image>.")
    return names


def read_class_folders(folder: Path, classes: Sequence[str], shape: tuple[int, ...]) -> Split:
    """Classes are matched by name, so a missing one does not move the others' labels."""
    paths: list[Path] = []
    labels: list[int] = []
    for name in class_names(folder):
        if name not in classes:
            raise InputError(
                f"{folder / name} is a class that training does not have ({', '.join(classes[:20])}). "
                "Rename or remove that folder."
            )
        found = sorted(
            path
            for path in (folder / name).rglob("*")
            if path.suffix.lower() in SUFFIXES and not any(map(is_hidden, path.parts[len(folder.parts) :]))
        )
        paths += found
        labels += [classes.index(name)] * len(found)
    if not paths:
        raise InputError(f"No images in {folder}. Expected <class>/<image> files ({', '.join(sorted(SUFFIXES))}).")
    return Split(ImageFiles(paths, shape), torch.tensor(labels))
