"""Runs a backbone over stored rows, and keeps the features on this machine by the content of each input."""

import hashlib
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import torch
from cachetools import LRUCache, cached
from safetensors import SafetensorError, safe_open
from torch import Tensor

from trainables.data.info import DataInfo
from trainables.errors import InputError
from trainables.support.cache import cache_home
from trainables.support.tensor_files import to_bytes
from trainables.views.backbone import Backbone
from trainables.views.encoders import load_encoder
from trainables.views.pieces import in_pieces

_BATCH_SIZE = 128
_KEY_BYTES = 16
_REVISION = 2
"""Raise it when the same backbone and input would give other features."""


class Extractor:
    def __init__(self, backbone: Backbone, inputs: DataInfo, device: torch.device) -> None:
        self._backbone = backbone
        self._device = device
        self._batch_size = _BATCH_SIZE
        self.network = load_encoder(backbone, inputs).to(device)

    def __call__(self, rows: Tensor) -> Tensor:
        """Texts of like length should come together, since a batch costs as much as its longest."""
        while True:
            try:
                features = torch.cat([self._encode(batch) for batch in rows.split(self._batch_size)])
                break
            except torch.OutOfMemoryError:
                if self._batch_size == 1:
                    raise
                self._batch_size //= 2
        if not features.isfinite().all():
            fix = "Check its weights" if self._backbone.precision == "float32" else "Set backbone.precision=float32"
            raise InputError(f"The features of {self._backbone.name} are not finite. {fix}.")
        return features

    @torch.no_grad()
    def _encode(self, rows: Tensor) -> Tensor:
        with (
            torch.autocast(self._device.type, torch.bfloat16, self._backbone.precision == "bfloat16"),
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),  # or convolutions keep 10 bits of 23
        ):
            if self._device.type == "cpu":
                return in_pieces(self._features, rows, self.network.tokens(rows))
            return self._features(rows.to(self._device)).cpu()

    def _features(self, rows: Tensor) -> Tensor:
        return self.network(rows.permute(0, 3, 1, 2) / 255 if rows.dtype == torch.uint8 else rows).float()


@cached(LRUCache(1), key=lambda backbone, inputs, device: (backbone.key(), inputs.fingerprint, device))
def encoder_for(backbone: Backbone, inputs: DataInfo, device: torch.device) -> Extractor:
    """A process that encodes many chunks loads the network once."""
    return Extractor(backbone, inputs, device)


def content_keys(rows: Tensor) -> list[bytes]:
    shape = repr(tuple(rows.shape[1:])).encode()
    return [hashlib.blake2b(shape + row.tobytes(), digest_size=_KEY_BYTES).digest() for row in rows.numpy()]


class FeatureCache:
    """A file for each chunk, written whole or not at all, so that a killed run loses at most the chunks in hand."""

    def __init__(self, backbone: Backbone) -> None:
        """``backbone`` is one that ``Backbone.encoding`` gave, so each precision has a folder of its own."""
        self._folder = cache_home() / "features" / f"{backbone.key()}-{_REVISION}"

    def find(self, wanted: Collection[bytes]) -> dict[bytes, Tensor]:
        found: dict[bytes, Tensor] = {}
        for path in sorted(self._folder.glob("*.safetensors")):
            try:
                with safe_open(path, "pt") as file:
                    keys = [row.tobytes() for row in file.get_tensor("keys").numpy()]
                    if rows := [row for row, key in enumerate(keys) if key in wanted and key not in found]:
                        found.update(zip((keys[row] for row in rows), file.get_tensor("features")[rows], strict=True))
            except SafetensorError:
                path.unlink(missing_ok=True)  # its inputs are encoded again
        return found

    def add(self, keys: Sequence[bytes], features: Tensor) -> None:
        joined = b"".join(keys)
        table = torch.tensor(np.frombuffer(joined, np.uint8).reshape(-1, _KEY_BYTES))
        self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
            file.write(to_bytes({"keys": table, "features": features}))
        Path(file.name).replace(self._folder / f"{hashlib.sha256(joined).hexdigest()[:16]}.safetensors")
