"""Recognises a layout from its path, and reads the simplest: a folder of images for each class."""

from functools import lru_cache
from pathlib import Path

from trainables.data.images import Survey, is_hidden, subfolders
from trainables.data.layouts.arrays import read_arrays
from trainables.data.layouts.labelled_table import read_table
from trainables.data.layouts.listing import SPLIT_NAMES, LayoutOptions, Listing
from trainables.data.layouts.table import TABLE_SUFFIXES
from trainables.errors import InputError
from trainables.support.wording import listed

LAYOUT = "<class>/<image>, or train/<class>/<image> with optional val/ and test/"
LAYOUTS = f"image folders ({LAYOUT}), a .csv, .tsv, .xlsx or .parquet table, or an .npz file"
_TABLES = (*TABLE_SUFFIXES, ".txt", ".data", ".dat", ".tab", ".test")


def read_listing(path: Path, options: LayoutOptions) -> Listing:
    if not path.exists():
        raise InputError(f"The data {path} does not exist. Give a path to {LAYOUTS}.")
    if (options.time_column or options.subgroup_columns) and (path.is_dir() or path.suffix.lower() == ".npz"):
        raise InputError(
            f"data.time_column and data.subgroup_columns name a table's columns, and {path.name} is no table. List the "
            "examples in one, with their labels and those columns."
        )
    if path.is_dir():
        return read_folders(path)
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


def read_folders(root: Path) -> Listing:
    survey = Survey(root)
    paths: list[str] = []
    labels: list[str] = []
    splits: list[str] = []
    notes = []
    for parent, split in _parents_of_classes(root, survey).items():
        for folder in _subfolders(parent, survey):
            found = survey.images(folder)
            paths += found
            labels += [folder.name] * len(found)
            splits += [split] * len(found)
            if not found:
                notes.append(f"Ignored {folder}: it holds no image.")
    if not paths:
        raise InputError(
            " ".join([f"No images were found in class folders of {root}. Expected {LAYOUT}.", *survey.notes])
        )
    return Listing(root, "images", paths, labels, splits, notes=[*survey.notes, *notes], exact_names=True)


def stem(path: Path) -> str:
    return path.name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem


@lru_cache(1)
def _latest_table(path: Path, settings: str, *version: int) -> Listing:
    return read_table(path, LayoutOptions.model_validate_json(settings))


def _parents_of_classes(root: Path, survey: Survey) -> dict[Path, str]:
    """Each with its split."""
    tops = subfolders(root)
    named = [top for top in tops if top.name.lower() in SPLIT_NAMES]
    if len(tops) == 1 and not named and len(subfolders(tops[0])) > 1:  # the folder that an archive unpacks to
        return _parents_of_classes(_subfolders(root, survey)[0], survey)
    parents = {top: SPLIT_NAMES[top.name.lower()] for top in named if subfolders(top)}
    flat = [top for top in named if top not in parents]
    # One such name among other folders is a class, as "train" is beside "bus".
    if not parents and (len(flat) > 1 or (flat and flat == tops)):
        raise InputError(
            f"In {root}, the class folders are missing under {listed([f'{top.name}/' for top in flat])}. "
            f"Expected {LAYOUT}; or list the images and their labels in a table."
        )
    for top in _subfolders(root, survey) if parents else []:
        if top in flat:
            survey.skip(top, f"in {top.name}/, whose class folders are missing")
        elif top not in parents:
            survey.skip(top, f"in {top.name}/, which is not train, val or test")
    return parents or {root: "train"}


def _subfolders(folder: Path, survey: Survey) -> list[Path]:
    """Whatever else lies there is counted as skipped."""
    kept = subfolders(folder)
    for entry in set(folder.iterdir()) - set(kept):
        survey.skip(entry, "hidden" if is_hidden(entry.name) else "outside any class folder")
    return kept
