"""A sweep's files as a stream, for copying between stores and machines."""

import io
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import IO

from orchestrator.store.files import Store
from orchestrator.store.folder import IDENTITY, RECORD, TABLES, SweepFolder

Files = Iterator[tuple[str, bytes]]

TABLE_LIST = f"{TABLES}/.written"
"""Lists the last report's tables, so that stale ones go and a user's own files stay."""


def own_tables(store: Store) -> set[str]:
    """The files in ``tables/`` that the last report wrote."""
    present = {name.removeprefix(f"{TABLES}/") for name in store.sizes(TABLES)}
    return present & set((store.read(TABLE_LIST) or b"").decode().split())


def contents(folder: SweepFolder) -> Files:
    """``sweep.json`` first and records last, so that a copy that is killed claims nothing that it lacks.

    Locks, half-written files and the databases, which the records rebuild, stay behind.
    """
    names = (name for name in folder.store.sizes() if _travels(name))
    for name in sorted(names, key=lambda name: (name != IDENTITY, name.endswith(RECORD), name)):
        if (content := folder.store.read(name)) is not None:
            yield name, content


def pack(files: Iterable[tuple[str, bytes]], stream: IO[bytes]) -> None:
    with tarfile.open(fileobj=stream, mode="w|") as archive:
        for name, content in files:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def unpack(stream: IO[bytes]) -> Files:
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            if member.isfile() and _travels(member.name) and (file := archive.extractfile(member)):
                yield member.name, file.read()


def _travels(name: str) -> bool:
    """Also refuses absolute names and ``..``, which would leave the folder."""
    is_hidden = name != TABLE_LIST and any(part[0] in "./" for part in PurePosixPath(name).parts)
    return not is_hidden and not name.startswith(("mlflow", "optuna.db"))
