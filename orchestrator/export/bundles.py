"""The files of a bundle."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import torch

from orchestrator.store.files import Store, is_partial
from orchestrator.store.outputs import replace_files
from trainables.networks.base import Network
from trainables.parts.part import Part
from trainables.parts.plugins import Plugin
from trainables.parts.registry import Method, is_built_in
from trainables.shipping.card import model_card
from trainables.shipping.decisions.guarantees import Guarantees
from trainables.shipping.files import MANIFEST
from trainables.shipping.manifest import CARD, ENTRIES, GUARANTEES, PLUGINS, Manifest
from trainables.support.tensor_files import to_bytes


def write_bundle(
    store: Store, prefix: str, manifest: Manifest, files: Mapping[str, bytes | None], guarantees: Guarantees | None
) -> None:
    """It replaces any bundle there, whole or not at all. A file given as ``None`` is removed; a user's own stay."""
    manifest = _without_paths(manifest)
    files = {**files, CARD: model_card(manifest, guarantees).encode(errors="replace")}
    if guarantees:
        files[GUARANTEES] = to_bytes({name: torch.from_numpy(rows) for name, rows in vars(guarantees).items()})
    changes = dict.fromkeys(bundle_files(store, prefix)) | {prefix + name: content for name, content in files.items()}
    replace_files(store, [*changes.items(), (prefix + MANIFEST, manifest.model_dump_json(indent=1).encode())])


def _without_paths(manifest: Manifest) -> Manifest:
    """A bundle holds its weights, so the last part of a path is enough to say where they came from."""
    model, stage = manifest.model, manifest.stage
    if model and is_built_in(family := Network.named(model.name)):
        weights = family(**model.options).local_weights()
        paths = {name: Path(value) for name, value in model.options.items() if isinstance(value, str)}
        short = {name: path.name for name, path in paths.items() if path == weights or path.is_absolute()}
        model = model.model_copy(update={"options": model.options | short})
    if stage and stage.backbone.is_local:
        path = stage.backbone.name
        backbone = stage.backbone.model_copy(update={"name": Path(path).name})
        features = stage.features.model_copy(update={"encoded": stage.features.encoded.replace(path, backbone.name)})
        stage = stage.model_copy(update={"backbone": backbone, "features": features})
    return manifest.model_copy(update={"model": model, "stage": stage})


def remove_bundle(store: Store, prefix: str) -> None:
    replace_files(store, [(name, None) for name in (*bundle_files(store, prefix), prefix + MANIFEST)])


def bundle_files(store: Store, prefix: str) -> list[str]:
    """The names of those that a bundle there has beside its manifest."""
    entries = {name: name.removeprefix(prefix).partition("/")[0] for name in store.sizes(prefix.rstrip("/"))}
    return [name for name, entry in entries.items() if entry in ENTRIES and entry != MANIFEST]


def is_vacant(folder: Path) -> bool:
    """Whether it holds nothing, or only what was left when the writing of a bundle was killed."""
    if not folder.is_dir():
        return not folder.exists()
    was_swapping = any(is_partial(path.name, MANIFEST) for path in folder.iterdir())
    is_empty = all(is_partial(path.name) for path in folder.rglob("*") if not path.is_dir())
    return is_empty or (was_swapping and not (folder / MANIFEST).exists())


def plugins_behind(parts: Iterable[Part], plugins: Iterable[Plugin]) -> list[Plugin]:
    """A bundle holds no more code than it needs, since loading any takes the user's trust."""
    homes = {Method.named(part.name).__module__ for part in parts}
    return [plugin for plugin in plugins if plugin.module in homes]


def plugin_files(plugins: Iterable[Plugin]) -> dict[str, bytes]:
    return {f"{PLUGINS}/{plugin.filename}": plugin.source.encode() for plugin in plugins}


def files_in(folder: Path, under: str) -> dict[str, bytes]:
    paths = (path for path in folder.rglob("*") if path.is_file() and not is_partial(path.name))
    return {Path(under, path.relative_to(folder)).as_posix(): path.read_bytes() for path in paths}
