"""For a network that ships as code: what a library provides, what must be written out, and what can be left behind."""

import copyreg
import pickle
import sys
import weakref
from argparse import Namespace
from collections.abc import Container, Set
from dataclasses import is_dataclass
from functools import cache, cached_property
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from torch import nn

from trainables.networks.tracing import is_own

_FOR_BUILDING = ("__new__", "__init_subclass__", "__repr__", "_abc_impl")
_MADE_BY_DATACLASS = ("__eq__", "__hash__", "__setattr__", "__delattr__", "__replace__")
_REACHING_ANY = ("getattr", "hasattr", "vars", "__dict__", "asdict")
_HOLDERS = (object, nn.Module, SimpleNamespace, *Namespace.__mro__)


def is_reached(owner: Any, name: str, mentioned: Set[str], layer_kinds: Container[type]) -> bool:
    """Whether code that has ``mentioned`` these names can use that member of a class, a module or an object."""
    if isinstance(owner, ModuleType):
        return name in mentioned and not name.startswith("__")
    member = vars(owner)[name]
    if name in _FOR_BUILDING or isinstance(member, MemberDescriptorType):
        return False
    if name == "__init__":
        return owner not in layer_kinds and not mentioned.isdisjoint([name, owner.__name__])
    if name == "__post_init__":
        return name in mentioned
    if name.startswith("__"):
        return isinstance(member, FunctionType) and not (is_dataclass(owner) and name in _MADE_BY_DATACLASS)
    bases = (owner if isinstance(owner, type) else type(owner)).__mro__
    overrides = name == "training" or any(hasattr(base, name) for base in bases if address_of(base))
    return overrides or not mentioned.isdisjoint([name, *_REACHING_ANY])


def is_read_by_libraries(value: Any) -> bool:
    """Whether its attributes may be read by other code than the user's."""
    return any(address_of(base) and base not in _HOLDERS for base in type(value).__mro__)


def recipe_of(value: Any) -> tuple[Any, ...]:
    """How to make it again, in the form of ``__reduce__``."""
    match value:
        case MethodType():
            return MethodType, (value.__func__, value.__self__)
        case property():
            return property, (value.fget, value.fset)
        case cached_property():
            return cached_property, (value.func,)
        case staticmethod() | classmethod():
            return type(value), (value.__func__,)
        case weakref.ref():
            return weakref.ref, (value(),)
    reduce = copyreg.dispatch_table.get(type(value))
    recipe = reduce(value) if reduce else value.__reduce_ex__(2)
    if not isinstance(recipe, str):
        return recipe
    if hasattr(value, "__wrapped__"):  # a cached function
        return cache, (value.__wrapped__,)
    return getattr, (sys.modules[pickle.whichmodule(value, recipe)], recipe)  # type: ignore[attr-defined]


def address_of(value: Any) -> tuple[str, str] | None:
    """The module and the name by which it can be imported, if it is a library's."""
    if isinstance(value, ModuleType):
        places = [getattr(value, "__file__", None), *vars(value).get("__path__", ())]
        is_users = any(is_own(place) for place in places if place) if any(places) else "." not in value.__name__
        is_python = value.__name__ in sys.builtin_module_names
        return (value.__name__, "") if is_python or (not is_users and value.__name__ != "__main__") else None
    if not callable(value) or isinstance(value, nn.Module):
        return None
    name = getattr(value, "__name__", "")
    if value is MethodType:
        return "types", "MethodType"
    module = sys.modules.get(getattr(value, "__module__", None) or "")
    return (module.__name__, name) if module and getattr(module, name, None) is value and address_of(module) else None
