"""The command ``export``, which writes a bundle as an ONNX graph and overwrites nothing else."""

import argparse
from pathlib import Path

from orchestrator.errors import DONE
from orchestrator.store.files import LocalStore
from orchestrator.store.outputs import check_writable, replace_file, replace_files
from trainables.errors import InputError
from trainables.shipping.format import read_bundle
from trainables.shipping.onnx import PRODUCER, onnx_graph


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
