"""The view of the data as a backbone's features: how it is made, stored, and joined to a head."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from trainables.data.base import Data, Split
from trainables.data.info import DataInfo, cut_note, cut_note_in, repeats_train
from trainables.data.texts import Pretrained
from trainables.errors import InputError
from trainables.networks.pretrained import Renormalise
from trainables.parts.options import Strict
from trainables.support.cache import digest
from trainables.views.adapter import Adapter
from trainables.views.backbone import Backbone
from trainables.views.encoders import TextEncoder, load_encoders, text_lengths
from trainables.views.extraction import Extractor
from trainables.views.pieces import in_pieces

_TOPICS_ALONE = 256
_CHUNK_ROWS = 256
_CROPPED_COPIES = 3
_SHARED = {
    *("classes", "class_counts", "sizes", "folds", "official", "subgroups", "subgroup_columns", "roles", "clock"),
    *("columns", "from_table", "binned"),
}
_COLUMN_SCALE = 0.25
"""Of a table's features beside a text's, so that one column weighs about as much as a leading direction of those."""
_MOST_VARIATION = 1e-3
"""Of one input's features between two batches, relative to their length. Rounding gives about 1e-6."""

Blocks = list[Tensor]
"""The features of the same rows from each of a backbone's networks."""


class FeatureStage(Strict):
    """How a sweep's inputs become features. It is known before any is encoded."""

    backbone: Backbone
    features: DataInfo
    copies: int = 0
    """How many augmented copies of ``train`` are encoded too."""

    @classmethod
    def checked(cls, backbone: Backbone, inputs: Data, flip: bool, crop_padding: int) -> Self:
        """Tries the backbone on the CPU, where an error can only come from the network and its inputs."""
        info = inputs.info
        networks = backbone.encoding(is_held_out=True).networks
        encoders = [Extractor(own, info, torch.device("cpu")) for own in networks]
        rows = inputs.splits["train"].read(torch.arange(2))
        notes = info.notes
        if isinstance(encoders[0].network, TextEncoder):
            _check_tokens(networks)
            lengths = {name: _lengths(split, info) for name, split in inputs.splits.items()}
            name = max(lengths, key=lambda name: int(lengths[name].max()))
            rows = torch.cat([rows[:1], inputs.splits[name].read(lengths[name].argmax()[None])])
            notes = _with_cut_note(info, lengths, encoders[0].network.length)
        topics = _topics(backbone, info)
        each = zip(encoders, networks, strict=True)
        width = topics + sum(_checked_width(encoder, info.for_backbone(rows), own.name) for encoder, own in each)
        features = DataInfo(
            fingerprint=digest([info.fingerprint, backbone.key(), topics, flip, crop_padding]),
            kind="features",
            shape=(info.column_features + width,),
            dense=width if info.tokens else 0,
            encoded=f"{info.summary}, encoded by {backbone.names}",
            notes=notes,
            **info.model_dump(include=_SHARED),
        )
        is_random = crop_padding or inputs.splits["train"].items is not None
        return cls(backbone=backbone, features=features, copies=_CROPPED_COPIES if is_random else int(flip))

    def adapter(self, inputs: DataInfo) -> Adapter:
        """Not yet fitted."""
        return Adapter(inputs, self.features.shape[0] - inputs.column_features, _topics(self.backbone, inputs))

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
    def of(cls, stage: FeatureStage, inputs: Data, raw: Mapping[str, Blocks], copies: Sequence[Blocks]) -> Self:
        """From each network's features of each split, and of each augmented copy of ``train``."""
        info = inputs.info
        adapter = stage.adapter(info)
        has_texts = info.of_backbone.kind == "texts"

        def viewed(name: str, rows: Tensor) -> Tensor:
            features = torch.cat([block[rows] for block in raw[name]], 1)
            if not has_texts:
                return adapter(features, None)
            stored = inputs.splits[name].read(rows)
            return _with_columns(adapter(features, info.for_backbone(stored)), stored, info)

        train = inputs.splits["train"]
        adapter.fit(raw["train"], info.for_backbone(train.read(torch.arange(len(train)))) if has_texts else None)
        tensors = {f"adapter:{name}": value for name, value in adapter.state_dict().items()}
        for name, split in inputs.splits.items():
            chunks = torch.arange(len(split)).split(_CHUNK_ROWS)
            tensors[f"features:{name}"] = torch.cat([viewed(name, rows) for rows in chunks])
            assert split.groups is not None
            tensors |= {f"labels:{name}": split.labels, f"groups:{name}": split.groups}
        if copies:
            tensors["augmented"] = torch.stack([adapter(torch.cat(copy, 1), None) for copy in copies])
        return cls(tensors)

    def data(self, info: DataInfo) -> Data:
        columns = [self.section(name) for name in ("features", "labels", "groups")]
        splits = {name: Split(*(column[name] for column in columns)) for name in info.sizes}
        return Data(info, splits, augmented=self.tensors.get("augmented"))

    def section(self, name: str) -> dict[str, Tensor]:
        return {key.partition(":")[2]: value for key, value in self.tensors.items() if key.startswith(f"{name}:")}


