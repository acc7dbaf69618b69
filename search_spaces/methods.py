"""The named methods of both papers, and the name under which any recipe is reported."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from search_spaces.documents import overlay
from search_spaces.settings import Finetune, Settings
from trainables.contest.objective import BASELINE
from trainables.criterion.composition import OptionsByName, compose
from trainables.criterion.recipe import PEACOCK, Recipe
from trainables.errors import unknown
from trainables.learners.setup import Setup
from trainables.learners.trial import FINETUNE, Training, TrialSpec
from trainables.losses.base import Loss
from trainables.support.hashing import digest
from trainables.weighters.base import Weighter

PUBLISHED: dict[str, OptionsByName] = {
    BASELINE: {},
    "fl": {"focal": {"gamma": 3}},
    "flsd": {"flsd": {}},
    "ls": {"ls": {}},
    "brier": {"brier": {}},
    "dca": {"dca": {}},
    "mmce": {"mmce": {}},
    "ce+mdca": {"mdca": {}},
    "ls+mdca": {"ls": {}, "mdca": {}},
    "fl+mdca": {"focal": {"gamma": 1}, "mdca": {}},
    "adafocal": {"adafocal": {}},
    "dual": {"focal": {"gamma": 5}, "dual": {}},
    "maxent": {"maxent": {}},
    "cpc": {"cpc": {"scale": 0.1, "exclusion": 10}},
    "rankmixup": {"rankmixup": {"scale": 0.1, "mode": "full"}},
    "rankmixup-mndcg": {"rankmixup": {"scale": 0.1, "mode": "full", "ranking": "mndcg"}},
    "acls": {"acls": {}},
}
"""Each method's components, with the options in which its own paper differs from Peacock's defaults."""


@dataclass(frozen=True)
class Variant:
    """One way to train. Each seed of it is a trial."""

    name: str
    recipe: Recipe
    training: Training
    head_training: Training | None = None

    @cached_property
    def identity(self) -> str:
        return digest([self.recipe.identity(), self.training.identity(), *([FINETUNE] if self.head_training else [])])

    def spec(self, setup: Setup, seed: int, branch: int = 0) -> TrialSpec:
        spec = setup.spec(self.recipe, self.training, seed, branch)
        return spec.model_copy(update={"head_training": self.head_training})

    def with_extra(self, name: str) -> "Variant":
        return Variant(f"{self.name}+{name}", self.recipe, self.training.with_extra(name))

    def finetuned(self, finetune: Finetune) -> "Variant":
        """The whole network, trained on from this variant's head."""
        return Variant(f"{self.name}+{FINETUNE}", self.recipe, finetune.after(self.training), self.training)


class Catalogue:
    """Builds variants under the user's options, and gives a recipe the same name in every study."""

    published = tuple(PUBLISHED)

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._named = {
            name: compose(parts, settings.weighter, overlay(parts, settings.options))
            for name, parts in PUBLISHED.items()
        }
        self._named["peacock"] = compose(PEACOCK, settings.weighter, settings.options)
        self._named |= {f"peacock-{name}": compose(PEACOCK, name, settings.options) for name in Weighter.registered()}

    def method(self, name: str) -> Variant:
        """A named method, or components joined by ``+``."""
        if name in self._named:
            return self._variant(self._named[name], name)
        components = name.removesuffix("-only").split("+")
        if not set(components) <= set(Loss.registered()):
            raise unknown("method", name, self._named)
        return self.subset(components)

    def subset(self, components: Iterable[str]) -> Variant:
        recipe = compose(components, self._settings.weighter, self._settings.options)
        label = recipe.label()
        return self._variant(recipe, f"{label}-only" if label in self._named else label)

    def _variant(self, recipe: Recipe, fallback: str) -> Variant:
        name = next((name for name, known in self._named.items() if known == recipe), fallback)
        return Variant(name, recipe, self._settings.training)
