"""The user's own code, carried so that it runs on any node: plug-in files, and objects given to ``peacock.sweep``."""

import hashlib
import io
import linecache
import marshal
import pickle
import sys
import tokenize
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from trainables.errors import InputError
from trainables.parts.registry import Method, register
from trainables.support.cache import cache_home, digest

_DIGESTS: dict[str, str] = {}
_LOADED: dict[str, "Carried"] = {}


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
        checksum = hashlib.sha256(self.source.encode()).hexdigest()[:16]
        if _DIGESTS.get(name) == checksum:
            return
        sys.modules[name] = module = ModuleType(name)
        linecache.cache[self.filename] = (len(self.source), None, self.source.splitlines(True), self.filename)
        try:
            exec(compile(self.source, self.filename, "exec"), module.__dict__)
        except Exception as error:
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == self.filename]
            line = f", line {frames[-1].lineno}" if frames else ""
            raise InputError(f"The plug-in {self.filename}{line}: {type(error).__name__}: {error}") from None
        _DIGESTS[name] = checksum


def source_digest(method: type) -> str | None:
    """The hash of the user's code that defines ``method``; ``None`` for a built-in one."""
    return vars(method).get("code_digest") or _DIGESTS.get(method.__module__)


@dataclass(frozen=True)
class Carried:
    """One of the user's objects, packed for other processes. No sweep folder or bundle holds it."""

    role: str
    """The keyword of ``peacock.sweep`` that it was given as, or ``loss`` and a name."""
    pickled: bytes = field(repr=False)
    folder: str
    """Where its relative paths start."""

    @cached_property
    def value(self) -> Any:
        try:
            return pickle.loads(self.pickled)
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"Your {self.role} needs code that this node lacks ({error}). Install it on every node."
            ) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Carried, (self.role, self.pickled, self.folder)


@dataclass(frozen=True)
class OwnCode:
    """The user's network, optimiser, scheduler, losses and Dataset, and what they need to run elsewhere."""

    objects: tuple[Carried, ...]
    search_path: tuple[str, ...]
    """Where the program finds the modules that they import."""
    modules: tuple[tuple[str, bytes], ...] = field(repr=False)
    """The user's own among those, by their paths below it, for nodes that have no copy."""
    cells: tuple[tuple[str, str], ...] = field(repr=False)
    """The names and texts of a notebook's cells, which are in no file."""

    @classmethod
    def of(cls, objects: Mapping[str, Any], modules: Iterable[ModuleType] = ()) -> "OwnCode":
        carried = tuple(Carried(role, pickled(value, role), str(Path.cwd())) for role, value in objects.items())
        held = ((file, entry) for file, entry in list(linecache.cache.items()) if len(entry) == 4)
        cells = tuple((file, "".join(lines)) for file, (_, modified, lines, _) in held if modified is None)
        search_path = tuple(str(Path(entry).absolute()) for entry in sys.path)
        return cls(carried, search_path, tuple(map(_as_file, modules)), cells)

    def load(self) -> None:
        places = [*self.search_path]
        if not all(any(Path(place, name).exists() for place in places) for name, _ in self.modules):
            places.append(self._unpacked_modules())
        sys.path += [place for place in places if place not in sys.path]
        for file, text in self.cells:
            linecache.cache[file] = (len(text), None, text.splitlines(True), file)
        _LOADED.clear()
        for own in self.objects:
            _LOADED[own.role] = own
            if isinstance(own.value, type) and issubclass(own.value, Method):
                register(own.value)

    def _unpacked_modules(self) -> str:
        from filelock import FileLock

        folder = cache_home() / "code" / digest(repr(self.modules))
        with FileLock(folder.with_suffix(".lock")):
            for name, content in self.modules:
                if not (path := folder / name).exists() or path.read_bytes() != content:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content)
        return str(folder)


def carried(role: str) -> Carried:
    if role not in _LOADED:
        raise InputError(f"This sweep's {role} was given from Python. Run it with peacock.sweep(..., {role}=...).")
    return _LOADED[role]


def is_carried(method: type) -> bool:
    return "code_digest" in vars(method)


def _as_file(module: ModuleType) -> tuple[str, bytes]:
    name = module.__name__.replace(".", "/") + ("/__init__.py" if hasattr(module, "__path__") else ".py")
    return name, Path(str(module.__file__)).read_bytes()


def pickled(value: Any, role: str) -> bytes:
    import cloudpickle  # unlike pickle, it carries code that was typed into a script or a notebook

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            """cloudpickle drops the name of a code's file, without which no message could quote a line."""
            if isinstance(value, CodeType):
                return marshal.loads, (marshal.dumps(value),)
            return super().reducer_override(value)

    try:
        Pickler(content := io.BytesIO()).dump(value)
    except Exception as error:
        raise InputError(
            f"Your {role} cannot be sent to the workers ({error}). Let it make or open what it needs when it runs."
        ) from None
    return content.getvalue()
