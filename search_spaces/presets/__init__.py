"""Presets are config files that ship with the package. One can start from another with ``extends``."""

from pathlib import Path
from typing import Any

from search_spaces.documents import overlay, read_document
from trainables.errors import unknown

DEFAULT_PRESET = "digits"
_FOLDER = Path(__file__).parent


def preset_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.yaml"))


def read_preset(name: str) -> dict[str, Any]:
    if name not in preset_names():
        raise unknown("preset", name, preset_names())
    preset = read_document(_FOLDER / f"{name}.yaml")
    return overlay(read_preset(preset.pop("extends")), preset) if "extends" in preset else preset
