"""Everything that decides a training's result, and the key that follows from it."""

import math
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from trainables.options import Range, Strict
from trainables.part import Part, digest
from trainables.recipe import Recipe


class Training(Strict):
    epochs: PositiveInt = 20
    batch_size: int = Field(128, ge=2)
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

    def key(self) -> str:
        training = self.training.model_dump(mode="json", exclude_defaults=True)
        content = [self.data, self.model.identity(), training, self.recipe.identity(), self.seed]
        return digest([*content, self.branch] if self.branch else content)

    def trunk(self) -> "TrialSpec":
        """The training whose first ``branch`` epochs this one shares."""
        return self.model_copy(update={"recipe": Recipe(components=(), losses=(), weighter=None)})
