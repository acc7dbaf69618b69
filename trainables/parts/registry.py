"""Finds learners, losses, weighters, calibrators, augmentations, networks and data sources by name."""

import pkgutil
import re
from functools import cache
from importlib import import_module
from typing import Any, ClassVar, Self, TypeVar

from trainables.errors import InputError, unknown
from trainables.parts.options import Strict

_PACKAGES = {
    "learner": "learners.rivals",
    "component": "losses",
    "weighter": "weighters",
    "calibrator": "calibrators",
    "augmentation": "augmentations",
    "model": "networks",
    "data source": "data.sources",
}
_METHODS: dict[str, type["Method"]] = {}
_OWN_LEARNERS: dict[str, type["Method"]] = {}
"""Their names are common words, which a method of another kind may have too, as the weighter ``linear`` has."""


class Method:
    """Anything that a config file can name. ``Options`` declares its settings."""

    kind: ClassVar[str] = "method"
    name: ClassVar[str]
    supports_pixels: ClassVar[bool] = True
    """Whether it works for segmentation, where each labelled pixel is a sample."""
    packs: ClassVar[bool] = False
    """Whether it can serve many trials in one computation. Its tensors then have leading dimensions, one for each."""

    class Options(Strict):
        pass

    options: Options

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.options = self.Options.parse(options, getattr(self, "name", type(self).__name__))

    @classmethod
    def reads_head(cls, kind_of_input: str) -> bool:
        """Whether it uses the network's output layer, or the features that enter it."""
        return False

    @classmethod
    def registered(cls) -> dict[str, type[Self]]:
        """Every registered subclass, by name."""
        _import_built_ins(cls.kind)
        return dict(sorted(cls._imported().items()))

    @classmethod
    def named(cls, name: str) -> type[Self]:
        """Of a learner and a method of another kind that have this name, ``Method.named`` gives the other."""
        if (method := cls._imported().get(name) or cls.registered().get(name)) is None:
            raise unknown(cls.kind, name, cls.registered())
        return method

    @classmethod
    def _imported(cls) -> dict[str, type[Self]]:
        return {name: own for table in (_OWN_LEARNERS, _METHODS) for name, own in table.items() if issubclass(own, cls)}


M = TypeVar("M", bound=type[Method])


def register(method: M) -> M:
    """Class decorator that makes a method available under its ``name``."""
    name = getattr(method, "name", "")
    if not issubclass(method, Method) or not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        raise InputError(
            f"Cannot register {method.__name__}: subclass Term, BaseLoss, Weighter, Calibrator, Network, DataSource or "
            "OneStepLearner, and set `name` to lower-case letters, digits, '-' and '_'."
        )
    if not is_built_in(method):
        _import_built_ins(Method.kind)
    is_learner = method.kind == "learner"
    table = _OWN_LEARNERS if is_learner and is_built_in(method) else _METHODS
    owner = (_OWN_LEARNERS | table if is_learner else table).get(name, method)
    is_in_a_file = owner.__module__.startswith(("trainables.", "peacock_plugin_"))  # or a program defines it again
    if owner.__module__ != method.__module__ and is_in_a_file:
        raise InputError(f"The name '{name}' is taken by {owner.__module__}. Give {method.__name__} another.")
    table[name] = method
    return method


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("trainables.")


@cache
def _import_built_ins(kind: str) -> None:
    """Only those of one kind where that is enough, so that a loss does not need the data readers' libraries."""
    for package in [_PACKAGES[kind]] if kind in _PACKAGES else _PACKAGES.values():
        home = import_module(f"trainables.{package}")
        for module in pkgutil.iter_modules(home.__path__):
            import_module(f"{home.__name__}.{module.name}")
