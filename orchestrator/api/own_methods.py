"""The user's losses and calibrators, as methods that a sweep can name.

A loss is carried like the rest of their code. A calibrator ships in the bundle, so it is written out as a plug-in.
"""

import inspect
import re
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

from search_spaces.methods import PUBLISHED
from trainables.calibrators.base import Calibrator
from trainables.errors import InputError
from trainables.losses.base import BaseLoss, Batch, Loss, Term
from trainables.networks.custom.source import as_plugin, fingerprint
from trainables.parts.plugins import Plugin
from trainables.parts.registry import Method, is_built_in

_KINDS: dict[str, type[Method]] = {"methods": Loss, "components": Loss, "calibrators": Calibrator}


@dataclass
class OwnMethods:
    keywords: dict[str, list[str]] = field(default_factory=dict)
    """With a name in place of each object."""
    options: dict[str, dict[str, Any]] = field(default_factory=dict)
    losses: dict[str, type[Loss]] = field(default_factory=dict)
    plugins: list[Plugin] = field(default_factory=list)
    _names: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def among(cls, keywords: Mapping[str, Any]) -> "OwnMethods":
        found = cls()
        for keyword in _KINDS:
            given = keywords.get(keyword)
            if given is None or isinstance(given, str):
                continue
            items = given if isinstance(given, list | tuple | Mapping) else [given]
            named = items.items() if isinstance(items, Mapping) else ((None, own) for own in items)
            found.keywords[keyword] = [
                own if isinstance(own, str) else found._add(own, name, keyword) for name, own in named
            ]
        return found

    def _add(self, own: Any, name: str | None, keyword: str) -> str:
        kind: type[Any] = own if isinstance(own, type) else type(own)
        is_method = issubclass(kind, _KINDS[keyword])
        if is_method and is_built_in(kind):
            name = kind.name
        else:
            name = self._name(own, name or (vars(kind).get("name") if is_method else None))
            made = kind if is_method else _calibrator(own) if keyword == "calibrators" else _loss(own, keyword)
            members = {"name": name, "packs": vars(made).get("packs", False), "__module__": "peacock_own"}
            if issubclass(made, Calibrator):
                self.plugins.append(Plugin(f"{name}.py", as_plugin(made, name)))
            else:
                self.losses[f"loss {name}"] = type(made.__name__, (made,), members | {"code_digest": fingerprint(made)})
        if is_method and own is not kind:
            self.options[name] = own.options.model_dump(mode="json")
        return name

    def _name(self, own: Any, stated: str | None) -> str:
        """One that no other method has."""
        function = getattr(own, "func", own)
        spelt = stated or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", getattr(function, "__name__", type(function).__name__))
        name = re.sub(r"[^a-z0-9_-]+", "-", str(spelt).lower()).strip("-_")
        built_in = (name for name, method in Method.registered().items() if is_built_in(method))
        if not name[:1].isalpha() or name in (*built_in, *PUBLISHED, "peacock", "blend", "lambda"):
            name = f"own-{name}"
        numbered = (name, *(f"{name}-{number}" for number in range(2, len(self._names) + 2)))
        return next(name for name in numbered if self._names.setdefault(name, own) is own)


def _loss(own: Any, keyword: str) -> type[Loss]:
    """Among the methods it takes the place of cross-entropy, and among the components it is a term to add."""
    function = own() if callable(own) and not _takes(own, 2) and _takes(own, 0) else own
    if not (callable(function) and _takes(function, 2)):
        raise InputError(f"{keyword} takes names, and losses that are called with logits and labels, not {own!r}.")

    is_term = keyword == "components"

    class Own(Term if is_term else BaseLoss):  # type: ignore[misc]
        def __init__(self, prior: Tensor, **options: Any) -> None:
            super().__init__(prior, **options)
            self.function = deepcopy(function)

        def forward(self, batch: Batch) -> Tensor:
            values = self.function(batch.logits, batch.labels)
            return values.mean() if is_term else values.expand(batch.labels.shape)

    return Own


def _calibrator(own: Any) -> type[Calibrator]:
    is_made = isinstance(own, nn.Module)
    takes_classes = not is_made and callable(own) and not _takes(own, 0)

    def make(count: int) -> Any:
        return deepcopy(own) if is_made else own(count) if takes_classes else own()

    example = make(2) if is_made or (callable(own) and _takes(own, int(takes_classes))) else None
    if not (isinstance(example, nn.Module) and hasattr(example, "fit")):
        raise InputError(
            f"calibrators takes names, and nn.Modules with fit(logits, labels) and forward(logits), not {own!r}."
        )

    class Own(Calibrator):
        def __init__(self, classes: int, features: int = 0, **options: Any) -> None:
            super().__init__(classes, features, **options)
            self.module = make(classes)

        def fit(self, logits: Tensor, labels: Tensor, features: Tensor | None = None) -> None:
            self.module.fit(logits.float(), labels)

        def forward(self, logits: Tensor, features: Tensor | None = None) -> Tensor:
            return self.module(logits.float()).to(logits.dtype)

    return Own


def _takes(function: Any, count: int) -> bool:
    """Whether it can be called with that many arguments. A module's class is called with none, or the classes."""
    if isinstance(function, type) and (count == 2 or function.__init__ is nn.Module.__init__):  # type: ignore[misc]
        return not count
    try:
        inspect.signature(function.forward if isinstance(function, nn.Module) else function).bind(*[None] * count)
    except TypeError:
        return False
    return True
