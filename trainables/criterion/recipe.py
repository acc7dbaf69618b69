"""A loss recipe: which parts are on, with what options, under which weighter."""

from typing import Any

from trainables.parts.options import Strict
from trainables.parts.part import Part

TRAINING_COMPONENTS = ("adafocal", "dual", "maxent", "cpc", "rankmixup", "acls")
POST_HOC_COMPONENT = "adats"
"""The one calibrator that the paper counts among its components. It adds no training."""
COMPONENTS = (*TRAINING_COMPONENTS, POST_HOC_COMPONENT)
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

    def active(self, calibrator: str) -> tuple[str, ...]:
        """The components of this recipe followed by ``calibrator``."""
        return (*self.components, calibrator) if calibrator in COMPONENTS else self.components

    def label(self, calibrator: str = "none") -> str:
        """The ``components`` column: the active names, joined by ``+``."""
        return "+".join(self.active(calibrator)) or "none"


NO_LOSSES = Recipe(components=(), losses=(), weighter=None)
"""For a network, plain cross-entropy."""
