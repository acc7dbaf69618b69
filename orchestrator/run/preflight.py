"""Finds, before any training starts, the settings, networks and learners that cannot work on this data."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import torch

from orchestrator.run.encode import Views
from orchestrator.run.plan import Plan
from orchestrator.terminal import say
from search_spaces.settings import Settings
from trainables.augmentations.base import Augmentation
from trainables.calibrators.base import Calibrator
from trainables.contest.calibrating import is_for_fitting
from trainables.criterion.loss import build_loss, check_pixelwise
from trainables.data.base import Data
from trainables.data.info import DataInfo
from trainables.data.layouts.labels import positive_index
from trainables.errors import InputError
from trainables.learners.network import NetworkLearner
from trainables.learners.one_step import OneStepLearner
from trainables.learners.setup import Setup
from trainables.networks.base import Network
from trainables.networks.classifier import examine
from trainables.networks.custom.graph import line_of
from trainables.networks.custom.probing import Probe
from trainables.networks.function import FromFunction
from trainables.parts.part import Habits, Part
from trainables.parts.registry import Method
from trainables.support.cache import digest
from trainables.support.hardware import check_compiler
from trainables.support.wording import listed
from trainables.views.backbone import WORD_COUNTS, Backbone
from trainables.views.features import FeatureStage


def check_network(learner: NetworkLearner, setup: Setup) -> None:
    data = setup.data
    _check_parts(learner.recipe.parts, setup)
    if (name := learner.training.augmentation) != "none" and Augmentation.named(name) and not data.can_augment:
        raise InputError(f"{name} needs images with one label each, and a network without a frozen backbone. Drop it.")
    with warnings.catch_warnings(action="ignore"):  # the trial repeats them, and records them
        build_loss(learner.recipe, data.class_counts)


def checked_views(settings: Settings, inputs: Data) -> Views:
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
        # A table whose other columns all give the label away is left with its texts.
        is_left = info.kind == "texts" and "texts" not in Network.named(settings.model_part.name).reads
        if not (info.tokens or (is_left and settings.data.get("text_with_columns"))):
            return Views(inputs, None, inputs)
    elif info.of_backbone.kind == "features" or info.pixels:
        raise InputError("A backbone needs images or texts with one label each. Drop backbone, or change --preset.")
    backbone = settings.backbone or Backbone(name=WORD_COUNTS)
    stage = FeatureStage.checked(backbone, inputs, training.flip, training.crop_padding)
    return Views(inputs, stage, stage.stand_in(inputs))


def check_plan(plan: Plan) -> None:
    settings, setup = plan.settings, plan.setup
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
    for network in [*plan.networks.values(), *map(plan.baseline.with_extra, settings.extras or ())]:
        check_network(network, setup)
    for name, rival in plan.rivals.items():
        view = plan.view(rival.view)
        if view.pixels or view.of_backbone.kind not in OneStepLearner.named(name).reads:
            raise InputError(f"The learner {name} cannot read {view.summary.rstrip(',')}. Drop it from --learners.")
    settings.objective_on(info)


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


def examined(part: Part, data: Data) -> Setup:
    info = data.info
    family = Network.named(part.name)(**part.options)
    if info.kind not in family.reads:
        raise InputError(f"The model '{part.name}' cannot read {info.kind}. Drop --preset, or set model.name.")
    model = family.build(info)
    train = data.splits["train"]
    with _reading(part, info):
        anatomy = examine(model, info, train.read(torch.arange(2)))
    if anatomy.output_shape != (expected := (len(info.classes), *train.labels.shape[1:])):
        raise InputError(
            f"The model '{part.name}' returns logits of shape {anatomy.output_shape}, not {expected}. Choose another."
        )
    setup = Setup(info, _with_fingerprint(part, family.fingerprint(info)), anatomy)
    if not family.is_users:
        return setup
    with torch.compiler.set_stance("force_eager"):  # or one that its author compiled is compiled for every probe
        return _probed(setup, family, data)


def within_reach(settings: Settings, setup: Setup) -> Settings:
    """Without the methods that need a head, if the network has none and only a default asked for them."""
    if setup.anatomy.head is not None:
        return settings
    unasked = {key: getattr(settings, key) for key in ("components", "final_calibrators")}
    unasked = {key: names for key, names in unasked.items() if key not in settings.model_fields_set}
    lost = {name for names in unasked.values() for name in names if Method.named(name).reads_head(setup.data.kind)}
    if lost:
        say(
            f"Note: no nn.Linear makes this network's output for a whole batch, which rules out {listed(sorted(lost))}."
        )
    kept = {key: tuple(name for name in names if name not in lost) for key, names in unasked.items()}
    return settings.model_copy(update=kept)


def _probed(setup: Setup, family: Network, data: Data) -> Setup:
    info, anatomy = setup.data, setup.anatomy
    with _reading(setup.model, info):
        probe = Probe.of(partial(family.build, info), data)
        if anatomy.head is not None and not probe.has_row_features(anatomy.head):
            anatomy = replace(anatomy, head=None, features=0, has_early_head=False)
    _describe(probe.habits)
    part = setup.model.model_copy(update={"habits": probe.habits})
    if not isinstance(family, FromFunction):
        return Setup(info, part, anatomy)
    files, obstacle = family.packed(info, probe, anatomy.head)
    if obstacle:
        say(f"Note: the bundle will hold this network's code, and load only with trust_plugins=True. {obstacle}")
    if part.source is None:
        part = _with_fingerprint(part, family.code_fingerprint(info, probe, files))
    return Setup(info, part, anatomy, files)


def _with_fingerprint(part: Part, fingerprint: str | None) -> Part:
    return part.model_copy(update={"source": digest([part.source, fingerprint])}) if fingerprint else part


@contextmanager
def _reading(part: Part, info: DataInfo) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (RuntimeError, ValueError, TypeError, AssertionError, LookupError, AttributeError, NameError) as error:
        raise InputError(
            f"The model '{part.name}' cannot read inputs of shape {info.shape}{line_of(error)}: {error}"
        ) from None


def _describe(habits: Habits) -> None:
    if habits.noisy:
        say("Note: the network draws random numbers in eval mode. Its predictions use their means, without dropout.")
    if habits.mixes_rows:
        say(
            "Note: the network lets the rows of a batch affect each other, so each row is scored and predicted "
            "alone, which is slower. If you did not mean that, look for a missing batch_first=True or dim=."
        )
