"""Images in one folder for each class, with or without ``train/``, ``val/`` and ``test/`` above them."""

from pathlib import Path

from trainables.data.images import SUFFIXES, image_files, subfolders
from trainables.data.layouts.listing import SPLIT_NAMES, Listing
from trainables.errors import InputError

LAYOUT = "<class>/<image>, or train/<class>/<image> with optional val/ and test/"


def read_folders(root: Path) -> Listing:
    tops = subfolders(root)
    if len(tops) == 1 and tops[0].name.lower() not in SPLIT_NAMES and len(subfolders(tops[0])) > 1:
        return read_folders(tops[0])  # the folder that an archive unpacks to
    split_folders = [top for top in tops if top.name.lower() in SPLIT_NAMES and subfolders(top)]
    paths: list[str] = []
    labels: list[str] = []
    splits: list[str] = []
    notes = [
        f"Ignored {top}: it is not train, val or test." for top in tops if split_folders and top not in split_folders
    ]
    for parent in split_folders or [root]:
        for folder in subfolders(parent):
            found = image_files(folder)
            paths += found
            labels += [folder.name] * len(found)
            splits += [SPLIT_NAMES[parent.name.lower()] if split_folders else "train"] * len(found)
            if not found:
                notes.append(f"Ignored {folder}: it holds no image.")
    if not paths:
        raise InputError(f"No images were found in {root}. Expected {LAYOUT}, as {', '.join(SUFFIXES)} files.")
    return Listing(root, "images", paths, labels, splits, notes=notes)
