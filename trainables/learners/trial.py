"""Everything that decides a training's result, and the key that follows from it."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from trainables.criterion.recipe import COMPONENTS, Recipe
from trainables.parts.first_defaults import FIRST_DEFAULTS, departures
from trainables.parts.options import Range, Strict
from trainables.parts.part import Part
from trainables.support.hashing import digest

FINETUNE = "finetune"
EMA = "ema"
ENSEMBLE = "ensemble"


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
    crop_padding: NonNegativeInt = 0
    precision: Literal["float32", "bfloat16"] = "float32"
    keep: Literal["last", "best_accuracy"] = "last"
    augmentation: str = "none"
    ema: bool = False
    layers: Literal["all", "last"] = "all"
    """Which are trained. Batch norm follows the data either way."""

    @property
    def step_size(self) -> int:
        """How many examples go through the network at once, over all workers."""
        return min(self.batch_size, self.micro_batch or self.batch_size)

    @property
    def extras(self) -> tuple[str, ...]:
        """What it adds to any loss, by name."""
        names = [] if self.augmentation == "none" else [self.augmentation]
        return (*names, EMA) if self.ema else tuple(names)

    def with_extra(self, name: str) -> "Training":
        return self.model_copy(update={"ema": True} if name == EMA else {"augmentation": name})

    def identity(self) -> dict[str, Any]:
        return departures(self.model_dump(mode="json"), FIRST_DEFAULTS["training"])

    def lr_at(self, epoch: int) -> float:
        """The learning rate after ``epoch`` finished epochs."""
        if self.schedule == "cosine":
            return self.lr * (1 + math.cos(math.pi * epoch / self.epochs)) / 2
        drops = sum(epoch >= milestone for milestone in self.milestones) if self.schedule == "steps" else 0
        return self.lr * 0.1**drops


class TrialSpec(Strict):
    data: str
    model: Part
    training: Training
    recipe: Recipe
    seed: int
    branch: int = Field(0, exclude_if=lambda epochs: not epochs)
    """For screening: this many early epochs use cross-entropy, so that all recipes of a seed can share them."""
    head_training: Training | None = Field(None, exclude_if=lambda training: training is None)
    """For fine-tuning: how the head that it starts from was trained."""
    members: tuple["TrialSpec", ...] = Field((), exclude_if=lambda members: not members)
    """If it is an ensemble: the trainings whose predictions it averages. The other fields are then the first one's."""

    @property
    def trainings(self) -> tuple["TrialSpec", ...]:
        return self.members or (self,)

    @property
    def extras(self) -> tuple[str, ...]:
        """Of all its trainings."""
        return tuple(dict.fromkeys(name for spec in self.trainings for name in spec.training.extras))

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.model, *self.recipe.parts

    def key(self) -> str:
        if self.members:
            return digest([ENSEMBLE, *(member.key() for member in self.members)])
        content = [self.data, self.model.identity(), self.training.identity(), self.recipe.identity(), self.seed]
        if self.branch:
            content.append(self.branch)
        if self.head_training:
            content.append({"head": self.head_training.identity()})
        if revisions := {part.name: part.revision for part in self.parts if part.revision}:
            content.append(revisions)
        return digest(content)

    def active(self, calibrator: str) -> tuple[str, ...]:
        """The components of all its trainings, and ``calibrator`` if that is one."""
        if not self.members:
            return self.recipe.active(calibrator)
        names = {name for member in self.members for name in member.active(calibrator)}
        return (*(name for name in COMPONENTS if name in names), *sorted(names.difference(COMPONENTS)))

    def label(self, calibrator: str) -> str:
        """The column ``components`` of ``results.csv``."""
        forms = [FINETUNE] * (self.head_training is not None) + [ENSEMBLE] * bool(self.members)
        return "+".join([*self.active(calibrator), *self.extras, *forms]) or "none"

    def head(self) -> "TrialSpec":
        """The trial that a fine-tuning starts from."""
        return self.model_copy(update={"training": self.head_training, "head_training": None})

    def trunk(self) -> "TrialSpec":
        """The training whose first ``branch`` epochs this one shares."""
        return self.model_copy(update={"recipe": Recipe(components=(), losses=(), weighter=None)})
