"""The commands that make or convert a bundle without a sweep: ``calibrate`` and ``export``."""

import argparse
import json
import math
import warnings
from dataclasses import replace
from pathlib import Path
from shlex import quote

from orchestrator.errors import DONE
from orchestrator.store.files import LocalStore
from orchestrator.store.folder import REPORT
from orchestrator.store.outputs import check_writable, replace_file, replace_files
from orchestrator.terminal import say
from trainables.data.layouts.paths import stem
from trainables.errors import InputError
from trainables.shipping.format import read_bundle
from trainables.shipping.manifest import WEIGHTS
from trainables.shipping.onnx import PRODUCER, onnx_graph


def calibrate(args: argparse.Namespace) -> int:
    from orchestrator.api import calibrating  # slow to import

    source: Path = args.source
    name = f"{source.resolve().name}-recalibrated" if source.is_dir() else f"{stem(source)}-calibrator"
    out = args.out or Path(name)
    with warnings.catch_warnings(action="ignore"):  # they are the result's notes
        result = calibrating.calibrate(
            source,
            data=args.data,
            unlabelled=args.unlabelled,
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
        has_model = (out / WEIGHTS).exists()
        example = "INPUT" if has_model else f"new-scores{source.suffix or '.csv'}"
        ending = replace(
            result.ending(),
            places={"Saved in": quote(str(out))} | ({"Report": quote(str(out / REPORT))} if result.scores else {}),
            next_step=f"Apply it to new {'inputs' if has_model else 'scores from the same model'}.",
            command=f"peacock predict {quote(str(out))} {example} --out predictions.csv",
        )
        print(ending)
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
    saved = filter(None, [path, beside])
    print(f"Wrote {' and '.join(map(str, saved))}. On onnxruntime it gives the bundle's probabilities.")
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
