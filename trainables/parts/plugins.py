"""The user's own code, carried so that it runs on any node: plug-in files, and functions that build a network."""

import hashlib
import io
import linecache
import marshal
import pickle
import sys
import tokenize
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from trainables.errors import InputError

_DIGESTS: dict[str, str] = {}
_LOADED: dict[str, Callable[..., Any]] = {}


@dataclass(frozen=True)
class Plugin:
    """A Python file from outside the package, carried as text."""

    filename: str
    source: str

    @classmethod
    def read(cls, path: Path) -> "Plugin":
        try:
            with tokenize.open(path) as file:
                return cls(path.name, file.read())
        except (OSError, SyntaxError, UnicodeError) as error:
            raise InputError(f"Cannot read the plug-in {path}: {error}. Check `plugins` in the config.") from None

    @property
    def module(self) -> str:
        return f"peacock_plugin_{Path(self.filename).stem}"

    def load(self) -> None:
        """Run the file, which registers its methods. Loading the same text again does nothing."""
        name = self.module
        digest = hashlib.sha256(self.source.encode()).hexdigest()[:16]
        if _DIGESTS.get(name) == digest:
            return
        sys.modules[name] = module = ModuleType(name)
        linecache.cache[self.filename] = (len(self.source), None, self.source.splitlines(True), self.filename)
        try:
            exec(compile(self.source, self.filename, "exec"), module.__dict__)
        except Exception as error:
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == self.filename]
            line = f", line {frames[-1].lineno}" if frames else ""
            raise InputError(f"The plug-in {self.filename}{line}: {type(error).__name__}: {error}") from None
        _DIGESTS[name] = digest


def source_digest(method: type) -> str | None:
    """The hash of the plug-in that defines ``method``; ``None`` for a built-in one."""
    return _DIGESTS.get(method.__module__)


@dataclass(frozen=True)
class Builder:
    """A function that builds a network, packed for other processes. No sweep folder or bundle holds it."""

    name: str
    pickled: bytes = field(repr=False)
    search_path: tuple[str, ...]
    """Where the program finds the modules that the function imports."""
    cells: tuple[tuple[str, str], ...] = field(repr=False)
    """The names and texts of a notebook's cells, which are in no file."""

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Builder":
        name = getattr(function, "__name__", type(function).__name__)
        try:
            pickled = _pickled(function)
        except Exception as error:
            raise InputError(
                f"The function {name} cannot be sent to the workers ({error}). Make what it needs inside it."
            ) from None
        held = ((file, entry) for file, entry in list(linecache.cache.items()) if len(entry) == 4)
        cells = tuple((file, "".join(lines)) for file, (_, modified, lines, _) in held if modified is None)
        return cls(name, pickled, tuple(str(Path(entry).absolute()) for entry in sys.path), cells)

    def load(self) -> None:
        sys.path += [entry for entry in self.search_path if entry not in sys.path]
        for file, text in self.cells:
            linecache.cache[file] = (len(text), None, text.splitlines(True), file)
        try:
            _LOADED[self.name] = pickle.loads(self.pickled)
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"The function {self.name} needs code that this node lacks ({error}). Install it on every node."
            ) from None


def _pickled(function: Callable[..., Any]) -> bytes:
    import cloudpickle  # unlike pickle, it carries code that was typed into a script or a notebook

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            """cloudpickle drops the name of a code's file, without which no message could quote a line."""
            if isinstance(value, CodeType):
                return marshal.loads, (marshal.dumps(value),)
            return super().reducer_override(value)

    Pickler(content := io.BytesIO()).dump(function)
    return content.getvalue()


def loaded_function(name: str) -> Callable[..., Any]:
    if name not in _LOADED:
        raise InputError(
            f"This network comes from the Python function {name}. Run the sweep with peacock.sweep(..., model={name})."
        )
    return _LOADED[name]
