"""Reads a bundle's folder into modules."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from trainables.calibrators.base import Calibrator
from trainables.errors import InputError
from trainables.networks.base import rebuild_network
from trainables.networks.classifier import Classifier, Normaliser
from trainables.networks.custom.source import CODE, holds_code
from trainables.networks.ensemble import joined
from trainables.networks.output_layer import intercept
from trainables.parts.plugins import Plugin
from trainables.shipping.calibrated import CalibratedModel
from trainables.shipping.decisions.drift import TRAITS, Measures, Profile
from trainables.shipping.decisions.familiarity import Familiarity
from trainables.shipping.decisions.guarantees import Guarantees
from trainables.shipping.decisions.seen import Seen
from trainables.shipping.decisions.traits import Traits
from trainables.shipping.files import BundleFiles
from trainables.shipping.manifest import (
    ARCHITECTURE,
    BACKBONE,
    CALIBRATOR,
    FAMILIARITY,
    GUARANTEES,
    PLUGINS,
    PROFILE,
    SEEN,
    WEIGHTS,
    Manifest,
)
from trainables.shipping.preprocessing import Preprocessing
from trainables.support.tensor_files import from_bytes, to_bytes
from trainables.upgrade import load_plugin, upgraded_head
from trainables.views.features import EndToEnd

Kept = TypeVar("Kept")


class Watched(list[Tensor]):
    """What has entered the watched layer."""

    def features(self, rows: int) -> Tensor:
        """A row for each input, even if the network takes its inputs one at a time."""
        return torch.cat([own.reshape(-1, own.shape[-1]) for own in self]).reshape(rows, -1)


@dataclass(frozen=True)
class Contents:
    manifest: Manifest
    module: CalibratedModel
    preprocess: Preprocessing | None = None
    """``None`` if the bundle holds only a calibrator."""
    device: torch.device | str = "cpu"
    traits: Traits | None = None
    guarantees: Guarantees | None = None
    familiarity: Familiarity | None = None
    profile: Profile | None = None
    seen: Seen | None = None

    @contextmanager
    def watching(self) -> Iterator[Watched]:
        """For running the network: in full precision, and collecting the features that familiarity is measured on."""
        watched = Watched()
        classifier = self.module.classifier
        with ExitStack() as stack:
            if torch.device(self.device).type == "cuda":
                stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
            if classifier is not None and self.manifest.watched is not None:
                layer = classifier.network.get_submodule(self.manifest.watched)
                stack.enter_context(intercept(layer, lambda rows: watched.append(rows.cpu())))
            yield watched

    def measures(self, rows: Tensor, watched: Watched) -> Measures:
        """Of a batch that the network has just read."""
        traits = {TRAITS: self.traits(rows)} if self.traits else {}
        return traits | (self.familiarity.measures(watched.features(len(rows))) if self.familiarity else {})

    def batches(self, inputs: Any, batch_size: int) -> Iterator[Tensor]:
        """The network's rows for a user's inputs."""
        assert self.preprocess is not None
        return (rows.to(self.device) for rows in self.preprocess.batches(inputs, batch_size))


def load_contents(folder: Path, device: str, trust_plugins: bool) -> Contents:
    files = BundleFiles.open(folder)
    manifest = Manifest.of(files)
    code = [folder / PLUGINS] if manifest.plugins else []
    code += [folder / ARCHITECTURE / CODE] if holds_code(folder / ARCHITECTURE) else []
    if code and not trust_plugins:
        raise InputError(
            f"Loading this bundle runs the code in {' and '.join(map(str, code))}. Read it, then add --trust-plugins "
            "(in Python, trust_plugins=True)."
        )
    for name in manifest.plugins:
        load_plugin(Plugin.read(folder / PLUGINS / name))
    try:
        place = torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"Cannot use the device '{device}' ({str(error).splitlines()[0]}). Try cpu.") from None
    with torch.random.fork_rng(devices=[]):
        part = manifest.calibrator
        calibrator = Calibrator.named(part.name)(len(manifest.classes), manifest.features, **part.options)
        _restore(calibrator, folder / CALIBRATOR)
        network = _network(manifest, folder) if manifest.model else None
    inputs = manifest.inputs
    classifier = None
    if network is not None and inputs:
        manifest = manifest.model_copy(update={"head": upgraded_head(BundleFiles(folder).read, network)})
        classifier = Classifier(Normaliser(inputs, manifest.channels_last), network, manifest.head).to(place)
    preprocess = Preprocessing(inputs, files) if inputs else None
    module = CalibratedModel(classifier, calibrator, manifest).eval()
    return Contents(
        manifest,
        module,
        preprocess,
        place,
        Traits(inputs, preprocess.encoding) if inputs and preprocess and not inputs.pixels else None,
        _optional(files, GUARANTEES, lambda tensors: Guarantees(**_arrays(tensors))),
        _optional(files, FAMILIARITY, lambda tensors: Familiarity(**tensors)),
        _optional(files, PROFILE, lambda tensors: Profile.from_arrays(_arrays(tensors))),
        _optional(files, SEEN, lambda tensors: Seen(**tensors)),
    )


def files_of(familiarity: Familiarity | None, profile: Profile | None, seen: Seen | None) -> dict[str, bytes]:
    """As ``load_contents`` reads them."""
    parts = {
        FAMILIARITY: familiarity and _fields(familiarity),
        PROFILE: profile and {name: torch.from_numpy(own) for name, own in profile.arrays().items()},
        SEEN: seen and _fields(seen),
    }
    return {name: to_bytes(tensors) for name, tensors in parts.items() if tensors}


def _network(manifest: Manifest, folder: Path) -> nn.Module:
    assert manifest.model is not None and manifest.inputs is not None
    stage = manifest.stage
    inputs = manifest.inputs
    read = stage.features if stage else inputs
    members = [rebuild_network(manifest.model, read, folder / ARCHITECTURE) for _ in range(manifest.members)]
    if stage:
        heads = [joined(members)] if manifest.shares_backbone else members
        members = [EndToEnd(stage, inputs, head, folder / BACKBONE) for head in heads]
    network = joined(members)
    _restore(network, folder / WEIGHTS)
    if manifest.channels_last:
        network.to(memory_format=torch.channels_last)
    return network


def _restore(module: nn.Module, path: Path) -> None:
    try:
        module.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(f"Cannot load {path} ({str(error)[:200]}). Copy the bundle again.") from None


def _optional(files: BundleFiles, name: str, build: Callable[[dict[str, Tensor]], Kept]) -> Kept | None:
    """A bundle predicts without it."""
    content = files.read(name)
    try:
        return None if content is None else build(from_bytes(content))
    except (TypeError, KeyError):
        raise files.damaged(name) from None


def _arrays(tensors: dict[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: own.numpy() for name, own in tensors.items()}


def _fields(part: Familiarity | Seen) -> dict[str, Tensor]:
    return {own.name: getattr(part, own.name) for own in fields(part)}
