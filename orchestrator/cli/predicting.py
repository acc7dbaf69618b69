"""The command ``predict``, and the files that it writes."""

import argparse
import csv
import io
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.errors import DONE
from orchestrator.store.outputs import check_writable, replace_file
from orchestrator.terminal import say
from search_spaces.documents import assignments, merged
from trainables.data.tabular.cells import written
from trainables.errors import InputError
from trainables.shipping.format import read_bundle
from trainables.shipping.prediction.asked import Asked
from trainables.shipping.prediction.decisions import COLUMNS, DECISIONS, Decisions, check, decide
from trainables.shipping.prediction.files import from_files, read_file
from trainables.shipping.prediction.kept_columns import beside, kept_columns, titles_in
from trainables.shipping.prediction.rules import Threshold
from trainables.support.wording import counted, inert, to_csv

_ARRAYS = ("inputs", "classes", "probabilities")
_KEYWORDS_OF_SAVEZ = ("file", "allow_pickle")


def predict(args: argparse.Namespace) -> int:
    asked = Asked(**{flag.name: getattr(args, flag.name) for flag in fields(Asked)})
    contents = read_bundle(args.bundle, args.device, args.trust_plugins)
    info = contents.manifest.inputs
    keep = titles_in(args.keep)
    _check_output(args.out, args.inputs, bool(info and info.pixels), keep)
    check(contents, asked)
    values = merged(assignments(args.set))
    options = values.pop("data", {}) | values
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        files = [read_file(contents, argument, options, keep) for argument in args.inputs]
        sheets = zip(args.inputs, (file.sheet for file in files), strict=True)
        parts = [_as_text(kept_columns(sheet, keep, where)) for where, sheet in sheets if keep]
        for note in (note for file in files for note in file.notes):
            say(f"Note: {note}")
        predicted = from_files(contents, files, args.batch_size)
    kept = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
    names = [name for file in files for name in file.names]
    decisions = decide(contents, asked, predicted)
    for note in (*(str(warning.message) for warning in caught), *decisions.notes):
        say(f"Note: {note}")
    if decisions.warning:
        say(f"Warning: {decisions.warning}")
    if asked.min_recall is not None and isinstance(rule := decisions.rule, Threshold) and rule.least:
        name = decisions.classes[rule.positive]
        say(f"A row is called '{name}' where p({name}) is at least {rule.least:.8g}.")
    if args.out is None:
        print(_table(names, decisions, kept), end="")
        return DONE
    if args.out.suffix.lower() == ".npz":
        replace_file(args.out, _arrays(names, decisions, kept, asked.chooses_the_class))
    else:
        replace_file(args.out, _table(names, decisions, kept).encode(errors="backslashreplace"))
    say(f"Wrote {len(names):,} predictions to {args.out}.")
    return DONE


def _check_output(out: Path | None, inputs: list[str], is_pixelwise: bool, keep: Sequence[str]) -> None:
    if is_pixelwise and (out is None or out.suffix.lower() != ".npz"):
        raise InputError("This model predicts every pixel, which no table can hold. Add --out FILE.npz.")
    if out and (out.is_dir() or out.suffix.lower() not in (".csv", ".npz")):
        raise InputError(f"--out must name a .csv or .npz file, not {out}.")
    if out and out.exists() and any(len(name) < 256 and Path(name).resolve() == out.resolve() for name in inputs):
        raise InputError(f"{out} is also an input, and would be lost. Choose another --out.")
    if out and out.exists() and out.stat().st_size and not _holds_predictions(out, keep):
        raise InputError(f"{out} holds something other than predictions, which would be lost. Choose another --out.")
    if out:
        check_writable(out)


def _holds_predictions(path: Path, keep: Sequence[str]) -> bool:
    """As this command wrote them. A column or an array that the user added makes the file theirs."""
    kept = {*keep, *(f"kept {title}" for title in keep)}
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            arrays = {name.removesuffix(".npy") for name in archive.namelist()}
        return set(_ARRAYS) <= arrays <= {*_ARRAYS, "class", *DECISIONS, *kept}
    with path.open(errors="replace") as file:
        header = next(csv.reader([file.readline(1 << 16).rstrip("\n")]))
    start = header.index(COLUMNS[0]) if COLUMNS[0] in header else 0
    before, firsts, rest = header[:start], header[start : start + 3], header[start + 3 :]
    are_ours = set(before) <= set(map(inert, kept)) and all(name.startswith("p(") or name in DECISIONS for name in rest)
    return firsts == [*COLUMNS] and are_ours


def _as_text(kept: pd.DataFrame) -> pd.DataFrame:
    """Before those of several files are joined, which could turn a long whole number into a float."""
    return kept.astype(object).map(written)


def _arrays(names: list[str], decisions: Decisions, kept: pd.DataFrame, with_class: bool) -> bytes:
    probabilities = decisions.probabilities
    arrays: dict[str, Any] = dict(
        zip(_ARRAYS, (names, decisions.classes, probabilities.astype(np.float32)), strict=True)
    )
    if with_class:
        arrays["class"] = np.array(decisions.classes)[decisions.rule.choose(probabilities)]
    arrays |= decisions.columns
    taken = (*_ARRAYS, "class", *DECISIONS, *_KEYWORDS_OF_SAVEZ)
    arrays |= {str(title): cells.to_numpy(str) for title, cells in beside(kept, taken).items()}
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def _table(names: list[str], decisions: Decisions, kept: pd.DataFrame) -> str:
    def shown(value: str | bool | float) -> str:
        return value if isinstance(value, str) else str(value).lower() if isinstance(value, bool) else f"{value:.8g}"

    if guarded := sum(inert(cell) != cell for cell in kept.to_numpy().flat):
        say(
            f"Note: A spreadsheet would run {counted(guarded, 'kept cell')} as a formula, so each has an apostrophe "
            "before it. --out FILE.npz keeps them as they are."
        )
    frame = decisions.frame(names, kept)
    return to_csv([list(frame.columns), *(list(map(shown, row)) for row in frame.itertuples(index=False))])
