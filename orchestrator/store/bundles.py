"""Keeps a bundle's files in a store, whole or not at all. A user's own files beside them stay."""

from collections.abc import Mapping
from pathlib import Path

from orchestrator.store.files import Store, is_partial
from orchestrator.store.outputs import replace_files
from trainables.shipping.format import ENTRIES
from trainables.shipping.manifest import MANIFEST


def replace_bundle(store: Store, prefix: str, files: Mapping[str, bytes | None]) -> None:
    """With no files, it removes the bundle. The manifest goes first and comes last, so a mixture never loads."""
    changes = dict.fromkeys(stored_files(store, prefix))
    changes |= {prefix + name: content for name, content in files.items() if name != MANIFEST}
    replace_files(store, [*changes.items(), (prefix + MANIFEST, files.get(MANIFEST))])


def stored_files(store: Store, prefix: str) -> list[str]:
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
