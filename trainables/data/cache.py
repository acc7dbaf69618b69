"""Prepares data once on each machine, under a lock, for every process that needs it."""

import hashlib
import os
import shutil
from contextlib import suppress

from filelock import FileLock
from safetensors.torch import load_file

from trainables.data.assembly import assemble
from trainables.data.base import Data, DataSource, Split
from trainables.data.image_files import files_below
from trainables.data.info import DataInfo
from trainables.data.layouts.listing import LayoutOptions
from trainables.data.layouts.paths import referenced_files
from trainables.data.preparation import COLUMNS, DTYPES, INFO, MARKS, TOKENIZER, Preparation, rows_path
from trainables.data.rows import RowFile
from trainables.parts.part import Part
from trainables.support.hashing import digest
from trainables.support.locations import cache_home

_LAYOUT_VERSION = 7


def load_data(part: Part) -> Data:
    source = DataSource.named(part.name)(**part.options)
    home = cache_home() / "data" / digest(part.model_dump(mode="json"))
    with FileLock(home.with_suffix(".lock")):
        folder = home / _files_digest(source)
        assembly = None
        if not folder.exists():
            assembly = assemble(source)
            shutil.rmtree(home, ignore_errors=True)
            (partial := home / "partial").mkdir(parents=True)
            Preparation(assembly, source.options, partial).write()
            folder = partial.rename(home / _files_digest(source))  # a download has changed the files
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


def _files_digest(source: DataSource) -> str:
    """Of the name, size and age of every file that the data comes from."""
    listing = hashlib.sha256(str(_LAYOUT_VERSION).encode())
    options = source.options
    layout = options if isinstance(options, LayoutOptions) else LayoutOptions()
    for root in filter(None, (source.location(), *options.shift, options.val_shift)):
        for file in sorted([*files_below(root), *referenced_files(root, layout)]):
            with suppress(OSError):  # whoever reads a missing file says so
                status = os.stat(file)  # noqa: PTH116 (pathlib is several times slower over 100,000 files)
                listing.update(os.fsencode(f"{file}:{status.st_size}:{status.st_mtime_ns}"))
    return listing.hexdigest()[:16]
