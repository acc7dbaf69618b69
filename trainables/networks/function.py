"""The network of ``peacock.sweep(model=function)``. Its bundle holds a graph if one is faithful, or else its code."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from trainables.data.info import DataInfo
from trainables.errors import InputError
from trainables.networks.base import Network
from trainables.networks.classifier import Normaliser, materialised
from trainables.networks.custom import source
from trainables.networks.custom.graph import Graph, NoGraph, line_of, obstacle, trace
from trainables.networks.custom.habits import OBSTACLE, steadied
from trainables.networks.custom.probing import Probe, copied
from trainables.networks.output_layer import find_head
from trainables.parts.plugins import carried
from trainables.parts.registry import register
from trainables.support.cache import digest
from trainables.support.seeding import seeded

_GRAPH = "graph.json"
_CONSTANTS = "constants.safetensors"


@register
class FromFunction(Network):
    name = "python"

    class Options(Network.Options):
        function: str

    options: Options

    @property
    def is_users(self) -> bool:
        return True

    def build(self, data: DataInfo) -> nn.Module:
        name = self.options.function
        function = carried("model").value
        try:
            model = function(data)
        except Exception as error:
            raise InputError(
                f"{name}(info) raised {type(error).__name__}{line_of(error)}: {error}. It is called with one "
                f"DataInfo, whose shape is {data.shape} and which has {len(data.classes)} classes."
            ) from error
        if not isinstance(model, nn.Module):
            raise InputError(f"{name} must return an nn.Module, not a {type(model).__name__}.")
        return copied(model)  # it may hand out the same layers every time, and no trial may train another's

    def rebuild(self, data: DataInfo, folder: Path) -> nn.Module:
        from trainables.support.tensor_files import from_bytes

        path = folder / (source.CODE if source.holds_code(folder) else _GRAPH)
        try:
            text, constants = path.read_text("utf-8"), from_bytes((folder / _CONSTANTS).read_bytes())
            return Graph(json.loads(text), constants) if path.name == _GRAPH else source.run(text, constants)
        except ImportError as error:
            raise InputError(f"Cannot run {path} ({error}). Install what the sweep's Python had.") from None
        except (OSError, ValueError, KeyError, TypeError, SyntaxError, NameError) as error:
            raise InputError(f"Cannot load {path} ({error}). Copy the bundle again.") from None

    def packed(self, data: DataInfo, probe: Probe, head: str | None) -> tuple[dict[str, bytes], str | None]:
        """Files that gave the network's answers on the probe, and why they are code if they are."""
        try:
            return self._as_graph(data, probe, head), None
        except Exception as error:
            reason = obstacle(error)
        return self._as_code(data, probe, reason), reason

    def fingerprint(self, data: DataInfo) -> str | None:
        """A hash of what the network computes and the weights that it starts from, however its code is written.

        ``None`` unless ``torch.export`` follows it unaided, on any input.
        """
        try:
            with seeded("trace"):
                model = self.build(data).eval()
                inputs = _random_inputs(data, 5)
                description, constants = trace(model, find_head(model, inputs[:2]), inputs[:2].clone())
                graph = Graph(json.loads(json.dumps(description)), constants)
                graph.load_state_dict(model.state_dict())
                with torch.no_grad():
                    torch.testing.assert_close(graph(inputs), model(inputs), rtol=1e-3, atol=1e-4, equal_nan=True)
        except Exception:
            return None
        weights = _weights(model, constants)
        try:
            in_training: Any = trace(model.train(), None, inputs[:2].clone())[0]
        except Exception:  # only the network that ships has to be traceable
            in_training = repr(model)
        return digest([description, in_training, *weights])

    def code_fingerprint(self, data: DataInfo, probe: Probe, files: Mapping[str, bytes]) -> str:
        """In place of that, a hash of its code, wherever that stands, and of the weights that it starts from."""
        model = self._new(data, probe)
        try:
            text, constants = source.write(model)
        except Exception:  # so the bundle holds a graph
            text, constants = f"{files[_GRAPH].decode()}{model}", {}
        return digest([text, *_weights(model, constants)])

    def _new(self, data: DataInfo, probe: Probe) -> nn.Module:
        with seeded("trace"):
            return materialised(self.build(data), probe.rows).eval()

    def _as_graph(self, data: DataInfo, probe: Probe, head: str | None) -> dict[str, bytes]:
        """A graph takes whole batches. Running each row alone, where that is needed, is left to its caller."""
        model = steadied(self._new(data, probe), probe.habits.model_copy(update={"mixes_rows": False}))
        description, constants = trace(model, head, probe.rows[:2].clone(), probe.habits.remembered)
        text = json.dumps(description)
        if not probe.is_matched_by(Graph(json.loads(text), constants)):
            raise NoGraph("it acts on the size of the batch, or on a Python value that differs between trials")
        return {_GRAPH: text.encode(), _CONSTANTS: _to_bytes(constants)}

    def _as_code(self, data: DataInfo, probe: Probe, reason: str) -> dict[str, bytes]:
        try:
            text, constants = source.write(self._new(data, probe))
            if not probe.is_matched_by(source.run(text, constants)):
                raise ValueError("a copy of it gives other answers")
        except Exception as error:
            raise InputError(
                f"The network of {self.options.function} cannot be put in a bundle. {reason} Nor can its code be "
                f"written out ({error}). Put it in a plug-in file, which a bundle holds as it is."
            ) from None
        return {source.CODE: f"{text}network.{OBSTACLE} = {reason!r}\n".encode(), _CONSTANTS: _to_bytes(constants)}


def _weights(model: nn.Module, constants: Mapping[str, Tensor]) -> tuple[str, list[bool]]:
    """Their hash, and which of them train."""
    tensors = hashlib.sha256(_to_bytes({**model.state_dict(), **constants})).hexdigest()
    return tensors, [parameter.requires_grad for parameter in model.parameters()]


def _to_bytes(tensors: Mapping[str, Tensor]) -> bytes:
    from trainables.support.tensor_files import to_bytes  # a loss in the user's own loop needs no safetensors

    return to_bytes(tensors)


def _random_inputs(data: DataInfo, count: int) -> Tensor:
    if data.kind == "images":
        return Normaliser(data, channels_last=False)(torch.randint(256, (count, *data.shape), dtype=torch.uint8))
    if data.kind == "texts":
        return torch.randint(data.vocabulary, (count, *data.shape), dtype=torch.int32)
    return torch.randn(count, *data.shape)
