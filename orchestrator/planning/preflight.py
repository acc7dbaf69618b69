"""Finds, before any training starts, the settings that cannot work on this data."""

import warnings
from collections.abc import Sequence

from orchestrator.planning.additions import can_augment
from orchestrator.planning.network import examined
from search_spaces.methods import Variant
from search_spaces.settings import Settings
from trainables.augmentations.base import Augmentation
from trainables.calibrators.base import Calibrator
from trainables.criterion.loss import build_loss, check_pixelwise
from trainables.data.base import Data
from trainables.data.layouts.labels import positive_index
from trainables.encoding.features import FeatureStage
from trainables.errors import InputError
from trainables.parts.part import Part
from trainables.training.hardware import check_compiler
from trainables.training.scoring import is_for_fitting
from trainables.training.setup import Setup


def check_variant(variant: Variant, setup: Setup) -> None:
    data = setup.data
    _check_parts(variant.recipe.parts, setup)
    if (name := variant.training.augmentation) != "none" and Augmentation.named(name) and not can_augment(data):
        raise InputError(f"{name} needs images with one label each, and a network without a frozen backbone. Drop it.")
    with warnings.catch_warnings(action="ignore"):  # the trial repeats them, and records them
        build_loss(variant.recipe, data.class_counts)


def checked_stage(settings: Settings, inputs: Data) -> FeatureStage | None:
    """Runs the backbone, if there is one, on two inputs."""
    info = inputs.info
    training = settings.training
    if (training.flip or training.crop_padding) and info.kind != "images":
        raise InputError(
            f"training.flip and training.crop_padding need images, not {info.kind}. Choose another --preset."
        )
    if settings.backbone is None:
        if settings.finetune.enabled:
            raise InputError("--finetune needs a backbone, and here the whole network is trained anyway. Drop it.")
        return None
    if info.kind == "features" or info.pixels:
        raise InputError("A backbone needs images or texts with one label each. Drop backbone, or change --preset.")
    return FeatureStage.checked(settings.backbone, inputs, training.flip, training.crop_padding)


def checked_setup(variants: Sequence[Variant], settings: Settings, data: Data) -> Setup:
    setup = examined(settings.model_part, data)
    check_settings(variants, settings, setup)
    return setup


def check_settings(variants: Sequence[Variant], settings: Settings, setup: Setup) -> None:
    info = setup.data
    training = settings.training
    if info.folds and training.keep != "last":
        raise InputError("Cross-fitting keeps the last epoch. Drop training.keep, or set data.cross_fit_below=0.")
    if training.crop_padding and info.pixels:
        raise InputError("Segmentation does not support training.crop_padding. Set it to 0.")
    if info.sizes["train"] < 2 * settings.run.workers:
        raise InputError(f"{info.sizes['train']} training examples are too few for {settings.run.workers} worker(s).")
    if settings.run.compile:
        check_compiler()
    if training.layers == "last" and setup.anatomy.head is None:
        raise InputError("training.layers=last needs a network whose output comes from an nn.Linear. Set it to all.")
    calibrators = settings.calibrator_parts("final" if settings.finalists else "sweep")
    _check_parts(calibrators, setup)
    if settings.positive is not None:
        positive_index(settings.positive, info.classes)
    for part in calibrators:
        Calibrator.named(part.name)(len(info.classes), 1, **part.options)  # it may refuse this many classes
        for split in Calibrator.named(part.name).fitted_on:
            if split not in info.sizes or not is_for_fitting(split):
                allowed = ", ".join(filter(is_for_fitting, info.sizes))
                raise InputError(f"The calibrator {part.name} cannot be fitted on {split}. This data has: {allowed}.")
    for variant in [*variants, *map(variants[0].with_extra, settings.extras or ())]:
        check_variant(variant, setup)


def _check_parts(parts: Sequence[Part], setup: Setup) -> None:
    if setup.data.pixels:
        check_pixelwise(part.name for part in parts)
    for part in parts:
        if setup.reads_head(part) and setup.anatomy.head is None:
            raise InputError(
                f"{part.name} needs a network whose output comes from an nn.Linear of its features, and that of "
                f"'{setup.model.name}' does not. Change the network, or leave {part.name} out of the components, "
                "final_calibrators and weighters."
            )
