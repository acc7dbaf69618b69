"""A loss recipe: which parts are on, with what options, under which weighter."""

from collections.abc import Iterable, Mapping
from typing import Any

from trainables.errors import InputError
from trainables.losses.base import BaseLoss, Loss, Term
from trainables.losses.focal import Focal, FocalFamily
from trainables.options import Strict
from trainables.part import Part
from trainables.weighters.base import Weighter

COMPONENTS = ("adafocal", "dual", "maxent", "cpc", "rankmixup", "acls", "adats")
PEACOCK = ("adafocal", "dual", "maxent", "cpc", "rankmixup")
"""The paper's choice: everything but ACLS, with AdaTS after training."""

OptionsByName = Mapping[str, Mapping[str, Any]]


class Recipe(Strict):
    """Holds only what affects training, so that equal recipes are the same training."""

    components: tuple[str, ...]
    losses: tuple[Part, ...]
    weighter: Part | None

    @classmethod
    def resolve(cls, components: Iterable[str], weighter: str, options: OptionsByName) -> "Recipe":
        chosen = sorted({Loss.named(name) for name in components}, key=_position)
        bases = [loss for loss in chosen if issubclass(loss, BaseLoss)]
        if len(bases) > 1:
            raise InputError(f"{bases[0].name} and {bases[1].name} each set the base loss. Use only one.")
        names = tuple(loss.name for loss in chosen)
        if "dual" in names and bases and not issubclass(bases[0], FocalFamily):
            raise InputError(f"dual changes a focal loss, so it cannot join {bases[0].name}. Drop one of them.")
        if not bases and any(loss.implies_focal for loss in chosen):
            chosen.insert(0, Focal)
        balance = Part.of(Weighter.named(weighter), options.get(weighter, {}))
        return cls(
            components=names,
            losses=tuple(Part.of(loss, options.get(loss.name, {})) for loss in chosen),
            weighter=balance if sum(issubclass(loss, Term) for loss in chosen) > 1 else None,
        )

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


def _position(loss: type[Loss]) -> tuple[bool, int, str]:
    rank = COMPONENTS.index(loss.name) if loss.name in COMPONENTS else len(COMPONENTS)
    return not issubclass(loss, BaseLoss), rank, loss.name
