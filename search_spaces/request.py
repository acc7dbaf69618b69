"""What the user asked for, gathered from flags or keywords and their files so that it can travel to a cluster."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from search_spaces.documents import merged, overlay, read_document
from search_spaces.presets import DEFAULT_PRESET, read_preset
from trainables.errors import InputError
from trainables.parts.builder import Builder
from trainables.parts.options import Strict
from trainables.parts.plugins import Plugin
from trainables.upgrade import upgraded_config


class Request(Strict):
    study: str
    out: str | None = None
    dry_run: bool = False
    overrides: dict[str, Any]
    plugins: tuple[Plugin, ...] = ()
    builder: Builder | None = None

    @classmethod
    def gather(
        cls,
        study: str,
        config: Path | None,
        flags: Sequence[Mapping[str, Any]],
        out: str | None,
        dry_run: bool,
    ) -> "Request":
        overrides = merged([_read_config(config) if config else {}, *flags])
        if preset := overrides.pop("preset", None):
            overrides["preset"] = str(preset).lower()
            read_preset(overrides["preset"])
        paths = [Path(path).expanduser() for path in _listed(overrides.pop("plugins", None))]
        if len({path.name for path in paths}) < len(paths):
            raise InputError("Two plug-ins have the same file name. Rename one of them.")
        plugins = [Plugin.read(path) for path in paths]
        return cls.parse({"study": study, "out": out, "dry_run": dry_run, "overrides": overrides, "plugins": plugins})

    @property
    def leaves_preset_to_data(self) -> bool:
        data = self.overrides.get("data")
        is_named = self.overrides.get("preset") or os.environ.get("PEACOCK_PRESET")
        has_files = isinstance(data, dict) and data.get("path") and data.get("name", "files") in ("files", "masks")
        return bool(has_files and not is_named)

    def values(self, preset: str, settled: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The preset, with what an earlier launch ``settled``, the config file and then the flags laid over it."""
        values = overlay(overlay(read_preset(preset), settled or {}), {**self.overrides, "preset": preset})
        training = self.overrides.get("training")
        if "tune" in values and "tune" not in self.overrides and isinstance(training, dict):
            tuned_by = {"weight_decays": "weight_decay", "batches": "batch_size"}
            values["tune"] = {key: value for key, value in values["tune"].items() if tuned_by[key] not in training}
        return values


def default_preset() -> str:
    return os.environ.get("PEACOCK_PRESET") or DEFAULT_PRESET


def _read_config(path: Path) -> dict[str, Any]:
    """Relative paths in a config file start at that file's folder."""
    document = upgraded_config(read_document(path), str(path))

    def anchored(name: str) -> str:
        return name if name.startswith("~") else str(path.absolute().parent / name)

    document["plugins"] = [anchored(name) for name in _listed(document.get("plugins"))]
    if isinstance(data := document.get("data"), dict):
        for key in ("path", "val_shift"):
            if data.get(key):
                data[key] = anchored(str(data[key]))
        if data.get("shift"):
            data["shift"] = [anchored(name) for name in _listed(data["shift"])]
    return document


def _listed(value: Any) -> list[str]:
    return [str(item) for item in (value if isinstance(value, list) else [value] if value else [])]
