"""A built network as a Python file that makes it again, for a network that no graph can stand for.

The file holds the user's own functions, from whichever script, notebook or module, and imports only installed
libraries. It sets each layer's attributes and calls no constructor, so it needs nothing that building needed.
The user's calibrator is written out likewise, and the hash of such a text names any other code of theirs.
"""

import hashlib
import marshal
import math
import re
import sys
from collections.abc import Iterable
from enum import EnumMeta
from functools import cached_property, partial
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from trainables.errors import InputError
from trainables.networks.custom.definitions import (
    address_of,
    imports_of,
    is_reached,
    is_read_by_libraries,
    outside_names,
    recipe_of,
    source_of,
    steps_of,
    without_places,
)
from trainables.networks.custom.habits import EMPTY_LAYER
from trainables.parts.plugins import pickled
from trainables.parts.registry import Method
from trainables.support.seeding import GENERATORS

CODE = "network.py"
_CALLED = ("__init__", "fit", "step")
"""What Peacock calls, of a class that it is given."""

_HELPERS = '''
def function(code, imports=None):
    """One with variables of its own, which `bind` sets. `imports` stand for modules of the author's."""
    if isinstance(code, tuple):  # its text could not be found
        if code[0] != sys.implementation.cache_tag:
            raise ImportError(f"it holds code that was compiled for {code[0]}")
        code = marshal.loads(code[1])
    scope = {"__name__": __name__, "__builtins__": vars(builtins)}
    if imports is not None:
        scope["__builtins__"] = vars(builtins) | {"__import__": lambda *a: imports.get(a[0]) or __import__(*a)}
    return types.FunctionType(code, scope, closure=tuple(types.CellType() for _ in code.co_freevars))


def bind(function, values):
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    for name, value in values.items():
        if name in cells:
            cells[name].cell_contents = value
        else:
            function.__globals__[name] = value


def layer(kind):
    made = object.__new__(kind)
    torch.nn.Module.__init__(made)
    return made

'''

_PLUGIN = """from math import inf, nan
import torch
from trainables import register

constants = {{{constants}}}
{text}

@register
class Registered(Written):
    name = {name!r}
    packs = False

    class Options(Written.Options):
        {options}
"""


def write(network: nn.Module) -> tuple[str, dict[str, Tensor]]:
    """The file's text, and the tensors that it needs besides the ``state_dict``."""
    layer_kinds = {kind for layer in network.modules() for kind in type(layer).__mro__}
    writer = _Writer(network.state_dict(keep_vars=True).values(), layer_kinds)
    return writer.text("network", network), writer.constants


def as_plugin(method: type[Method], name: str) -> str:
    """The text of a plug-in that registers the class under that name. Its options keep their defaults."""
    writer = _Writer(mentioned=_CALLED)
    try:
        text = writer.text("Written", method)
    except Exception as error:
        raise InputError(f"The code of {name} cannot be written out ({error}). Put it in a plug-in file.") from None
    constants = (
        f"{key!r}: torch.tensor({own.tolist()}, dtype={own.dtype}).reshape({list(own.shape)})"
        for key, own in writer.constants.items()
    )
    defaults = method.Options.model_construct().model_dump(mode="json")
    options = (f"{key}: object = {defaults.get(key, ...)!r}" for key in method.Options.model_fields)
    return _PLUGIN.format(
        constants=", ".join(constants), text=text, name=name, options="\n        ".join(options) or "pass"
    )


def fingerprint(value: Any) -> str:
    """A hash of its code and of the values that this reads. Comments and the state of a generator are no part of it."""
    writer = _Hasher(mentioned=_CALLED)
    try:
        content = hashlib.sha256(writer.text("value", value).encode())
    except Exception:  # a pickle can differ between launches, which only trains the trials again
        return hashlib.sha256(pickled(value, "code")).hexdigest()[:16]
    for tensor in writer.constants.values():
        content.update(tensor.cpu().flatten().view(torch.uint8).numpy().data)
    return content.hexdigest()[:16]


def run(text: str, constants: dict[str, Tensor]) -> nn.Module:
    scope: dict[str, Any] = {"__name__": "peacock_network", "constants": constants}
    exec(compile(text, CODE, "exec"), scope)
    return scope["network"]


def holds_code(architecture: Path) -> bool:
    return (architecture / CODE).exists()


