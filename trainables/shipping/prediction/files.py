"""Reads the files, or texts, that a user names to ``peacock predict``."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trainables.data.images import Survey, is_image_name
from trainables.data.info import DataInfo
from trainables.data.layouts.arrays import load_arrays
from trainables.data.layouts.delimited import read_text
from trainables.data.layouts.grid import Sheet
from trainables.data.layouts.listing import ModelLayout
from trainables.data.layouts.table import TABLE_SUFFIXES, Unlabelled, read_inputs
from trainables.errors import InputError
from trainables.shipping.contents import BATCH_SIZE, Contents
from trainables.shipping.inputs import examples_in
from trainables.shipping.prediction.kept_columns import reads_by_position
from trainables.shipping.prediction.probabilities import Predicted, from_inputs, from_scores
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


def read_file(contents: Contents, argument: str, options: Mapping[str, Any], others: Sequence[str] = ()) -> Unlabelled:
    """``others`` are columns that hold no input. Another model's scores are calibrated as they are read."""
    if contents.preprocess is None:
        return _read_scores(contents, Path(argument), options)
    layout = contents.preprocess.layout(options)
    if reads_by_position(contents.manifest):
        layout = layout.model_copy(update={"ignore_columns": (*layout.ignore_columns, *others)})
    return _read_inputs(argument, contents.preprocess.info, layout)


def from_files(contents: Contents, files: Sequence[Unlabelled], batch_size: int = BATCH_SIZE) -> Predicted:
    items = [item for file in files for item in file.items]
    if contents.preprocess is None:
        return Predicted(np.reshape(items, (-1, len(contents.manifest.classes))))
    return from_inputs(contents, items, batch_size)


def _read_inputs(argument: str, info: DataInfo, options: ModelLayout) -> Unlabelled:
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
        return Unlabelled(_row_names(path, len(examples)), list(examples), notes, _beside(arrays, key))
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


def _read_scores(contents: Contents, path: Path, options: Mapping[str, Any]) -> Unlabelled:
    fitted, classes = contents.manifest.scores.options, contents.manifest.classes
    layout = ScoreOptions.parse(options, "data")
    if path.is_file() and path.name.lower().endswith(TABLE_SUFFIXES):
        table = read_score_table(path, layout, fitted.reading, classes)
        scores, kind, features, notes = table.in_order_of(classes), table.kind, None, table.notes
        sheet = table.sheet
    elif path.is_file() and path.suffix.lower() in _ARRAYS:
        arrays, kind = load_arrays(path), fitted.takes
        key, notes = _choose(arrays, (kind, f"test_{kind}"), path)
        scores, features = arrays[key], arrays.get(key.replace(kind, "features")) if kind in key else None
        sheet = _beside(arrays, key)
        if kind == "logits":
            as_logits(scores, str(path), "Save their logarithm.")
    else:
        fault = "holds no arrays" if path.exists() else "does not exist"
        raise InputError(f"{path} {fault}. This bundle reads {fitted.takes} from a table, or an .npy or .npz file.")
    probabilities = from_scores(contents, scores, kind, features).probabilities
    return Unlabelled(_row_names(path, len(probabilities)), list(probabilities), notes, sheet)


def _beside(arrays: Mapping[str, np.ndarray], key: str) -> Sheet:
    """The arrays with one value for each row of that one, as columns. That of its labels is called ``label``."""
    rows = arrays[key].shape[:1]
    columns = {name: own.ravel() for name, own in arrays.items() if name != key and own.shape in (rows, (*rows, 1))}
    columns = {name: own.astype(str) if own.dtype.kind == "S" else own for name, own in columns.items()}
    columns.pop("classes", None)
    names = (re.sub("x|images|features|logits|probabilities", word, key) for word in ("y", "labels"))
    if found := next((name for name in names if name in columns), None):
        labels = pd.Series(columns[found])
        classes = dict(enumerate(arrays.get("classes", np.empty(0)).astype(str).ravel()))
        columns["label"] = labels.map(lambda label: classes.get(label, label)).to_numpy()
    return Sheet.of(pd.DataFrame(columns, range(len(arrays[key]))))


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
