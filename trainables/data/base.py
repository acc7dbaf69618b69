"""What a data source returns, and what the training loop receives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Protocol

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor

from trainables.data.info import DataInfo
from trainables.errors import InputError
from trainables.registry import Method

Size = PositiveInt | Annotated[float, Field(gt=0, lt=1)]
"""A number of examples, or a fraction of them."""


class Inputs(Protocol):
    """A tensor, or anything that reads the rows at some indices when asked."""

    def __getitem__(self, indices: Tensor, /) -> Tensor: ...


@dataclass(frozen=True)
class Split:
    """``inputs`` are N x H x W x C uint8 images, or floats that reach the model unchanged."""

    inputs: Inputs
    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)

    def read(self, indices: Tensor) -> Tensor:
        if isinstance(self.inputs, Tensor):  # several times faster than indexing
            return self.inputs.index_select(0, indices.to(self.inputs.device))
        return self.inputs[indices]


@dataclass(frozen=True)
class Corpus:
    """Labelled data as published. ``calib``, ``val`` and a missing ``test`` are carved out later."""

    classes: Sequence[str]
    train: Split
    test: Split | None = None
    shifts: Mapping[str, Split] = field(default_factory=dict)


class DataSource(Method):
    """Reads a data set. Its result is cached until the options or the files change."""

    kind = "data source"

    class Options(Method.Options):
        path: Path | None = None
        shift: tuple[Path, ...] = ()
        train_size: Size | None = None
        calib_size: Size = 0.1
        val_size: Size = 0.1
        test_size: Size | None = None
        imbalance: Annotated[float, Field(ge=1)] = 1
        generated_shift: bool = True
        split_seed: NonNegativeInt = 0

    options: Options

    def read(self) -> Corpus:
        raise NotImplementedError

    def root(self, layout: str) -> Path:
        """The ``path`` option, or an error that describes the ``layout`` expected there."""
        path = self.options.path
        if path is None:
            raise InputError(f"The data source '{self.name}' needs --data PATH, holding {layout}.")
        if not path.exists():
            raise InputError(f"The data {path} does not exist. Give --data a path holding {layout}.")
        return path


@dataclass(frozen=True)
class Data:
    info: DataInfo
    splits: Mapping[str, Split]

    def resident_on(self, device: torch.device) -> "Data":
        """Move the splits that every epoch reads to ``device``, while they take under 1 GiB together."""
        splits, budget = dict(self.splits), 1 << 30
        for name in ("train", "val", "calib"):
            inputs = splits[name].inputs
            if isinstance(inputs, Tensor) and inputs.nbytes <= budget:
                splits[name] = replace(splits[name], inputs=inputs.to(device))
                budget -= inputs.nbytes
        return replace(self, splits=splits)
