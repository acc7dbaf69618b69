"""What is imported on first use: a package's exports, and the libraries that only some presets need."""

import ast
import os
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from trainables.errors import InputError

_NO_TELEMETRY = "HF_HUB_DISABLE_TELEMETRY"
"""Read once, when the Hugging Face hub's client is imported."""


def lazy_exports(package: str, file: str) -> tuple[list[str], Callable[[str], Any], Callable[[], list[str]]]:
    """A package's ``__all__``, ``__getattr__`` and ``__dir__``, from its imports under ``if TYPE_CHECKING``."""
    (block,) = (node for node in ast.parse(Path(file).read_bytes()).body if isinstance(node, ast.If))
    imports = (node for node in block.body if isinstance(node, ast.ImportFrom))
    homes = {alias.name: str(node.module) for node in imports for alias in node.names}
    names = sorted([*homes, "__version__"])

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(homes[name]), name)

    return names, find, names.copy


def require(module: str, extra: str | None = None) -> ModuleType:
    """Import a library with its telemetry off, or say how to install it."""
    is_unset = _NO_TELEMETRY not in os.environ
    os.environ.setdefault(_NO_TELEMETRY, "1")
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        target = f"'.[{extra}]'" if extra else "."
        raise InputError(
            f"This needs the package {error.name}. In Peacock's checkout, run: pip install {target}"
        ) from None
    finally:
        if is_unset:
            del os.environ[_NO_TELEMETRY]
