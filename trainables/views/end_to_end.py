"""Backbone, adapter and head as one network, for fine-tuning and for shipping."""

from pathlib import Path
from typing import Self

from torch import Tensor, nn

from trainables.data.info import DataInfo
from trainables.networks.pretrained import Renormalise
from trainables.views.adapter import Adapter
from trainables.views.features import FeatureStage
from trainables.views.networks import load_encoder


class EndToEnd(nn.Module):
    def __init__(
        self, stage: FeatureStage, inputs: DataInfo, head: nn.Module, architecture: Path | None = None
    ) -> None:
        """With a bundle's ``architecture``, no pretrained weights are loaded."""
        super().__init__()
        self.rescale = Renormalise(inputs, (0.0,), (1.0,)) if inputs.kind == "images" else nn.Identity()
        self.encoder = load_encoder(stage.backbone, inputs, architecture)
        self.adapter: Adapter = stage.adapter(inputs)
        self.head = head

    def forward(self, rows: Tensor) -> Tensor:
        return self.head(self.adapter(self.encoder(self.rescale(rows)).float(), rows))

    def train(self, mode: bool = True) -> Self:
        """The head was fitted to features without dropout, and with the backbone's own batch statistics."""
        super().train(mode)
        self.encoder.eval()
        return self
