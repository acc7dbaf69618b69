"""Finds, before any training starts, the settings that cannot work on this data."""

import warnings
from collections.abc import Sequence
from contextlib import nullcontext

import torch

from search_spaces.methods import Variant
from search_spaces.settings import Settings
from trainables.criterion import build_loss, check_pixelwise
from trainables.data.base import Data
from trainables.data.info import DataInfo
from trainables.errors import InputError
from trainables.head import intercept, last_linear
from trainables.models.base import Network
from trainables.part import Part
from trainables.training.batches import Normaliser
from trainables.training.hardware import check_compiler
from trainables.training.scoring import needs_features
from trainables.weighters.base import Weighter


def check_variant(variant: Variant, data: DataInfo) -> None:
    if data.pixels:
        check_pixelwise(variant.recipe.components)
        if (weighter := variant.recipe.weighter) and Weighter.named(weighter.name).needs_gradients:
            raise InputError(f"Segmentation does not support {weighter.name}, which needs a last linear layer.")
    with warnings.catch_warnings(action="ignore"):  # the trial repeats them, and records them
        build_loss(variant.recipe, data.class_counts)


def check_all(variants: Sequence[Variant], settings: Settings, data: Data) -> None:
    info, training = data.info, settings.training
    if (training.flip or training.crop_padding) and info.kind != "images":
        raise InputError(
            f"training.flip and training.crop_padding need images, not {info.kind}. Choose another --preset."
        )
    if training.crop_padding and info.pixels:
        raise InputError("Segmentation does not support training.crop_padding. Set it to 0.")
    if info.sizes["train"] < 2 * settings.run.workers:
        raise InputError(f"{info.sizes['train']} training examples are too few for {settings.run.workers} worker(s).")
    if settings.run.compile:
        check_compiler()
    calibrators = settings.calibrator_parts("final" if settings.finalists else "sweep")
    if info.pixels:
        check_pixelwise(part.name for part in calibrators)
    for variant in variants:
        check_variant(variant, info)
    _check_model(settings.model_part, data, needs_features(calibrators))


@torch.no_grad()
def _check_model(part: Part, data: Data, with_features: bool) -> None:
    info, train, network = data.info, data.splits["train"], Network.named(part.name)
    if info.kind not in network.reads:
        raise InputError(f"The model '{part.name}' cannot read {info.kind}. Drop --preset, or set model.name.")
    model = network(**part.options).build(info).eval()
    features: list[torch.Tensor] = []
    try:
        with intercept(last_linear(model), features.append) if with_features else nullcontext():
            shape = tuple(model(Normaliser(info)(train.read(torch.arange(2)))).shape[1:])
    except (RuntimeError, ValueError, TypeError, AssertionError, IndexError) as error:
        raise InputError(f"The model '{part.name}' cannot read inputs of shape {info.shape}: {error}") from None
    if shape != (expected := (len(info.classes), *train.labels.shape[1:])):
        raise InputError(f"The model '{part.name}' returns logits of shape {shape}, not {expected}. Choose another.")
    if with_features and [tensor.ndim for tensor in features] != [2]:
        raise InputError(
            f"The last nn.Linear of '{part.name}' is not its classifier, which AdaTS needs. Choose another."
        )
