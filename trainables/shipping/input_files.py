"""A bundle's predictions for the files, or texts, that a user names to ``peacock predict``."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trainables.data.images import Survey, is_image_name
from trainables.data.info import DataInfo
from trainables.data.layouts.arrays import load_arrays
from trainables.data.layouts.delimited import read_text
from trainables.data.layouts.listing import LayoutOptions
from trainables.data.layouts.table import TABLE_SUFFIXES, Unlabelled, read_inputs
from trainables.errors import InputError
from trainables.shipping.contents import Contents
from trainables.shipping.inputs import examples_in
from trainables.shipping.manifest import Manifest
from trainables.shipping.predicting import Predicted, from_inputs, from_scores
from trainables.shipping.scores.arrays import as_logits
from trainables.shipping.scores.columns import ScoreOptions
from trainables.shipping.scores.table import read_score_table
from trainables.support.wording import counted, listed

_ARRAYS = (".npz", ".npy")
_DOCUMENTS = re.compile(r"\.(txt|text|md|rtf|pdf|docx?|od[st]|xls[xmb]?|numbers|jsonl?|xml|html?|tab|dat|pkl|zip|gz)$")
_ONE_WORD_PATH = re.compile(r"(~|\.\.?)?/\S+|\S+/|\S*\w\.[a-z][a-z0-9]{1,6}")
_FORMS = {
    "images": "image files",
    "texts": "a .txt file with a text on each line, or a table",
    "features": "a table, or an .npy or .npz file",
}


def predict_files(
    contents: Contents, inputs: Sequence[str], options: Mapping[str, Any], batch_size: int, note: Callable[[str], None]
) -> tuple[list[str], Predicted]:
    """With a name for each row."""
    info = contents.manifest.inputs
    if info is None:
        names = []
        parts = []
        for path in map(Path, inputs):
            scores, notes = _read_scores(path, contents.manifest, ScoreOptions.parse(options, "data"))
            for text in notes:
                note(text)
            parts.append(from_scores(contents, **scores).probabilities)
            names += _row_names(path, len(parts[-1]))
        return names, Predicted(np.concatenate(parts))
    assert contents.preprocess is not None
    layout = contents.preprocess.layout(LayoutOptions.parse(options, "data"))
    batches = [_read_inputs(argument, info, layout) for argument in inputs]
    for text in (text for batch in batches for text in batch.notes):
        note(text)
    predicted = from_inputs(contents, [item for batch in batches for item in batch.items], batch_size)
    return [name for batch in batches for name in batch.names], predicted


def _read_inputs(argument: str, info: DataInfo, options: LayoutOptions) -> Unlabelled:
    path = Path(argument)
    name = argument.lower()
    if not os.path.exists(argument):  # noqa: PTH110 (pathlib raises for a text that is too long to be a name)
        if info.kind == "texts" and not _looks_like_a_path(argument):
            return Unlabelled([argument], [argument])
        hint = " To classify it as a text, put it in a .txt file." if info.kind == "texts" else ""
        raise InputError(f"{argument} does not exist. Check the path.{hint}")
    if name.endswith(TABLE_SUFFIXES):
        return read_inputs(path, options, info)
    if name.endswith(_ARRAYS) and info.kind != "texts":
        arrays = load_arrays(path)
        key, notes = _choose(arrays, ("x", "images", "features", "x_test"), path)
        examples = examples_in(arrays[key], info)
        return Unlabelled(_row_names(path, len(examples)), list(examples), notes)
    items: list[str] = []
    notes = []
    if info.kind == "images":
        survey = Survey(path)
        items = survey.images(path) if path.is_dir() else [argument]
        notes = survey.notes
    elif info.kind == "texts" and name.endswith(".txt"):
        text, notes = read_text(path, options.encoding)
        lines = text.rstrip("\n").split("\n")
        items = [line for line in (line.strip().removeprefix("\ufeff") for line in lines) if line]
        if blank := len(lines) - len(items):
            notes.append(f"{path.name} has {counted(len(lines), 'line')}: {len(items):,} used and {blank:,} blank.")
    if not items:
        raise InputError(" ".join([f"{path} holds no {info.kind}. This bundle reads {_FORMS[info.kind]}.", *notes]))
    return Unlabelled(items, items, notes)


def _read_scores(path: Path, manifest: Manifest, options: ScoreOptions) -> tuple[dict[str, Any], Sequence[str]]:
    """For a bundle that holds only a calibrator: the keywords of ``Bundle.calibrate``, and notes."""
    fitted = manifest.scores.options
    if path.is_file() and path.name.lower().endswith(TABLE_SUFFIXES):
        table = read_score_table(path, options, fitted.reading, manifest.classes)
        return {table.kind: table.in_order_of(manifest.classes)}, table.notes
    if not path.is_file() or path.suffix.lower() not in _ARRAYS:
        fault = "holds no arrays" if path.exists() else "does not exist"
        raise InputError(f"{path} {fault}. This bundle reads {fitted.takes} from a table, or an .npy or .npz file.")
    arrays = load_arrays(path)
    key, notes = _choose(arrays, (fitted.takes, f"test_{fitted.takes}"), path)
    if fitted.takes == "logits":
        as_logits(arrays[key], str(path), "Save their logarithm.")
    features = arrays.get(key.replace(fitted.takes, "features")) if fitted.takes in key else None
    return {fitted.takes: arrays[key], "features": features}, notes


def _row_names(path: Path, count: int) -> list[str]:
    return [f"{path}[{row}]" for row in range(count)]


def _choose(arrays: dict[str, np.ndarray], usual: Sequence[str], path: Path) -> tuple[str, list[str]]:
    key = next(iter(arrays)) if len(arrays) == 1 else next((name for name in usual if name in arrays), None)
    if key is None:
        raise InputError(f"{path} holds {listed(list(arrays))}. Call the array to predict from '{usual[0]}'.")
    note = f"Of the arrays in {path.name} ({listed(list(arrays))}), the rows of {key} are predicted."
    return key, [note] if len(arrays) > 1 else []


def _looks_like_a_path(text: str) -> bool:
    name = text.strip().lower()
    has_known_ending = name.endswith(TABLE_SUFFIXES + _ARRAYS) or is_image_name(name) or _DOCUMENTS.search(name)
    is_in_a_folder = "/" in text and os.path.isdir(text.rpartition("/")[0])  # noqa: PTH112 (as above)
    return bool(has_known_ending or is_in_a_folder or (name.isascii() and _ONE_WORD_PATH.fullmatch(name)))
