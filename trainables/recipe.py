"""A loss recipe: which parts are on, with what options, under which weighter."""

from typing import Any

from trainables.options import Strict
from trainables.part import Part

COMPONENTS = ("adafocal", "dual", "maxent", "cpc", "rankmixup", "acls", "adats")
PEACOCK = ("adafocal", "dual", "maxent", "cpc", "rankmixup")
"""The paper's choice: everything but ACLS, with AdaTS after training."""


class Recipe(Strict):
    """Holds only what affects training, so that recipes with the same parts are the same training."""

    components: tuple[str, ...]
    losses: tuple[Part, ...]
    weighter: Part | None

    @property
    def parts(self) -> tuple[Part, ...]:
        return (*self.losses, self.weighter) if self.weighter else self.losses

    @property
    def options(self) -> dict[str, dict[str, Any]]:
        return {part.name: dict(part.options) for part in self.parts}

    def identity(self) -> list[Any]:
        return [part.identity() for part in self.parts]

    def label(self, calibrator: str = "none") -> str:
        """The ``components`` column: active names joined by ``+``, with AdaTS where it calibrates."""
        return "+".join(self.components + ("adats",) * (calibrator == "adats")) or "none"
