"""A network as a list of PyTorch operators, so that it loads without the code that defined it.

``torch.export`` makes the list. Its own files can hold pickles and Python expressions, which would run on loading,
so the list is stored as JSON and may name only tensor operators and arithmetic. The second half of this module lets
``torch.export`` through ordinary code, and names the user's line where it cannot pass.
"""

import builtins
import io
import linecache
import logging
import operator
import re
import sys
import sysconfig
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr
from functools import cache
from inspect import isfunction, unwrap
from pathlib import Path
from types import FrameType
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, fx, nn

from trainables.errors import InputError
from trainables.networks.classifier import Classifier

_ARITHMETIC = ("getitem", "add", "sub", "mul", "floordiv", "truediv", "mod", "neg", "eq", "ne", "lt", "le", "gt", "ge")
_TOUCH_FILES = ("from_file", "save")
_FRAME = re.compile(r'File "(.+?)", line (\d+)')
_GENERATED = ("<frozen", "<eval_with_key", "<string>")
_LARGE_BATCH = 65_000
"""PyTorch's own kernels cap a batch only above this."""
_INSTALLED = {"site-packages", "dist-packages"}


def trace(
    network: nn.Module, head: str | None, inputs: Tensor, remembered: Iterable[str] = ()
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The network in its present mode, for any batch size, and the tensors that its ``state_dict`` lacks.

    ``remembered`` names entries of the ``state_dict`` that ``torch.export`` takes for constants.
    """
    program = exported(Classifier(nn.Identity(), network, head), (inputs,))
    state = network.state_dict()
    paths = {state[path].data_ptr(): path for path in remembered if path in state}
    stored = {}
    constants = {}
    for spec in program.graph_signature.input_specs:
        if spec.target in program.constants and (path := paths.get(program.constants[spec.target].data_ptr())):
            stored[spec.arg.name] = path
        elif spec.target in program.constants:
            constants[spec.arg.name] = program.constants[spec.target].detach()
        elif spec.target:
            stored[spec.arg.name] = spec.target.removeprefix("network.")
    steps = [node for node in program.graph.nodes if node.op == "call_function"]
    description = {
        "head": head,
        "state": {name: [list(value.shape), _encode(value.dtype)] for name, value in state.items()},
        "stored": stored,
        "input": program.graph_signature.user_inputs[0],
        "steps": [[node.name, _name(node), _encode(node.args), _encode(node.kwargs)] for node in steps],
        "outputs": _encode(program.graph.output_node().args[0]),
    }
    return description, constants


class Graph(nn.Module):
    """Runs what ``trace`` described. It has the original's ``state_dict``, and hooks on its head see the features."""

    def __init__(self, description: Mapping[str, Any], constants: Mapping[str, Tensor]) -> None:
        super().__init__()
        self._description = description
        self._steps = [(name, _operator(op), args, kwargs) for name, op, args, kwargs in description["steps"]]
        self._constants = list(constants)
        for name, value in constants.items():
            self.register_buffer(name, value, persistent=False)
        for name, (shape, dtype) in description["state"].items():
            *path, last = name.split(".")
            self._layer(path).register_buffer(last, torch.zeros(shape, dtype=_constant(dtype["constant"])))
        self._last_use: dict[str, int] = {}
        for position, step in enumerate([*description["steps"], description["outputs"]]):
            self._last_use |= dict.fromkeys(_nodes_in(step), position)

    def forward(self, inputs: Tensor) -> Tensor:
        """For two rows or more."""
        logits, features = self._run(inputs)
        if head := self._description["head"]:
            self.get_submodule(head)(features)
        assert logits is not None
        return logits

    def _run(self, inputs: Tensor) -> list[Tensor | None]:
        values: dict[str, Any] = {name: self.get_buffer(path) for name, path in self._description["stored"].items()}
        values |= {name: self.get_buffer(name) for name in self._constants}
        values[self._description["input"]] = inputs.clone(memory_format=torch.contiguous_format)
        for position, (name, function, args, kwargs) in enumerate(self._steps):
            values[name] = function(*_decode(args, values, inputs.device), **_decode(kwargs, values, inputs.device))
            for spent in _nodes_in([args, kwargs]):
                if self._last_use[spent] == position:
                    values.pop(spent, None)
        return _decode(self._description["outputs"], values, inputs.device)

    def _layer(self, path: list[str]) -> nn.Module:
        layer: nn.Module = self
        for name in path:
            if not hasattr(layer, name):
                layer.add_module(name, nn.Identity())
            layer = layer.get_submodule(name)
        return layer


def _name(node: fx.Node) -> str:
    name = next((name for name in _ARITHMETIC if getattr(operator, name) is node.target), str(node.target))
    try:
        _operator(name)
    except ValueError:
        operation = getattr(node.target, "__name__", name)
        raise NoGraph(f"{operation} is not one of PyTorch's own tensor operators", node.stack_trace or "") from None
    return name


def _operator(name: str) -> Callable[..., Any]:
    if name in _ARITHMETIC:
        return getattr(operator, name)
    library, packet, overload = [*name.split("."), "", ""][:3]
    function = getattr(getattr(torch.ops.aten, packet, None), overload, None)
    if library != "aten" or packet in _TOUCH_FILES or function is None or str(function) != name:
        raise ValueError(f"{name} is not one of PyTorch's own tensor operators")
    return function


def _constant(name: str) -> Any:
    value = vars(torch).get(name)
    if not isinstance(value, torch.dtype | torch.layout | torch.memory_format):
        raise ValueError(f"torch.{name} is not a type, a layout or a memory format")
    return value


def _encode(value: Any) -> Any:
    if isinstance(value, fx.Node):
        return {"node": value.name}
    if isinstance(value, torch.device):
        return {"device": "of the inputs"}
    if isinstance(value, torch.dtype | torch.layout | torch.memory_format):
        return {"constant": str(value).removeprefix("torch.")}
    if isinstance(value, Mapping):
        return {"named": {name: _encode(item) for name, item in value.items()}}
    return [_encode(item) for item in value] if isinstance(value, list | tuple) else value


def _decode(value: Any, nodes: Mapping[str, Any], device: torch.device) -> Any:
    match value:
        case {"node": name}:
            return nodes[name]
        case {"device": _}:
            return device
        case {"constant": name}:
            return _constant(name)
        case {"named": items}:
            return {name: _decode(item, nodes, device) for name, item in items.items()}
        case list():
            return [_decode(item, nodes, device) for item in value]
    return value


def _nodes_in(value: Any) -> list[str]:
    match value:
        case {"node": name}:
            return [name]
        case {"named": items}:
            return _nodes_in(list(items.values()))
        case list():
            return [name for item in value for name in _nodes_in(item)]
    return []


class NoGraph(Exception):
    """Its message says why, as a clause. ``stack`` is a printed one that leads to the cause."""

    def __init__(self, reason: str, stack: str = "") -> None:
        super().__init__(reason)
        self.stack = stack


class _LikeInt(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, int)

    def __call__(cls, *arguments: Any) -> Any:
        return arguments[0] if arguments and isinstance(arguments[0], torch.SymInt) else int(*arguments)


class _Int(int, metaclass=_LikeInt):
    """``int``, except that a symbolic size stays one."""


@contextmanager
def any_batch_size(network: nn.Module, inputs: Tensor) -> Iterator[None]:
    """For tracing. ``len(x)`` and ``int(x.shape[0])`` stay symbolic, and whatever else limits the size is named.

    Python makes both return a plain number, so they are replaced: ``int`` only in the network's own modules.
    """
    length = len
    methods = [unwrap(m) for layer in network.modules() for m in vars(type(layer)).values() if isfunction(m)]
    homes = [method.__globals__ for method in methods if isfunction(method)]
    with ExitStack() as patches:
        patches.enter_context(
            patch.object(builtins, "len", lambda x: x.shape[0] if isinstance(x, Tensor) and x.ndim else length(x))
        )
        for home in homes:
            if "int" not in home and is_own(home.get("__file__") or ""):
                home["int"] = _Int
                patches.callback(home.pop, "int")
        patches.enter_context(_watching(inputs.shape[0]))
        yield


@contextmanager
def _watching(size: int) -> Iterator[None]:
    """Follows the user's lines, since ``torch.export`` names none that fixes a size, and lets one cap it in silence."""
    stack = ""

    def is_capped() -> bool:
        node = size.node if isinstance(size, torch.SymInt) else None
        return node is not None and node.shape_env.bound_sympy(node.expr).upper < _LARGE_BATCH

    def note_line(frame: FrameType, *_: Any) -> Any:
        nonlocal stack
        if not is_own(frame.f_code.co_filename) or is_capped():
            return None
        stack = f'File "{frame.f_code.co_filename}", line {frame.f_lineno}'
        return note_line

    earlier = sys.gettrace()
    sys.settrace(note_line)
    try:
        yield
    finally:
        sys.settrace(earlier)
    if is_capped():
        raise NoGraph("what it does depends on the size of the batch", stack)


def exported(module: nn.Module, inputs: tuple[Tensor, ...]) -> torch.export.ExportedProgram:
    """For any batch size. When it fails PyTorch prints and logs pages, which are not shown."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            return torch.export.export(module, inputs, dynamic_shapes=[{0: torch.export.Dim.DYNAMIC} for _ in inputs])
    finally:
        logging.disable(level)


@cache
def is_own(filename: str) -> bool:
    """Whether code in that file is the user's: not Peacock's, Python's or an installed library's."""
    path = Path(filename)
    peacock = (Path(__file__).parents[3] / package for package in ("trainables", "orchestrator", "peacock"))
    others = (*peacock, Path(sysconfig.get_path("stdlib")))
    return not (
        _INSTALLED & set(path.parts) or any(map(path.is_relative_to, others)) or filename.startswith(_GENERATED)
    )


def line_of(error: BaseException) -> str:
    """`` at net.py, line 7 (the code)``, or nothing if no code of the user's is involved."""
    frames = [(frame.filename, frame.lineno or 0) for frame in traceback.extract_tb(error.__traceback__)]
    frames += [(name, int(line)) for name, line in _FRAME.findall(getattr(error, "stack", ""))]
    own = [frame for frame in frames if is_own(frame[0])]
    if not own:
        return ""
    filename, number = own[-1]
    code = linecache.getline(filename, number).strip()
    return f" at {Path(filename).name}, line {number}{f' (`{code}`)' if code else ''}"


def obstacle(error: Exception) -> str:
    """Why tracing failed, as a sentence. It holds no path, so a bundle can keep it."""
    from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

    if isinstance(error, NoGraph):
        reason = str(error)
    elif isinstance(error, GuardOnDataDependentSymNode):
        reason = "what it does next depends on a tensor's values"
    else:
        reason = f"torch.export cannot follow it ({type(error).__name__})"
    return f"Its forward has no graph{line_of(error)}: {reason}."


@contextmanager
def blaming(what: str, use: str) -> Iterator[None]:
    """An error in the user's code becomes one that names its line, and says how the code is used."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Your {what} raised {type(error).__name__}{line_of(error)}: {error}. {use}") from error
