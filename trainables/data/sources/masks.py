"""Semantic segmentation, from ``<split>/images/`` and ``<split>/masks/`` folders."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from pydantic import PositiveInt

from trainables.data.base import Corpus, DataSource, Split
from trainables.data.images import Images, ImageSize, Side, Survey, natural_size, rgb_shape, subfolders
from trainables.data.layouts.listing import SPLIT_NAMES
from trainables.errors import InputError
from trainables.parts.registry import register

_LAYOUT = "train/images/<name>.jpg and train/masks/<name>.png, with optional val/ and test/"


def mask_folders(root: Path) -> dict[str, Path]:
    """The folders that hold images and masks, by split. Any that is not train, val or test is a shift."""
    tops = subfolders(root) if root.is_dir() else []
    found = {"train": root} | {SPLIT_NAMES.get(top.name.lower(), top.name): top for top in tops}
    return {name: top for name, top in found.items() if (top / "images").is_dir() and (top / "masks").is_dir()}


@register
class Masks(DataSource):
    name = "masks"

    class Options(DataSource.Options):
        classes: tuple[str, ...] = ()
        ignore_index: int = 255
        image_size: ImageSize | None = None
        max_image_size: Side = 256
        pixel_stride: PositiveInt = 1

    options: Options

    def read(self) -> Corpus:
        options = self.options
        root = self.root(_LAYOUT)
        folders = mask_folders(root)
        if "train" not in folders:
            raise InputError(f"{root} should hold {_LAYOUT}.")
        survey = Survey(root)
        images = {name: survey.images(folder / "images") for name, folder in folders.items()}
        shape = rgb_shape(options.image_size or natural_size(images["train"], options.max_image_size))
        splits = {name: self._split(folder, images[name], survey, shape) for name, folder in folders.items()}
        classes = options.classes or [str(index) for index in range(int(splits["train"].labels.max()) + 1)]
        for name, split in splits.items():
            if (highest := int(split.labels.max())) >= len(classes):
                raise InputError(
                    f"The masks in {folders[name]} hold the value {highest}, but there are {len(classes)} classes. "
                    "List them all in data.classes, or set data.ignore_index."
                )
        train = splits.pop("train")
        return Corpus(classes, train, splits.pop("test", None), splits.pop("val", None), splits, survey.notes)

    def _split(self, folder: Path, images: list[str], survey: Survey, shape: tuple[int, int, int]) -> Split:
        if not images:
            raise InputError(f"{folder}/images holds no image.")
        masks = {_name(path, folder / "masks"): path for path in survey.images(folder / "masks")}
        names = [_name(image, folder / "images") for image in images]
        labels = np.empty((len(images), *shape[:2]), np.int16)
        for image, name, row in zip(images, names, labels, strict=True):
            if name not in masks:
                raise InputError(f"{image} has no mask. Add {folder}/masks/{name}.png, or remove the image.")
            row[:] = self._mask(masks[name], shape)
        for name in masks.keys() - set(names):
            survey.give_back(masks[name], "a mask without an image")
        return Split(Images(images, shape), torch.from_numpy(labels))

    def _mask(self, path: str, shape: tuple[int, int, int]) -> np.ndarray:
        try:
            with Image.open(path) as file:
                if len(file.getbands()) > 1 or file.format == "JPEG":
                    raise ValueError("it is a colour or JPEG image")
                mask = np.asarray(ImageOps.fit(file, (shape[1], shape[0]), Image.Resampling.NEAREST), np.int32)
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(f"Cannot use the mask {path}: {error}. Save it as a PNG of class indices.") from None
        return np.where(mask == self.options.ignore_index, -1, mask)


def _name(path: str, folder: Path) -> Path:
    """What an image and its mask share."""
    return Path(path).relative_to(folder).with_suffix("")
