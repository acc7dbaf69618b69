"""Recognises a layout from its path."""

from functools import lru_cache
from pathlib import Path

from trainables.data.layouts.arrays import read_arrays
from trainables.data.layouts.folders import LAYOUT, read_folders
from trainables.data.layouts.listing import LayoutOptions, Listing
from trainables.data.layouts.sheet import TABLE_SUFFIXES
from trainables.data.layouts.table import read_table
from trainables.errors import InputError

LAYOUTS = f"image folders ({LAYOUT}), a .csv, .tsv, .xlsx or .parquet table, or an .npz file"
_TABLES = (*TABLE_SUFFIXES, ".txt", ".data", ".dat", ".tab", ".test")


def read_listing(path: Path, options: LayoutOptions) -> Listing:
    if path.is_dir():
        return read_folders(path)
    if not path.exists():
        raise InputError(f"The data {path} does not exist. Give a path to {LAYOUTS}.")
    if path.suffix.lower() == ".npz":
        return read_arrays(path, options)
    if path.name.lower().endswith(_TABLES):
        return read_table(path, options)
    raise InputError(
        f"Cannot read {path}: Peacock reads {LAYOUTS}. Give a text table a header and the ending .csv, save a "
        "spreadsheet as .xlsx, or unpack an archive first."
    )


def read_training_listing(path: Path, options: LayoutOptions) -> Listing:
    """Both the choice of a preset and the preparation of the data ask for it, and a table is parsed only once."""
    if not (path.is_file() and path.name.lower().endswith(_TABLES)):
        return read_listing(path, options)
    status = path.stat()
    settings = options.model_dump_json(include=set(LayoutOptions.model_fields))
    return _latest_table(path, settings, status.st_size, status.st_mtime_ns)


def stem(path: Path) -> str:
    return path.name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem


@lru_cache(1)
def _latest_table(path: Path, settings: str, *version: int) -> Listing:
    return read_table(path, LayoutOptions.model_validate_json(settings))
