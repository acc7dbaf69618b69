"""A method together with its options, in a form that can be stored and hashed."""

import json
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, JsonValue

from trainables.parts.options import Strict
from trainables.parts.plugins import source_digest
from trainables.parts.registry import Method
from trainables.support.cache import digest

Form = Literal["tensor", "array", "numbers"]


class Habits(Strict):
    """What a user's network does that would give a row more than one answer: see ``networks/custom/habits.py``."""

    noisy: bool = False
    """It draws random numbers in eval mode."""
    mixes_rows: bool = False
    """A row's logits depend on the other rows of its batch."""
    remembered: dict[str, Form] = Field(default_factory=dict)
    """What its ``state_dict`` lacks, though it differs between trials and prediction reads it."""


class Part(Strict):
    """Holds validated options as plain values, so that records open without the plug-ins they name."""

    name: str
    options: dict[str, JsonValue]
    source: str | None = None
    """A hash of the code or weights that it takes from outside the package."""
    revision: int = Field(0, exclude_if=lambda revision: not revision)
    """The number of the latest correction that changed its results: see ``learners/corrections.py``."""
    habits: Habits = Field(Habits(), exclude_if=lambda habits: habits == Habits())
    """Of a network. They follow from its code, so they are no part of a key."""

    @classmethod
    def of(cls, method: type[Method], options: Mapping[str, Any], where: str = "") -> "Part":
        parsed = method.Options.parse(options, where or f"options.{method.name}")
        return cls(name=method.name, options=parsed.model_dump(mode="json"), source=source_digest(method))

    @property
    def identity(self) -> str:
        """A hash of its content, in which 1 and 1.0 are the same number."""
        return digest(json.loads(self.model_dump_json(), parse_int=float))

    def has_settings_of(self, other: "Part") -> bool:
        """Its code may differ."""
        return (self.name, self.options) == (other.name, other.options)
