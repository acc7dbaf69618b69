"""A bundle as one ONNX graph, which runs without PyTorch or Peacock."""

import json
import logging
import warnings
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainables.data.tabular.cells import GAPS, finder, identity
from trainables.data.tabular.encoding import Column, TableEncoding
from trainables.errors import InputError
from trainables.networks.custom.habits import obstacle_to_export
from trainables.shipping.card import COVERAGES, ERRORS
from trainables.shipping.contents import Contents
from trainables.support.lazy import require

PRODUCER = "peacock"
_LARGEST_BYTES = 2**31
_TOLERANCE = 1e-4
_TEXTS = ["a", "It is a sentence, of several words.", "the " * 40]
_ANSWERS = ("yes", "no", "true", "false", "y", "n", "t", "f", "1", "0", "1.0", "0.0")


class _Columns(nn.Module):
    """A table's cells as the graph takes them: a number for each, which a client can find with a short recipe.

    A category comes as its position among the column's spellings, so a client needs no rules for which are equal.
    """

    def __init__(self, encoding: TableEncoding) -> None:
        super().__init__()
        self._encoding = encoding
        self._spellings = [_spellings(column) for column in encoding.columns]
        meanings = [
            [*spellings.values(), len(column.categories)]
            for column, spellings in zip(encoding.columns, self._spellings, strict=True)
        ]
        self._meanings = torch.tensor([position for own in meanings for position in own], dtype=torch.float64)
        self._counts = torch.tensor(list(map(len, self._spellings)), dtype=torch.float64)
        self._starts = (self._counts + 1).cumsum(0) - (self._counts + 1)
        self._are_categories = torch.tensor([column.kind == "category" for column in encoding.columns])
        self._features = encoding.features

    def forward(self, cells: Tensor) -> Tensor:
        spellings = torch.where((cells >= 0) & (cells < self._counts), cells, self._counts)
        categories = self._meanings[(self._starts + spellings).long()]
        numbers = cells.masked_fill(cells.isinf(), torch.nan)
        return self._features(torch.where(self._are_categories, categories, numbers))

    def examples(self) -> Tensor:
        medians = torch.tensor([column.median for column in self._encoding.columns], dtype=torch.float64)
        return torch.stack([medians, medians + 1, medians + torch.nan])

    def metadata(self) -> dict[str, Any]:
        columns = [
            {"name": column.name, "kind": column.kind, "categories": list(spellings)}
            for column, spellings in zip(self._encoding.columns, self._spellings, strict=True)
        ]
        return {"columns": columns, "missing": sorted({*GAPS, "nat"})}


def _spellings(column: Column) -> dict[str, int]:
    """Its categories, and then other names that the bundle takes for them, each with the category's position."""
    position = finder(column.categories)
    others = (*map(identity, column.categories), *sorted(GAPS), *_ANSWERS)
    known = {name: at for at, name in enumerate(column.categories)}
    return known | {name: at for name in others if name not in known and (at := position(name)) < len(known)}


class _Graph(nn.Module):
    def __init__(self, contents: Contents, columns: _Columns | None) -> None:
        super().__init__()
        self.model = contents.module
        self._columns = columns
        self._takes_logarithm = contents.manifest.scores.options.takes == "probabilities"

    def forward(self, rows: Tensor, beside: Tensor | None = None) -> Tensor:
        """``beside`` are the tokens of a table's texts, or the features that go with another model's scores."""
        if not self._columns:
            return self.model(rows.log() if self._takes_logarithm else rows, beside).float()
        features = self._columns(rows)
        return self.model(features if beside is None else torch.cat([features, beside.float()], 1)).float()


def onnx_graph(contents: Contents) -> bytes:
    """The graph is checked against the bundle, at another batch size."""
    for module in ("onnx", "onnxscript"):
        require(module, "onnx")
    encoding = contents.preprocess.encoding if contents.preprocess else None
    columns = _Columns(encoding) if encoding else None
    tokenizer = contents.preprocess.tokenizer if contents.preprocess else None
    inputs = {"columns": columns.examples()} if columns else {}
    inputs |= {"tokens": tokenizer(_TEXTS)} if tokenizer else {}
    inputs = inputs or _examples(contents)
    graph = _Graph(contents, columns).eval()
    if (size := sum(tensor.nbytes for tensor in chain(graph.parameters(), graph.buffers()))) >= _LARGEST_BYTES:
        raise InputError(f"One ONNX file holds 2 GB, and this model has {size / 1e9:.1f}. Serve its MLflow model.")
    if reason := obstacle_to_export(graph, tuple(inputs.values())):
        raise InputError(f"This model has no ONNX form. {reason} Change that, or serve its MLflow model.")
    model = _exported(graph, inputs)
    model.producer_name = PRODUCER
    metadata = _metadata(contents, columns) | ({"prefix": tokenizer.prefix} if tokenizer else {})
    for key, value in metadata.items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    content = model.SerializeToString()
    _check_agreement(content, graph, {name: torch.cat([rows, rows[:2]]) for name, rows in inputs.items()})
    return bytes(content)


def _examples(contents: Contents) -> dict[str, Tensor]:
    manifest = contents.manifest
    random = torch.Generator().manual_seed(0)
    if manifest.inputs is None:
        scores = torch.randn(3, len(manifest.classes), generator=random)
        takes = manifest.scores.options.takes
        inputs: dict[str, Tensor] = {takes: scores if takes == "logits" else scores.softmax(1)}
        return inputs | ({"features": torch.randn(3, manifest.features, generator=random)} if manifest.features else {})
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
        raise InputError(f"This model has no ONNX form ({reason}). Serve the bundle, or its MLflow model.") from None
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


def _metadata(contents: Contents, columns: _Columns | None) -> dict[str, Any]:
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
