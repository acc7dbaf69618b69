"""Encoded data: what the trials of a sweep with a backbone train on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from trainables.data.base import Data, Split
from trainables.data.info import DataInfo
from trainables.encoding.adapter import Adapter
from trainables.encoding.backbone import Backbone
from trainables.encoding.encoder import Encoder
from trainables.parts.options import Strict
from trainables.support.hashing import digest

_CROPPED_COPIES = 3
_CHUNK_ROWS = 256


class FeatureStage(Strict):
    """How a sweep's inputs become features. It is known before any is encoded."""

    backbone: Backbone
    features: DataInfo
    copies: int = 0
    """How many augmented copies of ``train`` are encoded too."""

    @classmethod
    def checked(cls, backbone: Backbone, inputs: Data, flip: bool, crop_padding: int) -> Self:
        """Runs the backbone on two inputs."""
        exact = backbone.model_copy(update={"precision": "float32"})
        width = Encoder(exact, inputs.info, torch.device("cpu"))(inputs.splits["train"].read(torch.arange(2))).shape[1]
        return cls.of(backbone, inputs.info, width, flip, crop_padding)

    @classmethod
    def of(cls, backbone: Backbone, inputs: DataInfo, width: int, flip: bool, crop_padding: int) -> Self:
        """``width`` is the backbone's own."""
        topics = backbone.topics if inputs.kind == "texts" else 0
        features = DataInfo(
            fingerprint=digest([inputs.fingerprint, backbone.key(), topics, flip, crop_padding]),
            kind="features",
            shape=(width + topics,),
            encoded=f"{inputs.summary}, encoded by {backbone.name}",
            **inputs.model_dump(
                include={"classes", "class_counts", "sizes", "folds", "notes", "official", "subgroups"}
            ),
        )
        return cls(backbone=backbone, features=features, copies=_CROPPED_COPIES if crop_padding else int(flip))

    def adapter(self, inputs: DataInfo) -> Adapter:
        """Not yet fitted."""
        return Adapter(inputs, self.features.shape[0], self.backbone.topics if inputs.kind == "texts" else 0)

    def stand_in(self, inputs: Data) -> Data:
        """Noise in the features' place, for checks and timings."""
        width = self.features.shape[0]
        noise = torch.randn(max(inputs.info.sizes.values()), width, generator=torch.Generator().manual_seed(0))
        noise /= width**0.5
        splits = {name: Split(noise[: len(own)], own.labels, own.groups) for name, own in inputs.splits.items()}
        copies = noise[: inputs.info.sizes["train"]].expand(self.copies, -1, -1) if self.copies else None
        return Data(self.features, splits, augmented=copies)


@dataclass(frozen=True)
class Features:
    """Everything that a worker needs, as the tensors of one file."""

    tensors: Mapping[str, Tensor]

    @classmethod
    def of(cls, stage: FeatureStage, inputs: Data, raw: Mapping[str, Tensor], copies: list[Tensor]) -> Self:
        """From the backbone's features of each split, and of each augmented copy of ``train``."""

        def tokens(name: str, rows: Tensor) -> Tensor | None:
            return inputs.splits[name].read(rows) if inputs.info.kind == "texts" else None

        adapter = stage.adapter(inputs.info)
        adapter.fit(raw["train"], tokens("train", torch.arange(len(raw["train"]))))
        tensors = {f"adapter:{name}": value for name, value in adapter.state_dict().items()}
        for name, split in inputs.splits.items():
            chunks = torch.arange(len(split)).split(_CHUNK_ROWS)
            tensors[f"features:{name}"] = torch.cat([adapter(raw[name][rows], tokens(name, rows)) for rows in chunks])
            assert split.groups is not None
            tensors |= {f"labels:{name}": split.labels, f"groups:{name}": split.groups}
        if copies:
            tensors["augmented"] = torch.stack([adapter(copy, None) for copy in copies])
        return cls(tensors)

    def data(self, info: DataInfo) -> Data:
        columns = [self.section(name) for name in ("features", "labels", "groups")]
        splits = {name: Split(*(column[name] for column in columns)) for name in info.sizes}
        return Data(info, splits, augmented=self.tensors.get("augmented"))

    def section(self, name: str) -> dict[str, Tensor]:
        return {key.partition(":")[2]: value for key, value in self.tensors.items() if key.startswith(f"{name}:")}
