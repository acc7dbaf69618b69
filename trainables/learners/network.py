"""A network under one of Peacock's recipes, trained from the start or fine-tuned from a head."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from trainables.criterion.recipe import Recipe
from trainables.learners.base import Learner
from trainables.parts.options import Range, Strict
from trainables.parts.part import Habits, Part

if TYPE_CHECKING:
    import torch

    from trainables.data.base import Data
    from trainables.data.info import DataInfo
    from trainables.learners.training.trainer import Trainer

FINETUNE = "finetune"
EMA = "ema"
OWN = "python"
"""Stands for the optimiser or the scheduler that was given to ``peacock.sweep``."""
_RISING_SHARE = 0.3
_CYCLE_START = 1 / 25
_CYCLE_END = _CYCLE_START / 1e4
"""These three are the defaults of PyTorch's ``OneCycleLR``."""


class Training(Strict):
    epochs: PositiveInt = 20
    batch_size: int = Field(128, ge=2)
    micro_batch: int | None = Field(None, ge=4)
    """A larger batch goes through the network in parts of at most this size, whose gradients add up."""
    optimizer: Literal["sgd", "adam", "adamw", "python"] = "sgd"
    lr: Annotated[PositiveFloat, Range(0.005, 0.3, log=True)] = 0.05
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    weight_decay: Annotated[NonNegativeFloat, Range(1e-5, 5e-3, log=True)] = 5e-4
    schedule: Literal["cosine", "steps", "constant", "one-cycle", "python"] = "cosine"
    milestones: tuple[PositiveInt, ...] = ()
    warmup_epochs: NonNegativeFloat = 0
    """The rate rises from zero over these, batch by batch. Of ``one-cycle``, they are the rising part."""
    step_each: Literal["batch", "epoch"] | None = Field(None, exclude_if=lambda unit: unit is None)
    """For the user's own scheduler, in place of what its kind suggests."""
    source: str | None = Field(None, exclude_if=lambda source: source is None)
    """A hash of the code of the user's own optimiser and scheduler."""
    clip_norm: PositiveFloat | None = None
    flip: bool = False
    mirror: bool = True
    """With ``flip``, a network on pixels predicts by the mean of its logits for an image and for the mirror image."""
    crop_padding: NonNegativeInt = 0
    precision: Literal["float32", "bfloat16"] = "float32"
    keep: Literal["last", "best_accuracy"] = "last"
    augmentation: str = "none"
    ema: bool = False
    layers: Literal["all", "last"] = "all"
    """Which are trained. Batch norm follows the data either way."""

    @model_validator(mode="before")
    @classmethod
    def _mirrors_only_if_it_flips(cls, values: Any) -> Any:
        return values | {"mirror": False} if isinstance(values, dict) and not values.get("flip") else values

    @property
    def is_users(self) -> bool:
        return OWN in (self.optimizer, self.schedule)

    def mirrors(self, data: DataInfo) -> bool:
        return self.mirror and data.kind == "images"

    @property
    def step_size(self) -> int:
        """How many examples go through the network at once, over all workers."""
        return min(self.batch_size, self.micro_batch or self.batch_size)

    @property
    def extras(self) -> tuple[str, ...]:
        """What it adds to any loss, by name."""
        names = [] if self.augmentation == "none" else [self.augmentation]
        return (*names, EMA) if self.ema else tuple(names)

    def with_extra(self, name: str) -> Training:
        return self.model_copy(update={"ema": True} if name == EMA else {"augmentation": name})

    def lr_share(self, epoch: int, batch: int = 0, batches: int = 1) -> float:
        """The share of the full learning rate for one of an epoch's ``batches``. Both are counted from 0."""
        done = epoch * batches + batch
        if self.schedule == "one-cycle":
            rising = self.warmup_epochs if 0 < self.warmup_epochs < self.epochs else _RISING_SHARE * self.epochs
            peak, last = max(0, rising * batches - 1), self.epochs * batches - 1
            if done < peak:
                return _along_cosine(_CYCLE_START, 1, done / peak)
            return _along_cosine(1, _CYCLE_END, (done - peak) / (last - peak) if last > peak else 0)
        warm = min(1, (done + 1) / (self.warmup_epochs * batches)) if self.warmup_epochs else 1
        if self.schedule == "cosine":
            return warm * (1 + math.cos(math.pi * epoch / self.epochs)) / 2
        drops = sum(epoch >= milestone for milestone in self.milestones) if self.schedule == "steps" else 0
        return warm * 0.1**drops


def _along_cosine(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * share)) / 2


class NetworkLearner(Learner):
    name = "network"
    has_features = True

    class Options(Learner.Options):
        model: Part
        training: Training
        recipe: Recipe

    options: Options

    def start(self, data: Data, seed: int, device: torch.device, loaders: int = 0, compiled: bool = False) -> Trainer:
        from trainables.learners.training.cross_fitting import CrossFitter
        from trainables.learners.training.trainer import Trainer

        return (CrossFitter if data.info.folds else Trainer)(self, data, seed, device, loaders, compiled)

    @cached_property
    def identity(self) -> str:
        """A network's habits follow from its code, so they are no part of it."""
        return self.changed(model=self.model.model_copy(update={"habits": Habits()})).part.identity

    @property
    def model(self) -> Part:
        return self.options.model

    @property
    def training(self) -> Training:
        return self.options.training

    @property
    def recipe(self) -> Recipe:
        return self.options.recipe

    @property
    def epochs(self) -> int:
        return self.training.epochs

    @property
    def settings(self) -> dict[str, dict[str, Any]]:
        return {**self.recipe.options, "model": dict(self.model.options), "training": self.training.model_dump()}

    @property
    def extras(self) -> tuple[str, ...]:
        return self.training.extras

    @property
    def labels(self) -> tuple[str, ...]:
        return self.extras

    @property
    def is_cross_entropy(self) -> bool:
        return not self.recipe.losses

    def changed(self, **options: Any) -> Self:
        return type(self)(**dict(self.options) | options)

    def revised(self, revise: Callable[[Part], Part]) -> Self:
        recipe = self.recipe
        parts = {"losses": tuple(map(revise, recipe.losses)), "weighter": recipe.weighter and revise(recipe.weighter)}
        return self.changed(model=revise(self.model), recipe=recipe.model_copy(update=parts))

    def with_extra(self, name: str) -> Self:
        return self.changed(training=self.training.with_extra(name))

    def on_halves(self) -> OnHalves:
        return OnHalves(**dict(self.options))

    def in_full(self) -> NetworkLearner:
        return NetworkLearner(**dict(self.options))

    def finetuned(self, training: Training) -> FineTuning:
        return FineTuning(model=self.model, training=training, recipe=self.recipe, head_training=self.training)


class OnHalves(NetworkLearner):
    """A cheap stand-in for cross-fitting. Each half of the rows trains a network that predicts the other half.

    That is one pass over the rows, where five folds and a fit on all of them are five.
    """

    name = "halves"


class FineTuning(NetworkLearner):
    """The backbone and a trained head, trained on as one network."""

    name = FINETUNE
    view = "inputs"
    cost = 1

    class Options(NetworkLearner.Options):
        head_training: Training

    options: Options

    @property
    def labels(self) -> tuple[str, ...]:
        return *self.extras, FINETUNE

    @property
    def head(self) -> NetworkLearner:
        """The learner whose trial, on the same seed, it starts from."""
        return NetworkLearner(model=self.model, training=self.options.head_training, recipe=self.recipe)
