"""The conditional space of the ``search`` study: which components are on, and only then their options."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

from search_spaces.documents import overlay
from search_spaces.settings import Settings
from trainables.criterion.composition import compose
from trainables.errors import InputError, unknown
from trainables.learners.base import Learner
from trainables.learners.network import EMA, NetworkLearner, Training
from trainables.losses.base import Loss
from trainables.parts.options import Choice, Range, Strict
from trainables.parts.part import Part
from trainables.weighters.base import Weighter

Domain = Range | Choice
Pick = Callable[[str, Domain], Any]
"""Chooses a value for a named parameter."""

Point = dict[str, tuple[Any, Domain]]
SWITCH = Choice((False, True))


class Space:
    def __init__(self, settings: Settings, model: Part, extras: Sequence[str] = ()) -> None:
        """``extras`` are those that suit the data."""
        self._settings = settings
        self._model = model
        self._extras = extras
        self._fixed = {**settings.options, "training": settings.training.model_dump()}
        models = {name: method.Options for name, method in {**Loss.registered(), **Weighter.registered()}.items()}
        self._models: dict[str, type[Strict]] = {**models, "training": Training}
        for name in settings.search.ranges:
            if name not in self._models:
                raise unknown("section of search.ranges", name, self._models)
        self._domains = {name: self._domains_of(name) for name in self._models}
        for name in self._models:
            self._check_corners(name)

    def build(self, pick: Pick) -> NetworkLearner:
        settings = self._settings
        active = [name for name in settings.training_components if pick(name, SWITCH)]
        weighter = settings.weighter
        if compose(active, weighter, {}).weighter:
            weighter = pick("weighter", Choice(settings.weighter_names))
        picked = {
            name: {option: pick(f"{name}.{option}", domain) for option, domain in self._domains[name].items()}
            for name in [*compose(active, weighter, {}).options, "training"]
        }
        options = overlay(self._fixed, picked)
        training = Training.parse(options["training"])
        return NetworkLearner(model=self._model, training=training, recipe=compose(active, weighter, options))

    def locate(self, learner: Learner) -> Point | None:
        """The parameters from which ``build`` makes ``learner``, or ``None`` if it lies outside the space."""
        recipe = learner.recipe
        known: dict[str, Any] = {name: name in recipe.components for name in self._settings.training_components}
        known["weighter"] = recipe.weighter.name if recipe.weighter else None
        for name, options in learner.settings.items():
            known |= {f"{name}.{option}": value for option, value in options.items()}
        point: Point = {}

        def recall(name: str, domain: Domain) -> Any:
            value = known[name]
            if not (value in domain.values if isinstance(domain, Choice) else domain.low <= value <= domain.high):
                raise KeyError(name)
            point[name] = value, domain
            return value

        try:
            return point if self.build(recall) == learner else None
        except (KeyError, TypeError, InputError):
            return None

    def _domains_of(self, name: str) -> dict[str, Domain]:
        """The built-in ranges, less the options that the user fixed, under the user's own ranges."""
        model = self._models[name]
        search = self._settings.search
        domains = model.search_ranges() if name != "training" or search.optimizer else {}
        if name == "training" and search.optimizer:
            if augmentations := [extra for extra in self._extras if extra != EMA]:
                domains["augmentation"] = Choice(("none", *augmentations))
            if EMA in self._extras:
                domains["ema"] = SWITCH
        domains = {option: d for option, d in domains.items() if option not in self._settings.options.get(name, {})}
        for option, given in search.ranges.get(name, {}).items():
            if option not in model.model_fields or (name, option) == ("training", "epochs"):
                raise unknown(f"option in search.ranges.{name}", option, set(model.model_fields) - {"epochs"})
            domains[option] = _domain(given, model.search_ranges().get(option), f"search.ranges.{name}.{option}")
        return {
            option: Range(domain.low, domain.high, domain.log, whole=True)
            if isinstance(domain, Range) and model.model_fields[option].annotation is int
            else domain
            for option, domain in domains.items()
        }

    def _check_corners(self, name: str) -> None:
        domains = self._domains[name]
        ends = [d.values if isinstance(d, Choice) else (d.low, d.high) for d in domains.values()]
        for corner in product(*ends):
            try:
                self._models[name].parse({**self._fixed.get(name, {}), **dict(zip(domains, corner, strict=True))}, name)
            except InputError as error:
                raise InputError(
                    f"The ranges allow an impossible setting. {error} Narrow search.ranges.{name}."
                ) from None


class _Bounds(Strict):
    low: float
    high: float
    log: bool | None = None


def _domain(given: Any, default: Domain | None, where: str) -> Domain:
    """Two numbers or ``{low, high, log}`` are a range; ``{choices: [...]}`` or any other list is a choice."""
    if isinstance(given, list) and len(given) == 2 and all(type(value) in (int, float) for value in given):
        given = {"low": given[0], "high": given[1]}
    if isinstance(given, Mapping) and set(given) == {"choices"}:
        given = given["choices"]
    if isinstance(given, list) and given and not any(isinstance(value, list | dict) for value in given):
        return Choice(tuple(given))
    if not isinstance(given, Mapping):
        raise InputError(f"{where} must be [low, high], {{low, high, log}} or {{choices: [...]}}, not {given!r}.")
    bounds = _Bounds.parse(given, where)
    if bounds.low > bounds.high:
        raise InputError(f"{where}: the low end {bounds.low:g} is above the high end {bounds.high:g}. Swap them.")
    if bounds.log and bounds.low <= 0:
        raise InputError(f"{where}: a log range must start above 0.")
    inherited = isinstance(default, Range) and default.log and bounds.low > 0
    return Range(bounds.low, bounds.high, inherited if bounds.log is None else bounds.log)
