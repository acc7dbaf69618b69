"""Reads a bundle's folder into modules."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from trainables.calibrators.base import Calibrator
from trainables.decisions.familiarity import Familiarity
from trainables.decisions.guarantees import Guarantees
from trainables.encoding.end_to_end import EndToEnd
from trainables.errors import InputError
from trainables.models.base import Network
from trainables.models.classifier import Classifier, Normaliser
from trainables.models.ensemble import joined
from trainables.models.output_layer import intercept, last_linear
from trainables.parts.plugins import Plugin
from trainables.shipping.calibrated import CalibratedModel
from trainables.shipping.files import BundleFiles
from trainables.shipping.manifest import (
    ARCHITECTURE,
    BACKBONE,
    CALIBRATOR,
    FAMILIARITY,
    GUARANTEES,
    PLUGINS,
    WEIGHTS,
    Manifest,
)
from trainables.shipping.preprocessing import Preprocessing


@dataclass(frozen=True)
class Contents:
    manifest: Manifest
    module: CalibratedModel
    preprocess: Preprocessing | None = None
    """``None`` if the bundle holds only a calibrator."""
    device: torch.device | str = "cpu"
    guarantees: Guarantees | None = None
    familiarity: Familiarity | None = None

    @contextmanager
    def watching(self) -> Iterator[list[Tensor]]:
        """Collects, for each batch that the network reads, the features that familiarity is measured on."""
        seen: list[Tensor] = []
        classifier = self.module.classifier
        if classifier is None or self.manifest.watched is None:
            yield seen
            return
        with intercept(classifier.network.get_submodule(self.manifest.watched), lambda rows: seen.append(rows.cpu())):
            yield seen

    def batches(self, inputs: Any, batch_size: int) -> Iterator[Tensor]:
        """The network's rows for a user's inputs."""
        assert self.preprocess is not None
        return (rows.to(self.device) for rows in self.preprocess.batches(inputs, batch_size))


def load_contents(folder: Path, device: str, trust_plugins: bool) -> Contents:
    files = BundleFiles.open(folder)
    manifest = Manifest.of(files)
    if manifest.plugins and not trust_plugins:
        raise InputError(
            f"Loading this bundle runs the code in {folder / PLUGINS}. Read it, then add --trust-plugins "
            "(in Python, trust_plugins=True)."
        )
    for name in manifest.plugins:
        Plugin.read(folder / PLUGINS / name).load()
    try:
        place = torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"Cannot use the device '{device}' ({str(error).splitlines()[0]}). Try cpu.") from None
    with torch.random.fork_rng(devices=[]):
        part = manifest.calibrator
        calibrator = Calibrator.named(part.name)(len(manifest.classes), manifest.features, **part.options)
        _restore(calibrator, folder / CALIBRATOR)
        classifier = _classifier(manifest, folder).to(place) if manifest.model else None
    preprocess = Preprocessing(manifest.inputs, files) if manifest.inputs else None
    guarantees = familiarity = None
    if (folder / GUARANTEES).exists():
        guarantees = Guarantees(**{name: rows.numpy() for name, rows in _tensors(folder / GUARANTEES).items()})
    if (folder / FAMILIARITY).exists():
        familiarity = Familiarity(**_tensors(folder / FAMILIARITY))
    module = CalibratedModel(classifier, calibrator, manifest).eval()
    return Contents(manifest, module, preprocess, place, guarantees, familiarity)


def _classifier(manifest: Manifest, folder: Path) -> Classifier:
    assert manifest.model is not None and manifest.inputs is not None
    family = Network.named(manifest.model.name)(**manifest.model.options)
    stage = manifest.stage
    inputs = manifest.inputs
    members = [
        family.rebuild(stage.features if stage else inputs, folder / ARCHITECTURE) for _ in range(manifest.members)
    ]
    if stage:
        heads = [joined(members)] if manifest.shares_backbone else members
        members = [EndToEnd(stage, inputs, head, folder / BACKBONE) for head in heads]
    network = joined(members)
    _restore(network, folder / WEIGHTS)
    if manifest.channels_last:
        network.to(memory_format=torch.channels_last)
    head = manifest.head
    is_plain = not stage and manifest.members == 1
    if head is None and is_plain and any(isinstance(layer, nn.Linear) for layer in network.modules()):
        head = {layer: name for name, layer in network.named_modules()}[last_linear(network)]
    return Classifier(Normaliser(manifest.inputs, manifest.channels_last), network, head)


def _restore(module: nn.Module, path: Path) -> None:
    with _reading(path):
        module.load_state_dict(load_file(path))


def _tensors(path: Path) -> dict[str, Tensor]:
    with _reading(path):
        return load_file(path)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(f"Cannot load {path} ({str(error)[:200]}). Copy the bundle again.") from None
