"""The commands that make or use a bundle without a sweep: ``calibrate``, ``export`` and ``predict``."""

import argparse
import csv
import io
import json
import math
import warnings
import zipfile
from pathlib import Path
from shlex import quote
from typing import Any

import numpy as np

from orchestrator.errors import DONE
from orchestrator.store.files import LocalStore
from orchestrator.store.folder import REPORT
from orchestrator.store.outputs import check_writable, replace_file, replace_files
from orchestrator.terminal import say
from search_spaces.documents import assignments, merged
from trainables.data.layouts.paths import stem
from trainables.errors import InputError
from trainables.shipping.decisions import COLUMNS, DECISIONS, Asked, Decisions, check, decide
from trainables.shipping.format import read_bundle
from trainables.shipping.manifest import WEIGHTS
from trainables.shipping.onnx import PRODUCER, onnx_graph
from trainables.shipping.predicting import predict_files
from trainables.support.wording import to_csv


def calibrate(args: argparse.Namespace) -> int:
    from orchestrator.api import calibrating  # slow to import

    source: Path = args.source
    name = f"{source.resolve().name}-recalibrated" if source.is_dir() else f"{stem(source)}-calibrator"
    out = args.out or Path(name)
    with warnings.catch_warnings(action="ignore"):  # they are the result's notes
        result = calibrating.calibrate(
            source,
            data=args.data,
            positive=args.positive,
            priors=args.priors,
            calibrators=args.calibrators,
            out=out,
            set=args.set,
            device=args.device,
            trust_plugins=args.trust_plugins,
        )
    if args.json and result.warning:
        say(f"Warning: {result.warning}")
    for note in result.notes:
        _note(note)
    if args.json:
        scores = {
            name: {metric: value if math.isfinite(value) else None for metric, value in row.items()}
            for name, row in result.scores.items()
        }
        said = {"warning": result.warning, "notes": result.notes} | ({"priors": result.priors} if result.priors else {})
        print(json.dumps({"calibrators": scores, "chosen": result.chosen, "bundle": str(out), **said}))
    else:
        report = f"\nReport: {out / REPORT}" if result.scores else ""
        example = "INPUT" if (out / WEIGHTS).exists() else f"new-scores{source.suffix or '.csv'}"
        print(f"{result}{report}\nSaved in {out}. Next: peacock predict {quote(str(out))} {example}")
    return DONE


def export(args: argparse.Namespace) -> int:
    contents = read_bundle(args.bundle, "cpu", args.trust_plugins)
    tokenizer = contents.preprocess and contents.preprocess.tokenizer
    path: Path = args.onnx
    beside = path.with_name(f"{path.stem}.tokenizer.json") if tokenizer and path.name else None
    _check_graph_output(path, beside)
    graph = onnx_graph(contents)
    if tokenizer and beside:
        replace_files(LocalStore(path.parent), [(beside.name, tokenizer.portable().encode()), (path.name, graph)])
    else:
        replace_file(path, graph)
    written = filter(None, [path, beside])
    print(f"Wrote {' and '.join(map(str, written))}. On onnxruntime it gives the bundle's probabilities.")
    return DONE


def predict(args: argparse.Namespace) -> int:
    contents = read_bundle(args.bundle, args.device, args.trust_plugins)
    info = contents.manifest.inputs
    _check_output(args.out, args.inputs, bool(info and info.pixels))
    asked = Asked(args.max_error, args.coverage, args.by_class, args.unfamiliar)
    check(contents, asked)
    values = merged(assignments(args.set))
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        names, predicted = predict_files(contents, args.inputs, values.pop("data", {}) | values, args.batch_size, _note)
    decisions = decide(contents, asked, predicted)
    for note in (*(str(warning.message) for warning in caught), *decisions.notes):
        _note(note)
    if decisions.warning:
        say(f"Warning: {decisions.warning}")
    if args.out is None:
        print(_table(names, decisions), end="")
        return DONE
    if args.out.suffix.lower() == ".npz":
        replace_file(args.out, _arrays(names, decisions))
    else:
        replace_file(args.out, _table(names, decisions).encode(errors="backslashreplace"))
    say(f"Wrote {len(names):,} predictions to {args.out}.")
    return DONE


def _note(text: str) -> None:
    say(f"Note: {text}")


def _check_graph_output(path: Path, beside: Path | None) -> None:
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise InputError(f"--onnx must name an .onnx file, not {path}.")
    check_writable(path)
    if path.exists():
        with path.open("rb") as file:
            taken = None if PRODUCER.encode() in file.read(32) else path
    else:
        taken = beside if beside and beside.exists() else None
    if taken:
        raise InputError(f"{taken} is not Peacock's, and would be lost. Choose another name.")


def _check_output(out: Path | None, inputs: list[str], is_pixelwise: bool) -> None:
    if is_pixelwise and (out is None or out.suffix.lower() != ".npz"):
        raise InputError("This model predicts every pixel, which no table can hold. Add --out FILE.npz.")
    if out and (out.is_dir() or out.suffix.lower() not in (".csv", ".npz")):
        raise InputError(f"--out must name a .csv or .npz file, not {out}.")
    if out and out.exists() and any(len(name) < 256 and Path(name).resolve() == out.resolve() for name in inputs):
        raise InputError(f"{out} is also an input, and would be lost. Choose another --out.")
    if out and out.exists() and out.stat().st_size and not _holds_predictions(out):
        raise InputError(f"{out} holds something other than predictions, which would be lost. Choose another --out.")
    if out:
        check_writable(out)


def _holds_predictions(path: Path) -> bool:
    """As this command wrote them. A column or an array that the user added makes the file theirs."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            arrays = {Path(name).stem for name in archive.namelist()}
        return arrays - {*DECISIONS} == {"inputs", "classes", "probabilities"}
    with path.open(errors="replace") as file:
        header = next(csv.reader([file.readline(1 << 16).rstrip("\n")]))
    return header[:3] == [*COLUMNS] and all(name.startswith("p(") or name in DECISIONS for name in header[3:])


def _arrays(names: list[str], decisions: Decisions) -> bytes:
    arrays: dict[str, Any] = {"inputs": names, "classes": decisions.classes, **decisions.columns}
    np.savez(file := io.BytesIO(), probabilities=decisions.probabilities.astype(np.float32), **arrays)
    return file.getvalue()


def _table(names: list[str], decisions: Decisions) -> str:
    def shown(value: str | bool | float) -> str:
        return value if isinstance(value, str) else str(value).lower() if isinstance(value, bool) else f"{value:.8g}"

    frame = decisions.frame(names)
    return to_csv([list(frame.columns), *(list(map(shown, row)) for row in frame.itertuples(index=False))])
