"""A method together with its options, in a form that can be stored and hashed."""

from collections.abc import Mapping
from inspect import get_annotations
from typing import Any, Literal

from pydantic import Field, JsonValue

from trainables.errors import InputError
from trainables.parts.first_defaults import FIRST_DEFAULTS, INHERITED_BY_PLUGINS, departures
from trainables.parts.options import Strict
from trainables.parts.plugins import source_digest
from trainables.parts.registry import Method, is_built_in

Form = Literal["tensor", "array", "numbers"]


class Habits(Strict):
    """What a user's network does that would give a row more than one answer: see ``models/habits.py``."""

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
    """The number of the latest correction that changed its results: see ``training/corrections.py``."""
    habits: Habits = Field(Habits(), exclude_if=lambda habits: habits == Habits())
    """Of a network. They follow from its code, so they are no part of a key."""

    @classmethod
    def of(cls, method: type[Method], options: Mapping[str, Any], where: str = "") -> "Part":
        parsed = method.Options.parse(options, where or f"options.{method.name}")
        return cls(name=method.name, options=parsed.model_dump(mode="json"), source=source_digest(method))

    def identity(self) -> list[Any]:
        """What was asked for, to be hashed. It is the same at every revision."""
        try:
            method = Method.named(self.name)
        except InputError:  # a stored trial's plug-in, which a reader of the sweep does not load
            return [self.name, self.options, self.source]
        if is_built_in(method):
            return [self.name, departures(self.options, FIRST_DEFAULTS.get(self.name, {})), self.source]
        return [self.name, self._plugin_options(method), self.source]

    def is_same_as(self, stored: "Part") -> bool:
        """Sources are compared first, because an edited plug-in may no longer accept the stored options."""
        same_code = (self.name, self.source, self.revision) == (stored.name, stored.source, stored.revision)
        return same_code and self.identity() == stored.identity()

    def _plugin_options(self, method: type[Method]) -> dict[str, Any]:
        """The source's hash vouches for the plug-in's own defaults, but not for those that it inherits."""
        own = {name for kind in method.Options.__mro__ if not is_built_in(kind) for name in get_annotations(kind)}
        changed = method.Options.parse(self.options).model_dump(mode="json", exclude_defaults=True)
        inherited = {name: self.options[name] for name in INHERITED_BY_PLUGINS.keys() & self.options.keys() - own}
        stated = {name: value for name, value in changed.items() if name not in inherited}
        return stated | departures(inherited, INHERITED_BY_PLUGINS)
