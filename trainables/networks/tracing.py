"""Lets ``torch.export`` through ordinary code, and names the user's line where it cannot."""

import builtins
import io
import linecache
import logging
import re
import sys
import sysconfig
import traceback
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from functools import cache
from inspect import isfunction, unwrap
from pathlib import Path
from types import FrameType
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

_FRAME = re.compile(r'File "(.+?)", line (\d+)')
_GENERATED = ("<frozen", "<eval_with_key", "<string>")
_LARGE_BATCH = 65_000
"""PyTorch's own kernels cap a batch only above this."""
_INSTALLED = {"site-packages", "dist-packages"}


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
    peacock = (Path(__file__).parents[2] / package for package in ("trainables", "orchestrator", "peacock"))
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
