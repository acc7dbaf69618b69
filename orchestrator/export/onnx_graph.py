"""A bundle as one ONNX graph, which runs without PyTorch or Peacock."""

import json
import logging
import warnings
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from orchestrator.export.onnx_columns import Columns
from orchestrator.store.files import LocalStore
from orchestrator.store.outputs import check_writable, replace_file, replace_files
from trainables.errors import InputError
from trainables.networks.custom.habits import obstacle_to_export
from trainables.shipping.card import COVERAGES, ERRORS
from trainables.shipping.loading import Contents
from trainables.support.extras import require

_PRODUCER = "peacock"
_LARGEST_BYTES = 2**31
_TOLERANCE = 1e-4
_TEXTS = ["a", "It is a sentence, of several words.", "the " * 40]


class _Graph(nn.Module):
    def __init__(self, contents: Contents, columns: Columns | None) -> None:
        super().__init__()
        self.model = contents.module
        self._columns = columns
        self._takes_logarithm = contents.manifest.inputs is None and contents.manifest.takes == "probabilities"

    def forward(self, rows: Tensor, features: Tensor | None = None) -> Tensor:
        if self._columns:
            rows = self._columns(rows)
        return self.model(rows.log() if self._takes_logarithm else rows, features).float()


def export_onnx(contents: Contents, path: Path) -> list[Path]:
    """Returns the files written. The graph is checked against the bundle, at another batch size."""
    for module in ("onnx", "onnxscript"):
        require(module, "onnx")
    encoding = contents.preprocess.encoding if contents.preprocess else None
    columns = Columns(encoding) if encoding else None
    tokenizer = contents.preprocess.tokenizer if contents.preprocess else None
    beside = path.with_suffix(".tokenizer.json")
    _check_output(path, beside if tokenizer else None)
    inputs = {"tokens": tokenizer(_TEXTS)} if tokenizer else _examples(contents, columns)
    graph = _Graph(contents, columns).eval()
    if (size := sum(tensor.nbytes for tensor in chain(graph.parameters(), graph.buffers()))) >= _LARGEST_BYTES:
        raise InputError(f"One ONNX file holds 2 GB, and this model has {size / 1e9:.1f}. Serve its MLflow model.")
    if reason := obstacle_to_export(graph, tuple(inputs.values())):
        raise InputError(f"This network has no ONNX form. {reason} Change that, or serve its MLflow model.")
    model = _exported(graph, inputs)
    model.producer_name = _PRODUCER
    metadata = _metadata(contents, columns) | ({"prefix": tokenizer.prefix} if tokenizer else {})
    for key, value in metadata.items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    content = model.SerializeToString()
    _check_agreement(content, graph, {name: torch.cat([rows, rows[:2]]) for name, rows in inputs.items()})
    if tokenizer is None:
        replace_file(path, content)
        return [path]
    replace_files(LocalStore(path.parent), [(beside.name, tokenizer.portable().encode()), (path.name, content)])
    return [path, beside]


def _check_output(path: Path, beside: Path | None) -> None:
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise InputError(f"--onnx must name an .onnx file, not {path}.")
    check_writable(path)
    if path.exists():
        with path.open("rb") as file:
            is_free = _PRODUCER.encode() in file.read(32)
    else:
        is_free = not (beside and beside.exists())
    if not is_free:
        raise InputError(
            f"{path if path.exists() else beside} is not Peacock's, and would be lost. Choose another name."
        )


def _examples(contents: Contents, columns: Columns | None) -> dict[str, Tensor]:
    manifest = contents.manifest
    random = torch.Generator().manual_seed(0)
    if manifest.inputs is None:
        scores = torch.randn(3, len(manifest.classes), generator=random)
        inputs: dict[str, Tensor] = {manifest.takes: scores if manifest.takes == "logits" else scores.softmax(1)}
        return inputs | ({"features": torch.randn(3, manifest.features, generator=random)} if manifest.features else {})
    if columns:
        return {"columns": columns.examples()}
    shape = (3, *manifest.inputs.shape)
    if manifest.inputs.kind == "images":
        return {"images": torch.randint(256, shape, generator=random, dtype=torch.uint8)}
    return {"features": torch.randn(shape, generator=random)}


def _exported(graph: nn.Module, inputs: dict[str, Tensor]) -> Any:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    batch = torch.export.Dim("batch")
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                graph,
                tuple(inputs.values()),
                input_names=[f"input_{name}" if name == "probabilities" else name for name in inputs],
                output_names=["probabilities"],
                dynamic_shapes=[{0: batch} for _ in inputs],
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().splitlines()[0][:200]
        raise InputError(f"This network has no ONNX form ({reason}). Serve the bundle, or its MLflow model.") from None
    assert program is not None
    _strip(model := program.model_proto)
    return model


def _strip(part: Any) -> None:
    """The exporter notes on each node the lines of source that it came from, with their paths."""
    for field in part.DESCRIPTOR.fields:
        if field.name in ("metadata_props", "doc_string"):
            part.ClearField(field.name)
        elif field.message_type and (field.is_repeated or part.HasField(field.name)):
            for inner in getattr(part, field.name) if field.is_repeated else [getattr(part, field.name)]:
                _strip(inner)


@torch.no_grad()
def _check_agreement(content: bytes, graph: nn.Module, inputs: dict[str, Tensor]) -> None:
    runtime = require("onnxruntime", "onnx")
    runtime.disable_telemetry_events()
    session = runtime.InferenceSession(content, providers=["CPUExecutionProvider"])
    feed = {node.name: rows.numpy() for node, rows in zip(session.get_inputs(), inputs.values(), strict=True)}
    gap = np.abs(session.run(None, feed)[0] - graph(*inputs.values()).numpy()).max()
    if not gap <= _TOLERANCE:
        raise InputError(
            f"The ONNX graph differs from the bundle by {gap:.2g}, so it is not written. Serve the bundle."
        )


def _metadata(contents: Contents, columns: Columns | None) -> dict[str, Any]:
    classes = contents.manifest.classes
    metadata: dict[str, Any] = {"classes": classes}
    if columns:
        metadata |= columns.metadata()
    if (info := contents.manifest.inputs) and info.kind == "images":
        metadata["resize"] = {"filter": "bilinear" if info.stretched else "bicubic", "crop": not info.stretched}
    if guarantees := contents.guarantees:
        metadata["set_cutoffs"] = {share: guarantees.cutoffs(share, len(classes))[0] for share in COVERAGES}
        metadata["thresholds"] = {error: guarantees.threshold(error) for error in ERRORS}
    return metadata
