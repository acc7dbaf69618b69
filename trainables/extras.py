"""Libraries that only some presets need."""

import os
import sys
from importlib import import_module
from types import ModuleType

from trainables.errors import InputError


def require(module: str, extra: str) -> ModuleType:
    """Import an optional library with its telemetry off, or say how to install it."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if module.startswith("wilds"):
        # Importing wilds starts a version check over the network, unless this module cannot be imported.
        sys.modules.setdefault("outdated", None)  # type: ignore[arg-type]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs the package {error.name}. In Peacock's checkout, run: pip install '.[{extra}]'"
        ) from None
