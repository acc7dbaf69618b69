"""``bundle.json``, and the names of the files beside it."""

from typing import Any, Literal, Self

from pydantic import Field, JsonValue, PositiveFloat, model_validator

from trainables.calibrators.adjustment import Adjustment
from trainables.data.info import DataInfo
from trainables.data.layouts.labels import class_named, usual_positive
from trainables.errors import InputError
from trainables.learners.scores import Scores
from trainables.parts.options import Strict
from trainables.parts.part import Part
from trainables.support.wording import listed
from trainables.upgrade import FORMAT_VERSION
from trainables.views.features import FeatureStage

MANIFEST = "bundle.json"
WEIGHTS = "model.safetensors"
TOKENIZER = "tokenizer"
ARCHITECTURE = "architecture"
BACKBONE = f"{ARCHITECTURE}/backbone"
INPUTS = "inputs"
"""The view that every bundle has: its inputs themselves."""
FINETUNED = "finetuned-"
"""Begins the name of a view whose backbone was trained together with its one member."""


class Member(Strict):
    """One learner's fitted model."""

    model: Part
    view: str = INPUTS
    """What it reads: the inputs, or one of the manifest's ``views``."""
    weight: PositiveFloat = 1
    head: str | int | None = None
    """The layer that makes its output from a vector of features: by name, or by its place among the linear layers."""
    channels_last: bool = False
    mirrored: bool = False
    """Whether its logits are the mean of those of an image and of its mirror image."""


class Manifest(Strict):
    format_version: int = FORMAT_VERSION
    classes: tuple[str, ...]
    positive: str | None = None
    inputs: DataInfo | None = None
    """``None`` if they are another model's scores, which the one member then describes."""
    views: dict[str, FeatureStage] = Field(default_factory=dict)
    """Backbones, by name. Each has its own weights, and runs once for all the members that read it."""
    members: tuple[Member, ...] = Field(min_length=1)
    combination: Literal["mean", "sum"] = "mean"
    """The weighted mean of the members' probabilities, or the weighted sum of their logarithms."""
    calibrator: Part
    features: int = 0
    """The width of the features that the calibrator reads, if it reads any."""
    adjustment: Adjustment = Adjustment()
    priors: tuple[float, ...] = ()
    """The class frequencies that the model expects: its mean probabilities on the examples that calibrated it."""
    priors_from: float = 1
    """How many independent examples those are worth."""
    guaranteed_for: Literal["predictions", "groups"] = "predictions"
    """What the guarantees count. With ``groups``, it is one row drawn from each."""
    plugins: tuple[str, ...] = ()
    origin: dict[str, JsonValue] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _can_feed_its_members(self) -> Self:
        if strays := {member.view for member in self.members} - {INPUTS, *self.views}:
            raise ValueError(f"it has no view {strays.pop()}")
        if self.inputs is None:
            Scores.Options.model_validate(self.members[0].model.options)
        return self

    @property
    def frozen_views(self) -> list[str]:
        """Those whose backbone has its pretrained weights."""
        return [name for name in self.views if not name.startswith(FINETUNED)]

    @property
    def scores(self) -> Scores:
        """How ``Bundle.calibrate`` reads what it is given. A bundle's own members give plain logits."""
        return Scores(**({} if self.inputs else self.members[0].model.options))


def positive_of(manifest: Manifest, named: Any = None) -> int:
    """The class to detect: the one named now, or when the bundle was made, or else the usual one of two."""
    classes = manifest.classes
    if (name := manifest.positive if named is None else named) is not None:
        return class_named(name, classes)
    if len(classes) != 2:
        raise InputError(
            f"Say which of the classes ({listed(classes)}) to detect, with --positive CLASS. To weigh several, use "
            "--costs."
        )
    return usual_positive(classes, manifest.inputs.class_counts if manifest.inputs else manifest.priors)
