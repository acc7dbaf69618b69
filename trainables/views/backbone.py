"""Which pretrained network encodes the inputs, and how they reach it."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import Field, NonNegativeInt

from trainables.errors import Unavailable
from trainables.networks.pretrained import TORCHVISION, fetch_torchvision, full_name, using_transformers
from trainables.networks.processor import Processor
from trainables.parts.options import Strict
from trainables.support.cache import digest
from trainables.support.hub import PROCESSOR_FILES, checksum, is_timm, local_copy, snapshot
from trainables.views.pooling import Dense, Pooling, default_prompt

WORD_COUNTS = "word counts"
"""Stands for the backbone where a table's texts have none, so that their features are their topics alone."""


class Backbone(Strict):
    name: str = Field(min_length=1)
    """A Hugging Face name or folder, timm/NAME or torchvision/NAME."""
    revision: str | None = None
    image_size: int | None = Field(None, ge=8, le=2048)
    """Unless set, the network's own."""
    max_tokens: int = Field(128, ge=8)
    prefix: str | None = None
    """Put before each text. Unless set, the model's default prompt, or what the E5 models expect."""
    topics: NonNegativeInt = 0
    """Features of a text's word counts, beside the network's. They see the whole text, and its rare words."""
    processor: Literal["plain"] | Processor | None = None
    """Unless set, what the checkpoint's own image processor does."""
    pooling: Literal["network", "plain"] | Pooling | None = None
    """Unless set, what its sentence-transformers files describe, or else what suits the ``network``."""
    precision: Literal["float32", "bfloat16", "auto"] = "float32"
    """For ``train`` alone. Held-out rows are encoded as the bundle encodes them, in float32."""
    beside: tuple["Backbone", ...] = ()
    """Further networks, whose features stand beside this one's. They read its tokens, and have its precision."""

    @property
    def networks(self) -> list["Backbone"]:
        """Itself and those beside it, each alone."""
        others = (own for other in self.beside for own in other.networks)
        return [own.model_copy(update={"beside": (), "precision": self.precision}) for own in (self, *others)]

    @property
    def names(self) -> str:
        return " and ".join(own.name for own in self.networks)

    @property
    def torchvision(self) -> str | None:
        """The architecture's name, if it is one of torchvision's."""
        return self.name.removeprefix(TORCHVISION) if self.name.startswith(TORCHVISION) else None

    @property
    def has_network(self) -> bool:
        return self.name != WORD_COUNTS

    @property
    def is_local(self) -> bool:
        return Path(self.name).is_absolute()

    @property
    def side(self) -> int:
        """The longer side of the images that it reads, or 0 where that is not settled."""
        return self.image_size or (max(self.processor.size) if isinstance(self.processor, Processor) else 0)

    def key(self) -> str:
        """A hash of what, besides an input itself, decides the network's features. Stored trials are named by it."""
        name = None if self.is_local else self.name
        steps = self.model_dump(mode="json", include={"processor", "pooling"}).items()
        own = [step for step in steps if step[1] != "plain"] + [other.key() for other in self.networks[1:]]
        return digest([1, name, self.revision, self.image_size, self.max_tokens, self.precision, *own])

    def encoding(self, is_held_out: bool) -> "Backbone":
        """With the one precision that such rows are encoded in."""
        is_fast = self.precision == "bfloat16" or (self.precision == "auto" and torch.cuda.is_available())
        return self.model_copy(update={"precision": "bfloat16" if is_fast and not is_held_out else "float32"})

    def fetched(self, announce: Callable[[str], None]) -> "Backbone":
        """With its weights on this machine, and with all settled that its files decide, so no node decides again."""
        return self._fetched_alone(announce).model_copy(update={"beside": tuple(self._fetched_others(announce))})

    def folder(self) -> Path:
        """Of a Hugging Face model. A node that lacks it downloads the same revision."""
        return Path(self.name) if self.is_local else local_copy(self.name, self.revision)

    def _fetched_others(self, announce: Callable[[str], None]) -> Iterator["Backbone"]:
        """A sweep can do without one, unless it has already settled on its revision."""
        for other in self.beside:
            try:
                yield other.fetched(announce)
            except Unavailable as error:
                if other.revision:
                    raise
                announce(f"Note: {error} The sweep goes on with {self.name} alone.")

    def _fetched_alone(self, announce: Callable[[str], None]) -> "Backbone":
        backbone = self.model_copy(update={"name": full_name(self.name)})
        if architecture := backbone.torchvision:
            own = {
                "revision": fetch_torchvision(architecture, announce),
                "prefix": self.prefix or "",
                "processor": self.processor or Processor.of_torchvision(architecture),
                "pooling": self.pooling or "network",
            }
            return backbone.model_copy(update=own)
        return backbone.model_copy(update=backbone._settled_by_files(announce))

    def _settled_by_files(self, announce: Callable[[str], None]) -> dict[str, Any]:
        download = local_copy if self.pooling else snapshot  # only the hub knows whether there are pooling files
        folder = Path(self.name) if self.is_local else download(self.name, self.revision, announce)
        with using_transformers(f"the backbone {self.name}"):
            prefix = self.prefix
            if prefix is None:
                prefix = default_prompt(folder) or ("query: " if re.search(r"\be5-", Path(self.name).name) else "")
            has_processor = is_timm(folder) or any((folder / name).exists() for name in PROCESSOR_FILES)
            processor = self.processor or (Processor.measured(folder) if has_processor else None)
            pooling = self.pooling or Pooling.read(folder, prefix) or "network"
            layers = pooling.layers if isinstance(pooling, Pooling) else ()
            with_weights = [folder, *(folder / layer.path for layer in layers if isinstance(layer, Dense))]
            revision = checksum(*with_weights) if self.is_local else folder.name
        return {"revision": revision, "prefix": prefix, "processor": processor, "pooling": pooling}
