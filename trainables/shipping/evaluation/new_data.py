"""New data for ``evaluate``: a bundle's predictions on it, and whatever it says of each row's label, site and month."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image
from torch.utils.data import Dataset

from trainables.data.containers import table_in
from trainables.data.images import subfolders
from trainables.data.layouts.grid import Sheet
from trainables.data.layouts.labels import class_indices
from trainables.data.layouts.listing import SPLIT_NAMES, LayoutOptions
from trainables.data.layouts.pairs import as_pair
from trainables.data.layouts.paths import read_folders
from trainables.data.layouts.table import TABLE_SUFFIXES, Unlabelled
from trainables.errors import InputError
from trainables.shipping.contents import Contents
from trainables.shipping.evaluation.annotations import ONLY_FOR_PARTS, Annotations, annotating_titles, read_annotations
from trainables.shipping.prediction.files import from_files, read_file
from trainables.shipping.prediction.kept_columns import without
from trainables.shipping.prediction.probabilities import Predicted, from_inputs
from trainables.shipping.scores.columns import ScoreOptions
from trainables.support.wording import counted


@dataclass(frozen=True)
class Observed:
    """Only the rows that did not train, calibrate or choose the model."""

    predicted: Predicted
    annotations: Annotations
    notes: Sequence[str] = ()


def observe(
    contents: Contents, data: Any, labels: Any, settings: Mapping[str, Any], batch_size: int, features: Any = None
) -> Observed:
    """``data`` is a path, what ``predict`` takes, an ``(X, y)`` pair or a ``Dataset`` of pairs."""
    manifest = contents.manifest
    if manifest.inputs and manifest.inputs.pixels:
        raise InputError("A segmentation bundle cannot be evaluated this way. Give the data to its sweep, as --shift.")
    named = LayoutOptions.among(settings)
    if manifest.inputs is None:
        settings = {key: value for key, value in settings.items() if key not in (*ONLY_FOR_PARTS, "date_order")}
    (LayoutOptions if manifest.inputs else ScoreOptions).parse(settings, "data")  # refuses a misspelt one
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        if isinstance(data, str | os.PathLike):
            file = _read(contents, path := Path(data).expanduser(), settings, named)
            annotations = read_annotations(manifest, file.sheet, len(file.items), named, os.fspath(data), labels)
            predicted = from_files(contents, [file], batch_size)
            notes = _reading_notes(file, path)
        else:
            predicted, annotations = _from_memory(contents, data, labels, named, batch_size, features)
            notes = []
    notes += [*annotations.notes, *(str(warning.message) for warning in caught)]
    count = len(predicted.probabilities)
    if not count:
        raise InputError("There are no inputs to evaluate. Give some hundreds.")
    is_seen = annotations.is_marked_train if predicted.is_seen is None else predicted.is_seen
    if is_seen.any():
        reason = "are marked train" if predicted.is_seen is None else "trained, calibrated or chose the model"
        account = f"{is_seen.sum():,} of the {counted(count, 'row')} {reason}"
        if is_seen.all():
            raise InputError(f"{account}, and would flatter it. Give new data.")
        notes.append(f"{account}, and are left out.")
    measures = {name: values[~is_seen] for name, values in predicted.measures.items()}
    return Observed(Predicted(predicted.probabilities[~is_seen], measures), annotations.rows(~is_seen), notes)


def _read(contents: Contents, path: Path, settings: Mapping[str, Any], named: LayoutOptions) -> Unlabelled:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    info = contents.manifest.inputs
    if info and info.kind == "images" and path.is_dir() and _has_class_folders(path, info.classes):
        listing = read_folders(path)
        paths = list(map(str, listing.items))
        columns = {"label": listing.labels} | ({"split": listing.splits} if len(set(listing.splits)) > 1 else {})
        return Unlabelled(paths, paths, listing.notes, Sheet.of(pd.DataFrame(columns)))
    return read_file(contents, str(path), settings, annotating_titles(named))


def _has_class_folders(folder: Path, classes: Sequence[str]) -> bool:
    """Unlabelled images may lie in folders too, by day or by camera."""
    below = subfolders(folder)
    parents = [own for own in below if own.name.lower() in SPLIT_NAMES or len(below) == 1]
    names = {own.name for own in (*below, *(own for parent in parents for own in subfolders(parent)))}
    return any(index is not None for index in class_indices(names, classes, False).values())


def _reading_notes(file: Unlabelled, path: Path) -> list[str]:
    """A table's reader would also call its labels and sites ignored, which they are only for predicting."""
    sheet = file.sheet
    if sheet is None or not path.name.lower().endswith(TABLE_SUFFIXES):
        return list(file.notes)
    return [*sheet.notes, *[f"{path.name} has {sheet.tally()}."] * bool(sheet.skipped.total())]


def _from_memory(
    contents: Contents, data: Any, labels: Any, named: LayoutOptions, batch_size: int, features: Any
) -> tuple[Predicted, Annotations]:
    manifest = contents.manifest
    if labels is not None or _is_pair(data):
        data, labels = as_pair(data if labels is None else (data, labels))
    if (table := table_in(data)) is None:
        predicted = from_inputs(contents, data, batch_size, features)
        return predicted, read_annotations(manifest, None, len(predicted.probabilities), named, "The data", labels)
    annotations = read_annotations(manifest, Sheet.of(table), len(table), named, "The table", labels)
    info = manifest.inputs
    if info and info.kind != "features" and (title := named.input_column or info.roles.get("input")) in table:
        table = table[[title]]
    elif not (info and info.columns):
        table = without(table, annotations.titles.values())
    return from_inputs(contents, table, batch_size, features), annotations


def _is_pair(data: Any) -> bool:
    if isinstance(data, Dataset):
        items: Any = data
        first = next(iter(items), None)
        return isinstance(first, tuple) and len(first) > 1
    return isinstance(data, tuple) and len(data) == 2 and not isinstance(data[1], str | os.PathLike | Image.Image)
