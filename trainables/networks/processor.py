"""What a pretrained network expects of an image, as numbers that an exported graph can apply."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import torch
from PIL import Image
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from trainables.networks.pretrained import IMAGENET
from trainables.parts.options import Strict
from trainables.support.hub import PROCESSOR_FILES
from trainables.support.lazy import require

_USUAL_SIDE = 224


class Processor(Strict):
    size: tuple[PositiveInt, PositiveInt] = _USUAL_SIDE, _USUAL_SIDE
    """Height and width."""
    mean: tuple[float, ...] = IMAGENET[0]
    """Of pixels from 0 to 1, for each channel in the network's order."""
    std: tuple[PositiveFloat, ...] = IMAGENET[1]
    bgr: bool = False

    @classmethod
    def measured(cls, checkpoint: str | Path) -> Self:
        """From what the library's own processor makes of plain colours, since each family has other switches."""
        transformers = require("transformers")
        processor = transformers.AutoImageProcessor.from_pretrained(checkpoint)
        is_grey = getattr(transformers.AutoConfig.from_pretrained(checkpoint), "num_channels", 3) == 1

        def processed(colour: str) -> Tensor:
            image = Image.new("L" if is_grey else "RGB", (_USUAL_SIDE, _USUAL_SIDE), colour)
            return processor(images=image, return_tensors="pt")["pixel_values"][0].double()

        images = torch.stack([processed(colour) for colour in ("black", "white", "red")])
        if images.ndim != 4:
            raise ValueError("its processor cuts images into patches")
        height, width = images.shape[2:]
        black, white, red = images[..., height // 2, width // 2]
        scaled = dict(getattr(processor, "size", None) or {}).get("shortest_edge")
        if scaled and scaled < min(height, width):  # a crop larger than the image only adds a border
            height = width = scaled
        return cls(
            size=(height, width),
            mean=tuple((black / (black - white) + 0).round(decimals=6).tolist()),
            std=tuple((1 / (white - black)).round(decimals=6).tolist()),
            bgr=not is_grey and bool(red[2] > black[2]),
        )

    @classmethod
    def of_torchvision(cls, architecture: str) -> Self:
        from torchvision import models

        preset = models.get_model_weights(architecture).DEFAULT.transforms()
        return cls(size=(preset.crop_size[0],) * 2, mean=preset.mean, std=preset.std)

    @classmethod
    def plain(cls, folder: Path) -> Self:
        """The size, mean and deviation that its files state, and ImageNet's where they state none."""
        if own := json.loads((folder / "config.json").read_bytes()).get("pretrained_cfg"):  # a timm model
            return cls(size=(own["input_size"][-1],) * 2, mean=own["mean"], std=own["std"])
        path = folder / PROCESSOR_FILES[0]
        return cls.stated(json.loads(path.read_bytes()) if path.exists() else {})

    @classmethod
    def stated(cls, stated: Mapping[str, Any]) -> Self:
        size = stated.get("crop_size") or stated.get("size") or _USUAL_SIDE
        side = min(filter(None, size.values())) if isinstance(size, dict) else size
        mean, std = (
            torch.tensor(stated.get(key) or usual, dtype=torch.float64).view(-1).tolist()
            for key, usual in zip(("image_mean", "image_std"), IMAGENET, strict=True)
        )
        return cls(size=(side, side), mean=tuple(mean), std=tuple(std))
