"""The named methods of both papers, and the name under which any recipe is reported."""

from collections.abc import Iterable

from search_spaces.documents import overlay
from search_spaces.settings import Settings
from trainables.contest.objective import BASELINE
from trainables.criterion.composition import OptionsByName, compose
from trainables.criterion.recipe import PEACOCK, Recipe
from trainables.errors import InputError, unknown
from trainables.learners.base import Learner, Named
from trainables.learners.network import NetworkLearner
from trainables.learners.trial import BLEND
from trainables.losses.base import Loss
from trainables.parts.part import Part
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


Entry = tuple[str, NetworkLearner]
"""A learner, and the name of its method."""


class Catalogue:
    """Builds learners under the user's options, and gives a recipe the same name in every study."""

    published = tuple(PUBLISHED)

    def __init__(self, settings: Settings, model: Part) -> None:
        self._settings = settings
        self._model = model
        self._named = {
            name: compose(parts, settings.weighter, overlay(parts, settings.options))
            for name, parts in PUBLISHED.items()
        }
        self._named["peacock"] = compose(PEACOCK, settings.weighter, settings.options)
        self._named |= {f"peacock-{name}": compose(PEACOCK, name, settings.options) for name in Weighter.registered()}

    def method(self, name: str) -> Entry:
        """A named method, or components joined by ``+``."""
        if name in self._named:
            return self._entry(self._named[name], name)
        components = name.removesuffix("-only").split("+")
        if not set(components) <= set(Loss.registered()):
            raise unknown("method", name, self._named)
        return self.subset(components)

    def subset(self, components: Iterable[str]) -> Entry:
        recipe = compose(components, self._settings.weighter, self._settings.options)
        label = recipe.label()
        return self._entry(recipe, f"{label}-only" if label in self._named else label)

    def rivals(self) -> dict[str, Learner]:
        """The learners that the settings name besides the network."""
        names = [name for name in self._settings.learners if name != NetworkLearner.name]
        if taken := next((name for name in names if name in self._named or name == BLEND), None):
            raise InputError(f"The learner {taken} has the name of one of Peacock's methods. Give it another.")
        return {name: Named(self._settings.learner_part(name)) for name in names}

    def _entry(self, recipe: Recipe, fallback: str) -> Entry:
        name = next((name for name, known in self._named.items() if known == recipe), fallback)
        return name, NetworkLearner(model=self._model, training=self._settings.training, recipe=recipe)


def distinct(entries: Iterable[Entry]) -> dict[str, NetworkLearner]:
    """Each learner once, under its first name."""
    names: dict[NetworkLearner, str] = {}
    for name, learner in entries:
        names.setdefault(learner, name)
    return {name: learner for learner, name in names.items()}
