"""Finds, before any training starts, the settings that cannot work on this data."""

import warnings
from collections.abc import Sequence

import torch

from search_spaces.methods import Variant
from search_spaces.settings import Settings
from trainables.criterion import build_loss
from trainables.data.base import Data
from trainables.data.info import DataInfo
from trainables.errors import InputError
from trainables.head import last_linear
from trainables.models.base import Network
from trainables.training.batches import Normaliser
from trainables.training.scoring import needs_features


def check_variant(variant: Variant, data: DataInfo) -> None:
    with warnings.catch_warnings(action="ignore"):  # the trial repeats them, and records them
        build_loss(variant.recipe, data.class_counts)


def check_all(variants: Sequence[Variant], settings: Settings, data: Data) -> None:
    info, training, part = data.info, settings.training, settings.model_part
    if (training.flip or training.crop_padding) and not info.mean:
        raise InputError("training.flip and training.crop_padding need images. Set them to false and 0.")
    if info.sizes["train"] < 2 * settings.run.workers:
        raise InputError(f"{info.sizes['train']} training examples are too few for {settings.run.workers} worker(s).")
    for variant in variants:
        check_variant(variant, info)
    try:
        model = Network.named(part.name)(**part.options).build(info).eval()
        with torch.no_grad():
            shape = model(Normaliser(info)(data.splits["train"].read(torch.arange(2)))).shape
    except (RuntimeError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"The model '{part.name}' cannot read inputs of shape {info.shape}: {error}") from None
    if shape != (2, len(info.classes)):
        raise InputError(f"The model '{part.name}' returns {tuple(shape[1:])} logits for {len(info.classes)} classes.")
    if needs_features(settings.calibrator_parts("final" if settings.finalists else "sweep")):
        last_linear(model)
