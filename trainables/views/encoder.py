"""Runs a backbone over stored rows."""

import torch
from cachetools import LRUCache, cached
from torch import Tensor

from trainables.data.info import DataInfo
from trainables.errors import InputError
from trainables.views.backbone import Backbone
from trainables.views.networks import load_encoder

_BATCH_SIZES = {"cpu": 16, "cuda": 128}


class Encoder:
    def __init__(self, backbone: Backbone, inputs: DataInfo, device: torch.device) -> None:
        self._backbone = backbone
        self._device = device
        self._batch_size = _BATCH_SIZES[device.type]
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
        rows = rows.to(self._device)
        inputs = rows.permute(0, 3, 1, 2) / 255 if rows.dtype == torch.uint8 else rows
        with (
            torch.autocast(self._device.type, torch.bfloat16, self._backbone.precision == "bfloat16"),
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),  # or convolutions keep 10 bits of 23
        ):
            return self.network(inputs).float().cpu()


@cached(LRUCache(1), key=lambda backbone, inputs, device: (backbone.key(), inputs.fingerprint, device))
def encoder_for(backbone: Backbone, inputs: DataInfo, device: torch.device) -> Encoder:
    """A process that encodes many chunks loads the network once."""
    return Encoder(backbone, inputs, device)
