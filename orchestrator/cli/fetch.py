"""``peacock fetch``: brings a sweep's folder home. It can be repeated while the sweep runs."""

import argparse
import io
import tarfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path, PurePosixPath
from shlex import quote
from typing import IO

from orchestrator.cli.reading import cluster_holding, folder_named
from orchestrator.errors import DONE, SweepStopped
from orchestrator.executors.cluster import Cluster
from orchestrator.store.bundles import stored_files
from orchestrator.store.files import is_partial
from orchestrator.store.folder import BEST, IDENTITY, RECORD, TABLES, SweepFolder
from orchestrator.store.lock import LOCK, exclusive
from orchestrator.store.outputs import TABLE_LIST, Change, own_tables, replace_files
from orchestrator.store.records import Identity
from trainables.errors import InputError
from trainables.shipping.manifest import MANIFEST
from trainables.upgrade import upgraded_identity

Files = Iterator[tuple[str, bytes]]


def fetch(args: argparse.Namespace) -> int:
    cluster = cluster_holding(args)
    files = _download(cluster, args.folder) if cluster else _contents(folder_named(args.folder))
    folder, count = _receive(files, args.out)
    print(f"Copied {count} files to {folder}. Next: peacock ui {quote(str(folder))}")
    return DONE


def _receive(files: Files, out: Path | None) -> tuple[SweepFolder, int]:
    _, content = next(files)
    identity = Identity.parse(upgraded_identity({IDENTITY: content}.get, IDENTITY))
    folder = SweepFolder(str(out or Path("sweeps", Path(identity.name).name)))
    store = folder.store
    held = [name for name in store.sizes() if name != LOCK and not is_partial(name)]
    if held and (store.read(IDENTITY) is None or folder.identity().id != identity.id):
        raise InputError(f"{folder} already holds something else. Choose another folder with --out.")
    received: set[str] = set()

    def changes() -> Iterator[Change]:
        earlier = [f"{TABLES}/{name}" for name in own_tables(store)], stored_files(store, f"{BEST}/")
        for name, new in chain([(IDENTITY, content)], files):
            received.add(name)
            yield name, new
        for index, names in zip((TABLE_LIST, f"{BEST}/{MANIFEST}"), earlier, strict=True):
            if index in received:  # parts of an earlier report or bundle must not pass for parts of this one
                yield from ((name, None) for name in names if name not in received)

    with exclusive(store):
        replace_files(store, changes())
    return folder, len(received)


def _contents(folder: SweepFolder) -> Files:
    """``sweep.json`` first and records last, so that a copy that is killed claims nothing that it lacks.

    Locks, half-written files and the databases, which the records rebuild, stay behind.
    """
    names = (name for name in folder.store.sizes() if _travels(name))
    for name in sorted(names, key=lambda name: (name != IDENTITY, name.endswith(RECORD), name)):
        if (content := folder.store.read(name)) is not None:
            yield name, content


def pack(folder: SweepFolder, stream: IO[bytes]) -> None:
    """What a cluster's head sends."""
    with tarfile.open(fileobj=stream, mode="w|") as archive:
        for name, content in _contents(folder):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def _download(cluster: Cluster, folder: str | None) -> Files:
    cut_short = SweepStopped("The cluster did not send the whole sweep. Run the command again.")
    with cluster.packing(folder) as head:
        try:
            with tarfile.open(fileobj=head.stdout, mode="r|") as archive:
                for member in archive:
                    if member.isfile() and _travels(member.name) and (file := archive.extractfile(member)):
                        yield member.name, file.read()
        except tarfile.ReadError:
            raise cut_short from None
        head.communicate()
    if head.returncode:
        raise cut_short


def _travels(name: str) -> bool:
    """Also refuses absolute names and ``..``, which would leave the folder."""
    is_hidden = name != TABLE_LIST and any(part[0] in "./" for part in PurePosixPath(name).parts)
    return not is_hidden and not name.startswith(("mlflow", "optuna.db"))