class _Writer:
    def __init__(
        self, stored: Iterable[Tensor] = (), layer_kinds: Iterable[type] = (), mentioned: Iterable[str] = ()
    ) -> None:
        """The ``stored`` tensors are written as zeros, and the constructors of the ``layer_kinds`` are left out."""
        self.lines: list[str] = []
        self.imports: set[str] = set()
        self.constants: dict[str, Tensor] = {}
        self._stored = set(map(id, stored))
        self._layer_kinds = set(layer_kinds)
        self._named: dict[int, tuple[str, Any]] = {}
        self._mentioned = set(mentioned)
        self._members: list[tuple[Any, str]] = []

    def text(self, name: str, value: Any) -> str:
        """Of a file that gives ``value`` that name."""
        expression = self.expression(value)
        self._add_members()
        imports = ["import builtins, marshal, sys, types", "import torch", *sorted(self.imports)]
        return "\n".join([*imports, "", _HELPERS, *self.lines, f"{name} = {expression}", ""])

    def expression(self, value: Any) -> str:
        """Adds the statements that it needs."""
        kind = type(value)
        if value is None or value is ... or kind in (bool, int, str, bytes):
            return repr(value)
        if kind is float:
            return repr(value) if math.isfinite(value) else f"float('{value}')"
        if kind in (torch.dtype, torch.layout, torch.memory_format):
            return str(value)
        if kind is tuple:
            return f"({''.join(f'{self.expression(item)}, ' for item in value).rstrip()})"
        if kind in (set, frozenset):
            return f"{kind.__name__}([{', '.join(self.expression(item) for item in sorted(value, key=str))}])"
        if id(value) not in self._named:
            self._define(value)
        return self._named[id(value)][0]

    def _add_members(self) -> None:
        """Of the user's classes, modules and objects, only what the network reaches. The rest may be their data."""
        is_needed = partial(is_reached, mentioned=self._mentioned, layer_kinds=self._layer_kinds)
        while reached := [member for member in self._members if is_needed(*member)]:
            self._members = [member for member in self._members if not is_needed(*member)]
            for owner, name in reached:
                member = self.expression(vars(owner)[name])
                template = "setattr({}, {!r}, {})" if isinstance(owner, type) else "vars({})[{!r}] = {}"
                self.lines.append(template.format(self.expression(owner), name, member))
                if isinstance(vars(owner)[name], cached_property):
                    self.lines.append(f"{member}.attrname = {name!r}")

    def _define(self, value: Any) -> None:
        if address := address_of(value):
            self._import(value, *address)
        elif isinstance(value, ModuleType):
            self._assign(value, value.__name__, self._call(SimpleNamespace))
            self._members += [(value, name) for name in vars(value)]
        elif isinstance(value, type):
            self._class(value)
        elif isinstance(value, FunctionType):
            self._function(value)
        elif isinstance(value, nn.Module):
            self._layer(value)
        elif isinstance(value, Tensor):
            self._tensor(value)
        elif type(value) is np.ndarray and value.dtype.kind in "biuf":
            self._assign(value, "array", f"{self.expression(torch.from_numpy(value.copy()))}.numpy()")
        elif type(value) in (list, dict):
            self._fill(self._assign(value, type(value).__name__, "[]" if type(value) is list else "{}"), value)
        else:
            self._object(value)

    def _name(self, value: Any, hint: str) -> str:
        name = f"{re.sub(r'[^A-Za-z]+', '_', hint).strip('_')}_{len(self._named)}"
        self._named[id(value)] = name, value  # held, so that no other object gets its id
        return name

    def _assign(self, value: Any, hint: str, expression: str) -> str:
        if id(value) not in self._named:  # its own parts may have led to it
            self.lines.append(f"{self._name(value, hint)} = {expression}")
        return self._named[id(value)][0]

    def _call(self, function: Any, *arguments: Any) -> str:
        return f"{self.expression(function)}({', '.join(map(self.expression, arguments))})"

    def _literal(self, items: Any) -> str:
        if isinstance(items, list):
            return f"[{', '.join(map(self.expression, items))}]"
        return "{" + ", ".join(f"{self.expression(key)}: {self.expression(item)}" for key, item in items.items()) + "}"

    def _fill(self, name: str, items: Any) -> None:
        if items:
            self.lines.append(f"{name}.{'extend' if isinstance(items, list) else 'update'}({self._literal(items)})")

    def _import(self, value: Any, module: str, member: str) -> None:
        name = self._name(value, member or module)
        self.imports.add(f"from {module} import {member} as {name}" if member else f"import {module} as {name}")

    def _class(self, kind: Any) -> None:
        if isinstance(kind, EnumMeta):
            members = self._literal({member.name: member.value for member in kind})  # type: ignore[var-annotated]
            mixed_in = "".join(f", type={base.__name__}" for base in kind.__bases__ if base in (str, int))
            self._assign(kind, kind.__name__, f"{self.expression(kind.__bases__[-1])}('Enum', {members}{mixed_in})")
        elif "_fields" in vars(kind):
            self.imports.add("from collections import namedtuple")
            self._assign(kind, kind.__name__, f"namedtuple({kind.__name__!r}, {kind._fields!r})")
        else:
            self._assign(kind, kind.__name__, self._call(type(kind), kind.__name__, kind.__bases__, {}))
            is_method = issubclass(kind, Method)  # its options are written apart
            self._members += [(kind, name) for name in vars(kind) if not (is_method and name == "Options")]

    def _function(self, function: FunctionType) -> None:
        code = function.__code__
        self._mentioned |= {step.argval for step in steps_of(code) if isinstance(step.argval, str)}
        name = self._name(function, code.co_qualname.rpartition("<locals>.")[2])
        own = {asked: module for asked, module in imports_of(function) if not address_of(module)}
        imports = f", {self._literal(own)}" if own else ""
        if text := source_of(code, name):
            self.lines += ["", "", text, "", "", f"{name} = function({name}.__code__{imports})"]
        else:
            compiled = sys.implementation.cache_tag, marshal.dumps(without_places(code), 2)  # later ones vary
            self.lines.append(f"{name} = function({compiled!r}{imports})")
        for attribute in ("__defaults__", "__kwdefaults__"):
            if defaults := getattr(function, attribute):
                self.lines.append(f"{name}.{attribute} = {self.expression(defaults)}")
        if outside := outside_names(function):
            self.lines.append(f"bind({name}, {self._literal(outside)})")

    def _layer(self, layer: nn.Module) -> None:
        name = self._assign(layer, type(layer).__name__.lower(), f"layer({self.expression(type(layer))})")
        attributes: dict[str, Any] = {}
        for key, value in vars(layer).items():
            if key not in EMPTY_LAYER or not isinstance(value, dict):
                attributes |= {} if key in EMPTY_LAYER and value == EMPTY_LAYER[key] else {key: value}
            elif "hooks" in key:  # their numbers count the process's hooks, and must not meet those of another
                hooks = list(vars(layer)[key.removesuffix("_with_kwargs").removesuffix("_always_called")])
                self._fill(f"{name}.{key}", {-1 - hooks.index(number): hook for number, hook in value.items()})
            else:
                self._fill(f"{name}.{key}", value)
        self._attributes(layer, attributes)

    def _attributes(self, owner: Any, attributes: dict[str, Any]) -> None:
        if is_read_by_libraries(owner):
            self._fill(f"vars({self.expression(owner)})", attributes)
        else:
            self._members += [(owner, name) for name in attributes]

    def _tensor(self, tensor: Tensor) -> None:
        if id(tensor) in self._stored:
            values = f"torch.zeros({list(tensor.shape)}, dtype={tensor.dtype})"
        else:
            values = f"constants['{len(self.constants)}']{'.to_sparse()' * tensor.is_sparse}"
            self.constants[str(len(self.constants))] = tensor.detach().to_dense().clone()
        is_parameter = isinstance(tensor, nn.Parameter)
        self._assign(
            tensor, "tensor", f"torch.nn.Parameter({values}, {tensor.requires_grad})" if is_parameter else values
        )

    def _object(self, value: Any) -> None:
        name = type(value).__name__.lower()
        recipe: list[Any] = [*recipe_of(value), None, None, None]
        maker, arguments, state, items, pairs = recipe[:5]
        name = self._assign(value, name, self._call(maker, *arguments))
        self._fill(name, list(items or ()))
        self._fill(name, dict(pairs or ()))
        if state is not None and hasattr(value, "__setstate__"):
            self.lines.append(f"{name}.__setstate__({self.expression(state)})")
        elif isinstance(state, tuple):  # it has slots
            self._fill(f"vars({name})", (state[0] or {}) | state[1])
        elif state:
            self._attributes(value, state)


class _Hasher(_Writer):
    def _define(self, value: Any) -> None:
        if isinstance(value, GENERATORS):
            self._assign(value, "generator", "None")
        elif isinstance(value, DataLoader):  # a schedule asks it for its length, and its data has a hash of its own
            self._assign(value, "loader", f"range({len(value)})")
        else:
            super()._define(value)
