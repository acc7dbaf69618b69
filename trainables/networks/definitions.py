"""The text of a running function, and the names that it takes from outside."""

import ast
import dis
import linecache
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

_PLUMBING = ("NOP", "PUSH_NULL", "EXTENDED_ARG")
_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")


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
