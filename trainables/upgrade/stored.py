"""What the steps of an upgrade are handed."""

from collections.abc import Callable
from typing import Any

Read = Callable[[str], bytes | None]
"""A stored file's content, by its name in the bundle or folder. ``None`` if there is no such file."""
Document = dict[str, Any]
"""Parsed JSON or YAML, which a step changes in place."""
