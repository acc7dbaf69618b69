"""Replaces an output, of one file or several, whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.errors import NotSaved, SweepStopped
from orchestrator.store.files import LocalStore, Store, partial_name
from orchestrator.store.folder import TABLES
from trainables.errors import InputError

Change = tuple[str, bytes | None]
"""A file's name, and its new content or ``None`` to remove it."""
TABLE_LIST = f"{TABLES}/.written"
"""Lists the last report's tables, so that stale ones go and a user's own files stay."""


def check_writable(path: Path) -> None:
    """For a file or a folder that is yet to be written, so that no work is done in vain."""
    path = path.resolve()
    folder = next(place for place in (path, *path.parents) if place.is_dir())
    if blocking := next((place for place in path.parents if place.is_file()), None):
        raise InputError(f"Cannot write to {path}, because {blocking} is a file. Choose another place.")
    for place in (folder, path):
        if place.exists() and not os.access(place, os.W_OK):
            raise InputError(f"Cannot write to {path}, because {place} is read-only. Choose another place.")


def replace_file(path: Path, content: bytes) -> None:
    """A link is followed, and a file keeps its permissions."""
    target = path.resolve()
    store = LocalStore(target.parent)
    with _saving(path):
        if target.exists() and not target.is_file():  # a pipe or a device
            target.write_bytes(content)
        else:
            store.write(target.name, content)
    with suppress(OSError):
        store.tidy([target.name])


def replace_files(store: Store, changes: Iterable[Change]) -> None:
    """Every new file is written in full before an old one is touched, and any failure puts the old ones back.

    Files that would not change are left alone, since a server may be reading them. Otherwise the last one is the first
    to go and the last to come, so that it is there only while the set is whole, even if the process is killed.
    """
    staged: dict[str, str | None] = {}
    names = []
    try:
        for name, content in changes:
            names.append(name)
            with _saving(f"{store.url}/{name}"):
                if store.read(name) != content:
                    staged[name] = None if content is None else store.stage(name, content)
        with _saving(store.url):
            if staged and name not in staged and content is not None:
                staged[name] = store.stage(name, content)
            old = _swap(store, staged)
    except BaseException:
        with suppress(OSError):
            store.discard(filter(None, staged.values()))
        raise
    with suppress(OSError):  # the output is whole, and these are hidden
        store.discard(old)
        store.tidy(names)


def _swap(store: Store, staged: dict[str, str | None]) -> list[str]:
    """Returns where the old files now are."""
    old = {name: partial_name(name) for name in reversed(staged) if store.exists(name)}
    undo = []
    try:
        for source, target in [*old.items(), *((partial, name) for name, partial in staged.items() if partial)]:
            undo.append((target, source))
            store.move(source, target)
    except BaseException:
        try:
            for source, target in reversed(undo):
                if store.exists(source):
                    store.move(source, target)
        except OSError as error:
            raise SweepStopped(
                f"{store.url} failed while its files were changing places ({error}), so some are missing. The earlier "
                "ones are kept under hidden names. Once it works, run this again."
            ) from None
        raise
    return list(old.values())


@contextmanager
def _saving(place: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NotSaved(error.errno, error.strerror or str(error), str(place)) from None


def own_tables(store: Store) -> set[str]:
    """The files in ``tables/`` that the last report wrote."""
    present = {name.removeprefix(f"{TABLES}/") for name in store.sizes(TABLES)}
    return present & set((store.read(TABLE_LIST) or b"").decode().split())
