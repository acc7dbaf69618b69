"""``peacock fetch``: brings a sweep's folder home. It can be repeated while the sweep runs."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from shlex import quote

from orchestrator.commands.finding import cluster_holding, folder_named
from orchestrator.errors import DONE
from orchestrator.folder.lock import exclusive
from orchestrator.folder.records import Identity
from orchestrator.folder.sweep_folder import IDENTITY, SweepFolder
from orchestrator.folder.transfer import contents
from trainables.errors import InputError


def run(args: argparse.Namespace) -> int:
    cluster = cluster_holding(args)
    files = cluster.download(args.folder) if cluster else contents(folder_named(args.folder))
    folder, count = _receive(files, args.out)
    print(f"Copied {count} files to {folder}. Next: peacock ui {quote(str(folder))}")
    return DONE


def _receive(files: Iterator[tuple[str, bytes]], out: Path | None) -> tuple[SweepFolder, int]:
    _, content = next(files)
    identity = Identity.model_validate_json(content)
    folder = SweepFolder(str(out or Path("sweeps", Path(identity.name).name)))
    if folder.store.sizes() and (folder.store.read(IDENTITY) is None or folder.identity().id != identity.id):
        raise InputError(f"{folder} already holds something else. Choose another folder with --out.")
    with exclusive(folder.store):
        folder.store.write(IDENTITY, content)
        count = 1
        for name, content in files:
            folder.store.write(name, content)
            count += 1
    return folder, count
