"""Prepares data once on each machine, under a lock, for every process that needs it."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from safetensors.torch import load_file

from trainables.data.assembly import Assembly, assemble
from trainables.data.base import Data, DataSource, RowFile, Split
from trainables.data.images import files_below
from trainables.data.info import DataInfo
from trainables.data.preparation import COLUMNS, DTYPES, INFO, MARKS, TOKENIZER, Preparation, rows_path
from trainables.parts.part import Part
from trainables.support.cache import cache_home, digest

_LAYOUT_VERSION = 11
_REFERENCED = "referenced.json"
_latest: dict[Path, Assembly] = {}
"""The texts or the table that this process prepared last, by their folder."""


def load_data(part: Part) -> Data:
    source = DataSource.named(part.name)(**part.options)
    home = _home(part)
    with FileLock(home.with_suffix(".lock")):
        folder = home / _files_digest(source)
        assembly = None
        if not _is_current(folder):
            assembly = assemble(source)
            shutil.rmtree(home, ignore_errors=True)
            (partial := home / "partial").mkdir(parents=True)
            _note_referenced(assembly.files, source, partial)
            Preparation(assembly, source.options, partial).write()
            folder = partial.rename(home / _files_digest(source))  # a download has changed the files
            _latest.clear()
            if assembly.texts or assembly.values:
                _latest[folder] = assembly
        info = DataInfo.model_validate_json((folder / INFO).read_text())
        columns = {column: load_file(folder / name) for column, name in COLUMNS.items()}
        marks = load_file(folder / MARKS)
        splits = {}
        for position, name in enumerate(info.sizes):
            if (path := rows_path(folder, position)).exists():
                rows = RowFile(path, info.shape, DTYPES[info.kind])
                splits[name] = Split(rows, **{column: own[name] for column, own in columns.items() if name in own})
            else:
                assembly = assembly or assemble(source)
                splits[name] = assembly.splits[name]
    return Data(info, splits, folder / TOKENIZER if info.kind == "texts" or info.from_table else None, marks=marks)


def load_assembly(part: Part) -> Assembly:
    """The texts or cells behind the rows. They are read again only if another process prepared them."""
    source = DataSource.named(part.name)(**part.options)
    return _latest.pop(_home(part) / _files_digest(source), None) or assemble(source)


def _home(part: Part) -> Path:
    return cache_home() / "data" / digest(part.model_dump(mode="json"))


def _roots(source: DataSource) -> list[Path]:
    return list(filter(None, (source.location(), *source.options.shift, source.options.val_shift)))


def _files_digest(source: DataSource) -> str:
    return _stamp(file for root in _roots(source) for file in sorted(files_below(root)))


def _note_referenced(images: Sequence[str], source: DataSource, folder: Path) -> None:
    """The images that a table points to, so that they can be checked without reading the table."""
    roots = tuple(f"{root}/" for root in _roots(source))
    files = [file for file in images if not file.startswith(roots)]
    (folder / _REFERENCED).write_text(json.dumps({"files": files, "stamp": _stamp(files)}))


def _is_current(folder: Path) -> bool:
    if not folder.exists():
        return False
    referenced = json.loads((folder / _REFERENCED).read_text())
    return bool(referenced["stamp"] == _stamp(referenced["files"]))


def _stamp(files: Iterable[str]) -> str:
    """A hash of the name, size and age of each."""
    listing = hashlib.sha256(str(_LAYOUT_VERSION).encode())
    for file in files:
        with suppress(OSError):  # whoever reads a missing file says so
            status = os.stat(file)  # noqa: PTH116 (pathlib is several times slower over 100,000 files)
            listing.update(os.fsencode(f"{file}:{status.st_size}:{status.st_mtime_ns}"))
    return listing.hexdigest()[:16]
