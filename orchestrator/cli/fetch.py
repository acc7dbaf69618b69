"""``peacock fetch``: brings a sweep's folder home. It can be repeated while the sweep runs."""

import argparse
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from shlex import quote

from orchestrator.cli.finding import cluster_holding, folder_named
from orchestrator.errors import DONE
from orchestrator.export.bundles import bundle_files
from orchestrator.store.files import is_partial
from orchestrator.store.folder import BEST, IDENTITY, TABLES, SweepFolder
from orchestrator.store.lock import LOCK, exclusive
from orchestrator.store.outputs import Change, replace_files
from orchestrator.store.records import Identity
from orchestrator.store.transfer import TABLE_LIST, contents, own_tables
from trainables.errors import InputError
from trainables.shipping.manifest import MANIFEST
from trainables.upgrade import upgraded_identity


def run(args: argparse.Namespace) -> int:
    cluster = cluster_holding(args)
    files = cluster.download(args.folder) if cluster else contents(folder_named(args.folder))
    folder, count = _receive(files, args.out)
    print(f"Copied {count} files to {folder}. Next: peacock ui {quote(str(folder))}")
    return DONE


def _receive(files: Iterator[tuple[str, bytes]], out: Path | None) -> tuple[SweepFolder, int]:
    _, content = next(files)
    identity = Identity.parse(upgraded_identity({IDENTITY: content}.get, IDENTITY))
    folder = SweepFolder(str(out or Path("sweeps", Path(identity.name).name)))
    store = folder.store
    held = [name for name in store.sizes() if name != LOCK and not is_partial(name)]
    if held and (store.read(IDENTITY) is None or folder.identity().id != identity.id):
        raise InputError(f"{folder} already holds something else. Choose another folder with --out.")
    received: set[str] = set()

    def changes() -> Iterator[Change]:
        earlier = [f"{TABLES}/{name}" for name in own_tables(store)], bundle_files(store, f"{BEST}/")
        for name, new in chain([(IDENTITY, content)], files):
            received.add(name)
            yield name, new
        for index, names in zip((TABLE_LIST, f"{BEST}/{MANIFEST}"), earlier, strict=True):
            if index in received:  # parts of an earlier report or bundle must not pass for parts of this one
                yield from ((name, None) for name in names if name not in received)

    with exclusive(store):
        replace_files(store, changes())
    return folder, len(received)
