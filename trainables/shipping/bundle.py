"""Loads a bundle, and predicts with it."""

import os
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from trainables.calibrators.base import Calibrator
from trainables.errors import InputError
from trainables.head import intercept, last_linear
from trainables.models.base import Network
from trainables.plugins import Plugin
from trainables.shipping.manifest import ARCHITECTURE, CALIBRATOR, PLUGINS, WEIGHTS, Manifest
from trainables.shipping.preprocessing import Preprocessing
from trainables.training.batches import Normaliser

Outputs = tuple[Tensor, Tensor | None]
"""Uncalibrated logits with the classes last, and the features if they were asked for."""


class Bundle:
    """A calibrated model, as ``load_bundle`` returns it. ``classes`` names the columns of its probabilities."""

    def __init__(self, manifest: Manifest, model: "LoadedModel | None", calibrator: Calibrator) -> None:
        self.classes = list(manifest.classes)
        self._manifest, self._model, self._calibrator = manifest, model, calibrator

    def predict(self, inputs: Any, batch_size: int = 64) -> np.ndarray:
        """Calibrated probabilities, N x K (N x H x W x K for segmentation).

        ``inputs`` is a list of image paths, PIL images or H x W x C uint8 arrays; a list of texts; or an
        array of feature rows. A bundle that holds only a calibrator takes logits.
        """
        if self._model is None:
            return self.calibrate(inputs)
        items = [inputs] if isinstance(inputs, str | os.PathLike) or not hasattr(inputs, "__len__") else inputs
        if batch_size < 1:
            raise InputError("The batch size must be at least 1.")
        outputs = self._model.run(items, batch_size, self._calibrator.needs_features)
        parts = [self.calibrate(z.flatten(0, -2), features).reshape(z.shape) for z, features in outputs]
        return np.concatenate(parts) if parts else np.empty((0, len(self.classes)))

    @torch.no_grad()
    def calibrate(self, logits: Tensor | ArrayLike, features: Tensor | ArrayLike | None = None) -> np.ndarray:
        """Calibrated probabilities from N x K logits. AdaTS also needs the inputs of the model's last layer."""
        z, width = torch.as_tensor(logits).cpu().double(), self._manifest.features
        if z.ndim != 2 or z.shape[1] != len(self.classes) or not z.amax(1).isfinite().all():
            raise InputError(f"Expected N x {len(self.classes)} finite logits, got shape {tuple(z.shape)}.")
        hidden = None if features is None or not width else torch.as_tensor(features).cpu().float()
        if width and (hidden is None or hidden.shape != (len(z), width)):
            raise InputError(f"This calibrator needs {len(z)} x {width} features beside the logits.")
        return self._calibrator(z.float(), hidden).double().softmax(1).numpy()


class LoadedModel:
    """A bundle's preprocessing and network, without its calibrator."""

    def __init__(self, manifest: Manifest, folder: Path, device: torch.device) -> None:
        assert manifest.model is not None and manifest.inputs is not None
        self.preprocess, self._device = Preprocessing(manifest.inputs, folder), device
        with torch.random.fork_rng(devices=[]):
            family = Network.named(manifest.model.name)(**manifest.model.options)
            network = _restored(family.rebuild(manifest.inputs, folder / ARCHITECTURE), folder / WEIGHTS)
        self._network = nn.Sequential(Normaliser(manifest.inputs), network).eval()
        self._network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def run(self, items: Any, batch_size: int, with_features: bool) -> Iterator[Outputs]:
        for start in range(0, len(items), batch_size):
            yield self._forward(self.preprocess(list(items[start : start + batch_size])), with_features)

    @torch.no_grad()
    def _forward(self, rows: Tensor, with_features: bool) -> Outputs:
        features: list[Tensor] = []
        with intercept(last_linear(self._network), features.append) if with_features else nullcontext():
            logits = self._network(rows.to(self._device))
        return logits.movedim(1, -1).cpu(), features[0].cpu() if features else None


def load_bundle(path: str | os.PathLike[str], *, device: str = "cpu", trust_plugins: bool = False) -> Bundle:
    """Load a sweep's ``best/`` folder, or what ``peacock calibrate`` saved. Nothing is downloaded.

    If its network or calibrator comes from a plug-in, loading runs that code, and needs ``trust_plugins``.
    """
    return Bundle(*load_parts(Path(path).expanduser(), device, trust_plugins))


def load_parts(folder: Path, device: str, trust_plugins: bool) -> tuple[Manifest, LoadedModel | None, Calibrator]:
    manifest = Manifest.read(folder)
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
    _restored(calibrator, folder / CALIBRATOR)
    return manifest, LoadedModel(manifest, folder, place) if manifest.model else None, calibrator.eval()


def _restored(module: nn.Module, path: Path) -> nn.Module:
    try:
        module.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(f"Cannot load {path} ({str(error)[:200]}). Copy the bundle again.") from None
    return module
