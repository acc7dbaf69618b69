"""``bundle.json``, and the names of the files beside it."""

from pathlib import Path
from typing import Literal

from pydantic import Field, JsonValue, ValidationError

from trainables.calibrators.adjustment import Adjustment
from trainables.data.info import DataInfo
from trainables.parts.options import Strict
from trainables.parts.part import Part
from trainables.shipping.files import MANIFEST as MANIFEST
from trainables.shipping.files import BundleFiles
from trainables.shipping.score_reading import ScoreReading
from trainables.shipping.zeros import Zeros
from trainables.upgrade import FORMAT_VERSION
from trainables.views.features import FeatureStage

WEIGHTS = "model.safetensors"
CALIBRATOR = "calibrator.safetensors"
TOKENIZER = "tokenizer"
ARCHITECTURE = "architecture"
BACKBONE = f"{ARCHITECTURE}/backbone"
PLUGINS = "plugins"
GUARANTEES = "guarantees.safetensors"
FAMILIARITY = "familiarity.safetensors"
PROFILE = "profile.safetensors"
SEEN = "seen.safetensors"
CARD = "model-card.md"
_OF_THE_DATA = (GUARANTEES, FAMILIARITY, PROFILE, SEEN)
ENTRIES = (MANIFEST, WEIGHTS, CALIBRATOR, TOKENIZER, ARCHITECTURE, PLUGINS, *_OF_THE_DATA, CARD)


class Manifest(Strict):
    """Without a ``model`` the bundle holds only a calibrator, and its inputs are another model's scores."""

    format_version: int = FORMAT_VERSION
    classes: tuple[str, ...]
    calibrator: Part
    features: int = 0
    """The width of the features that the calibrator reads, if it reads any."""
    model: Part | None = None
    head: str | None = None
    """The layer that those features enter."""
    watched: str | None = None
    """The layer whose inputs show how familiar an example is. In an ensemble, it is the first member's."""
    channels_last: bool = True
    takes: Literal["logits", "probabilities"] = "logits"
    """What ``Bundle.calibrate`` is given: the same as the calibrator was fitted on."""
    score_columns: tuple[str, ...] = ()
    """The title that each class's column of scores had, if they had titles."""
    reading: ScoreReading = ScoreReading()
    """How a table's one column of scores was read."""
    zeros: Zeros | None = None
    adjustment: Adjustment = Adjustment()
    priors: tuple[float, ...] = ()
    """The class frequencies that the model expects: its mean probabilities on the examples that calibrated it."""
    priors_from: float = 1
    """How many independent examples those are worth."""
    guaranteed_for: Literal["predictions", "groups"] = "predictions"
    """What the guarantees count. With ``groups``, it is one row drawn from each."""
    positive: str | None = None
    inputs: DataInfo | None = None
    stage: FeatureStage | None = Field(None, exclude_if=lambda stage: stage is None)
    """If there is one, ``model`` is the head behind its backbone."""
    members: int = Field(1, ge=1, exclude_if=lambda count: count == 1)
    """How many copies of ``model`` are averaged."""
    shares_backbone: bool = Field(True, exclude_if=lambda shares: shares)
    plugins: tuple[str, ...] = ()
    origin: dict[str, JsonValue] = Field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        return cls.of(BundleFiles.open(folder))

    @classmethod
    def of(cls, files: BundleFiles) -> "Manifest":
        try:
            return cls.model_validate_json(files.read(MANIFEST) or b"")
        except ValidationError:
            raise files.damaged(MANIFEST) from None