class EndToEnd(nn.Module):
    """Backbone, adapter and head as one network, for fine-tuning and for shipping."""

    def __init__(
        self, stage: FeatureStage, inputs: DataInfo, head: nn.Module, architecture: Path | None = None
    ) -> None:
        """With a bundle's ``architecture``, no pretrained weights are loaded."""
        super().__init__()
        self._inputs = inputs
        self.reads_tokens = bool(inputs.tokens)
        """Its rows are floats then, and yet RankMixup must not mix them."""
        self.rescale = Renormalise(inputs, (0.0,), (1.0,)) if inputs.kind == "images" else nn.Identity()
        self.encoder, *others = load_encoders(stage.backbone, inputs, architecture)
        self.beside = nn.ModuleList(others)
        self.adapter: Adapter = stage.adapter(inputs)
        self.head = head

    def forward(self, rows: Tensor) -> Tensor:
        features = [self.network_features(rows, number) for number in range(1 + len(self.beside))]
        return self.after_backbone(torch.cat(features, 1), rows)

    def network_features(self, rows: Tensor, number: int) -> Tensor:
        """What the feature cache holds for that one of the backbone's ``networks``."""
        encoder: Any = [self.encoder, *self.beside][number]

        def encode(inputs: Tensor) -> Tensor:
            return encoder(self.rescale(inputs)).float()

        is_recorded = torch.is_grad_enabled() or torch.compiler.is_compiling() or torch.jit.is_tracing()
        own = self._inputs.for_backbone(rows)
        if is_recorded or not rows.is_cpu or not len(rows):
            return encode(own)
        return in_pieces(encode, own, encoder.tokens(own))

    def after_backbone(self, features: Tensor, rows: Tensor) -> Tensor:
        adapted = self.adapter(features, self._inputs.for_backbone(rows))
        return self.head(_with_columns(adapted, rows, self._inputs))

    def train(self, mode: bool = True) -> Self:
        """The head was fitted to features without dropout, and with the backbone's own batch statistics."""
        super().train(mode)
        self.encoder.eval()
        self.beside.eval()
        return self


def _topics(backbone: Backbone, inputs: DataInfo) -> int:
    if inputs.of_backbone.kind != "texts":
        return 0
    return backbone.topics if backbone.has_network else _TOPICS_ALONE


def _with_columns(features: Tensor, rows: Tensor, inputs: DataInfo) -> Tensor:
    """A table's other columns come first, in the places that they have in its stored ``rows``."""
    return torch.cat([_COLUMN_SCALE * rows[:, : inputs.column_features], features], 1) if inputs.tokens else features


def _check_tokens(networks: Sequence[Backbone]) -> None:
    first, *others = networks
    for other in others:
        if Pretrained(str(other.folder()), 1).ids() != Pretrained(str(first.folder()), 1).ids():
            raise InputError(
                f"{other.name} has another vocabulary than {first.name}, whose tokens it would read. Change "
                "backbone.beside, or set it to []."
            )


def _checked_width(encoder: Extractor, rows: Tensor, name: str) -> int:
    try:
        alone, together = encoder(rows[:1])[0], encoder(rows)[0]
    except InputError:
        raise
    except (RuntimeError, ValueError, TypeError, AssertionError, IndexError) as error:
        setting = "image_size" if rows.dtype == torch.uint8 else "max_tokens"
        raise InputError(
            f"The backbone {name} cannot read these inputs ({str(error)[:200]}). Change backbone.{setting}."
        ) from None
    if (alone - together).norm() > _MOST_VARIATION * alone.norm():
        raise InputError(
            f"The backbone {name} gives one input other features in each call or batch, so a prediction could not be "
            "repeated. Change backbone.name."
        )
    return len(alone)


def _lengths(split: Split, info: DataInfo) -> Tensor:
    chunks = torch.arange(len(split)).split(_CHUNK_ROWS)
    return torch.cat([text_lengths(info.for_backbone(split.read(rows)), info.padding_id) for rows in chunks])


def _with_cut_note(info: DataInfo, by_split: Mapping[str, Tensor], limit: int) -> tuple[str, ...]:
    """A backbone may read fewer tokens than are stored. Its note then takes the place of the tokenizer's."""
    lengths = torch.cat([own for name, own in by_split.items() if not repeats_train(name, info.folds)])
    if not (cut := int((lengths > limit).sum())):
        return info.notes
    earlier = cut_note_in(info.notes)
    if earlier:
        most = info.of_backbone.shape[0]
        remedy = f"Raise backbone.max_tokens, and beyond {most:,} data.max_tokens too, if the network allows."
    else:
        remedy = f"Raise backbone.max_tokens (the longest has {int(lengths.max()):,})."
    return *(note for note in info.notes if note != earlier), cut_note(cut, len(lengths), limit, remedy)
