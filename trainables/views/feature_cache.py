"""A backbone's features on this machine, by the content of each input."""

import hashlib
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from trainables.support.locations import cache_home
from trainables.support.tensor_files import to_bytes
from trainables.views.backbone import Backbone

_KEY_BYTES = 16
_REVISION = 2
"""Raise it when the same backbone and input would give other features."""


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
