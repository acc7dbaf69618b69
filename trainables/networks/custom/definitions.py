"""For a network that ships as code: the text of its running functions, and what they take from outside.

What a library provides is imported, what else they reach must be written out, and the rest is left behind.
"""

import ast
import copyreg
import dis
import linecache
import pickle
import sys
import weakref
from argparse import Namespace
from collections.abc import Container, Iterator, Set
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cache, cached_property
from itertools import pairwise
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from torch import nn

import trainables
from trainables.networks.custom.graph import is_own

_PLUMBING = ("NOP", "PUSH_NULL", "EXTENDED_ARG")
_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")
_FOR_BUILDING = ("__new__", "__init_subclass__", "__repr__", "_abc_impl")
_MADE_BY_DATACLASS = ("__eq__", "__hash__", "__setattr__", "__delattr__", "__replace__")
_REACHING_ANY = ("getattr", "hasattr", "vars", "__dict__", "asdict")
_HOLDERS = (object, nn.Module, SimpleNamespace, *Namespace.__mro__)


def source_of(code: CodeType, name: str) -> str | None:
    """A ``def`` of that ``name``, without decorators, defaults, annotations or comments.

    ``None`` unless its file holds a text that compiles to this very code, which an edited file does not.
    """
    if any(step.opname == "STORE_DEREF" and step.argval in code.co_freevars for step in steps_of(code)):
        return None  # `nonlocal` means nothing at the top of a file
    linecache.checkcache(code.co_filename)
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename)))):
            if isinstance(node, ast.FunctionDef | ast.Lambda) and getattr(node, "name", "<lambda>") == code.co_name:
                definition = _bare(node, name)
                if _meaning(_compiled(definition, code.co_freevars)) == _meaning(code):
                    return ast.unparse(_with_explicit_super(definition))
    return None


def steps_of(code: CodeType) -> Iterator[dis.Instruction]:
    """Those of the functions inside it too."""
    for step in dis.get_instructions(code):
        yield step
        if isinstance(step.argval, CodeType):
            yield from steps_of(step.argval)


def outside_names(function: FunctionType) -> dict[str, Any]:
    """The globals and enclosing variables that it uses. Data that it only asks for its shape is not among them."""
    code = function.__code__
    used = (step.argval for step in steps_of(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    names = {name: function.__globals__[name] for name in used if name in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it was never assigned
            names[name] = cell.cell_contents
    steps = list(steps_of(code))
    for name, value in names.items():
        uses = [after for step, after in pairwise(steps) if step.opname in _LOADS and step.argval == name]
        if {(use.opname, use.argrepr) for use in uses} == {("LOAD_ATTR", "shape")} and hasattr(value, "shape"):
            names[name] = SimpleNamespace(shape=tuple(value.shape))
    return names


def imports_of(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """What each ``import`` inside it gets, by the name that it asks for."""
    steps = [step for step in steps_of(function.__code__) if step.opname not in _PLUMBING]
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with suppress(ImportError):
                yield step.argval, __import__(step.argval, function.__globals__, {}, names.argval, level.argval)


def without_places(code: CodeType) -> CodeType:
    """The same wherever it was typed."""
    constants = tuple(without_places(item) if isinstance(item, CodeType) else item for item in code.co_consts)
    return code.replace(co_filename="<network>", co_firstlineno=1, co_consts=constants)


def _bare(node: ast.FunctionDef | ast.Lambda, name: str) -> ast.FunctionDef:
    arguments = node.args
    arguments.defaults = []
    arguments.kw_defaults = [None] * len(arguments.kwonlyargs)
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    definition = ast.parse(f"def {name}(): pass").body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.args = arguments
    definition.body = [ast.copy_location(ast.Return(node.body), node)] if isinstance(node, ast.Lambda) else node.body
    return definition


def _compiled(definition: ast.FunctionDef, enclosing: tuple[str, ...]) -> CodeType:
    module = ast.parse(f"def outer({', '.join(enclosing)}): pass")
    assert isinstance(module.body[0], ast.FunctionDef)
    module.body[0].body = [definition]
    code = compile(module, "", "exec", dont_inherit=True)
    for _ in range(2):
        code = next(item for item in code.co_consts if isinstance(item, CodeType))
    return code


def _meaning(code: CodeType) -> list[Any]:
    """Leaves out what depends on the rest of its file: how a method is looked up, and so where the jumps go."""
    steps = [
        (step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), None if step.opcode in dis.hasjrel else step.argval)
        for step in steps_of(code)
        if step.opname not in _PLUMBING and not isinstance(step.argval, CodeType)
    ]
    return [code.co_varnames, steps, [item for item in code.co_consts if isinstance(item, tuple)]]


def _with_explicit_super(definition: ast.FunctionDef) -> ast.FunctionDef:
    """A bare ``super()`` works only inside a ``class`` statement."""
    for node in ast.walk(definition):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "super" and not node.args:
            node.args = [ast.Name("__class__"), ast.Name([*definition.args.posonlyargs, *definition.args.args][0].arg)]
    return definition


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
    if name in trainables.__all__ and getattr(trainables, name) is value:  # its own module may move in a later release
        return "trainables", name
    module = sys.modules.get(getattr(value, "__module__", None) or "")
    return (module.__name__, name) if module and getattr(module, name, None) is value and address_of(module) else None
