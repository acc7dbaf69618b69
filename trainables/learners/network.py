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


class Training(Strict):
    epochs: PositiveInt = 20
    batch_size: int = Field(128, ge=2)
    micro_batch: int | None = Field(None, ge=4)
    """A larger batch goes through the network in parts of at most this size, whose gradients add up."""
    optimizer: Literal["sgd", "adam", "adamw"] = "sgd"
    lr: Annotated[PositiveFloat, Range(0.005, 0.3, log=True)] = 0.05
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    weight_decay: Annotated[NonNegativeFloat, Range(1e-5, 5e-3, log=True)] = 5e-4
    schedule: Literal["cosine", "steps", "constant"] = "cosine"
    milestones: tuple[PositiveInt, ...] = ()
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

    def lr_at(self, epoch: int) -> float:
        """The learning rate after ``epoch`` finished epochs."""
        if self.schedule == "cosine":
            return self.lr * (1 + math.cos(math.pi * epoch / self.epochs)) / 2
        drops = sum(epoch >= milestone for milestone in self.milestones) if self.schedule == "steps" else 0
        return self.lr * 0.1**drops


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
