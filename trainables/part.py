"""A method together with its options, in a form that can be stored and hashed."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from pydantic import JsonValue

from trainables.options import Strict
from trainables.plugins import source_digest
from trainables.registry import Method


def digest(content: Any) -> str:
    """A short, stable hash of JSON-like content."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


class Part(Strict):
    """Holds validated options as plain values, so that records open without the plug-ins they name."""

    name: str
    options: dict[str, JsonValue]
    source: str | None = None

    @classmethod
    def of(cls, method: type[Method], options: Mapping[str, Any], where: str = "") -> "Part":
        parsed = method.Options.parse(options, where or f"options.{method.name}")
        return cls(name=method.name, options=parsed.model_dump(mode="json"), source=source_digest(method))

    def identity(self) -> list[Any]:
        """What to hash. Defaults are left out, so that a new option does not rename old trials."""
        options = Method.named(self.name).Options.parse(self.options)
        return [self.name, options.model_dump(mode="json", exclude_defaults=True), self.source]

    def is_same_as(self, stored: "Part") -> bool:
        """Sources are compared first, because an edited plug-in may no longer accept the stored options."""
        return (self.name, self.source) == (
            stored.name,
            stored.source,
        ) and self.identity() == stored.identity()
