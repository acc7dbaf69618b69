"""What the user asked for, gathered from flags or keywords and their files so that it can travel to a cluster."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from search_spaces.documents import assignments, merged, nested, overlay, read_document
from search_spaces.presets import DEFAULT_PRESET, read_preset
from search_spaces.schema import FLAGS
from search_spaces.studies import all_studies, study_named
from trainables.errors import InputError
from trainables.parts.options import Strict
from trainables.parts.plugins import OwnCode, Plugin
from trainables.upgrade import upgraded_config


class Request(Strict):
    study: str
    out: str | None = None
    dry_run: bool = False
    overrides: dict[str, Any]
    plugins: tuple[Plugin, ...] = ()
    own_code: OwnCode | None = None
    is_temporary: bool = False
    """Whether the folder is deleted once the winner has been read, so that nobody will see its report or MLflow."""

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

    @classmethod
    def of_flags(cls, study: str, values: Mapping[str, Any], under: Sequence[Mapping[str, Any]] = ()) -> "Request":
        """From the flags of ``peacock sweep``, by their keywords. They override the settings ``under`` them."""
        layers = [*under, *assignments(values["set"]), *_flag_settings(study, values)]
        config = Path(values["config"]) if values["config"] else None
        out = os.fspath(values["out"]) if values["out"] else None
        return cls.gather(study, config, layers, out, values["dry_run"])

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


def _flag_settings(name: str, values: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """A layer of settings for each flag that has a value. One that belongs to another study is refused."""
    study = study_named(name)
    for keyword, flag in FLAGS.items():
        if (value := values.get(keyword)) is None:
            continue
        owner = next((other.name for other in all_studies().values() if flag.name in other.own_flags), None)
        if owner and flag.name not in study.own_flags and value is not False:
            raise InputError(f"{flag.name} belongs to the {owner} study. Drop it, or run `peacock sweep {owner}`.")
        yield nested("search.minutes" if keyword == "minutes" and study.samples else flag.setting, value)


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
