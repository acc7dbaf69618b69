"""What a data source returns, and what the training loop receives."""

import math
import os
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal, Protocol

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor

from trainables.data.info import Clock, DataInfo, Official
from trainables.errors import InputError
from trainables.parts.registry import Method

Size = PositiveInt | Annotated[float, Field(gt=0, lt=1)]
"""A number of examples, or a fraction of them."""

_RESIDENT_BYTES = 1 << 30


class Inputs(Protocol):
    """A tensor, or anything that reads the rows at some indices when asked."""

    def __getitem__(self, indices: Tensor, /) -> Tensor: ...


class RowFile:
    """Equal-sized rows in a flat file. They are read, not mapped, so the process does not grow with the file."""

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: torch.dtype, writable: bool = False) -> None:
        self._path = path
        self._shape = shape
        self._dtype = dtype
        self.row_bytes = math.prod(shape) * dtype.itemsize
        # Held open, so that a running sweep keeps its data even if the cache is renewed or deleted.
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT if writable else os.O_RDONLY, 0o644)
        weakref.finalize(self, os.close, self._descriptor)

    def __getitem__(self, indices: Tensor) -> Tensor:
        rows = torch.empty(len(indices), *self._shape, dtype=self._dtype)
        for offset, view in self._runs(indices, rows):
            if os.preadv(self._descriptor, [view], offset) != len(view):
                raise OSError(f"{self._path} is cut short. Delete its folder, and it will be made again.")
        return rows

    def __setitem__(self, indices: Tensor, rows: Tensor) -> None:
        for offset, view in self._runs(indices, rows.contiguous()):
            while len(view):
                written = os.pwrite(self._descriptor, view, offset)
                offset = offset + written
                view = view[written:]

    def _runs(self, indices: Tensor, rows: Tensor) -> Iterator[tuple[int, memoryview]]:
        """For each stretch of consecutive indices, its place in the file and its bytes in ``rows``."""
        content = rows.numpy().data.cast("B")
        order = indices.tolist()
        start = 0
        for end in range(1, len(order) + 1):
            if end == len(order) or order[end] != order[end - 1] + 1:
                yield order[start] * self.row_bytes, content[start * self.row_bytes : end * self.row_bytes]
                start = end


@dataclass(frozen=True)
class Split:
    """``inputs`` are N x H x W x C uint8 images, or floats that reach the model unchanged.

    ``labels`` are N class indices, or N x H x W masks in which -1 is ignored. Examples that have the
    same number in ``groups`` stay together when the split is divided, and when intervals resample them,
    even across shifted splits. ``subgroups`` are N x G booleans: who is in each of the corpus's subgroups.
    Peacock itself sets ``is_distinctive``: whether another row like this one would be a copy of it, and not chance.
    With ``times``, the split is divided in their order. With ``items``, the inputs are one draw from the user's random
    Dataset, and training reads those indices of it afresh.
    """

    inputs: Inputs
    labels: Tensor
    groups: Tensor | None = None
    subgroups: Tensor | None = None
    is_distinctive: Tensor | None = None
    times: Tensor | None = None
    items: Tensor | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def read(self, indices: Tensor) -> Tensor:
        if isinstance(self.inputs, Tensor):  # several times faster than indexing
            return self.inputs.index_select(0, indices.to(self.inputs.device))
        return self.inputs[indices]

    def grouped_from(self, first: int) -> "Split":
        """Where it has no groups, each example is a group of its own, and they are numbered from ``first``."""
        return self if self.groups is not None else replace(self, groups=first + torch.arange(len(self)))

    def subset(self, indices: Tensor) -> "Split":
        """A view that reads nothing until asked."""
        columns = self.groups, self.subgroups, self.is_distinctive, self.times, self.items
        kept = (None if column is None else column[indices] for column in columns)
        return Split(_Subset(self, indices), self.labels[indices], *kept)


@dataclass(frozen=True)
class _Subset:
    whole: Split
    indices: Tensor

    def __getitem__(self, indices: Tensor) -> Tensor:
        return self.whole.read(self.indices[indices])


def read_ahead(split: Split, batches: Iterable[Tensor], loaders: int) -> Iterator[Tensor]:
    """The inputs of each batch of indices, in order, while ``loaders`` threads read the next ones."""
    if isinstance(split.inputs, Tensor) or not loaders:
        yield from map(split.read, batches)
        return
    waiting: deque[Future[Tensor]] = deque()
    with ThreadPoolExecutor(loaders) as pool:
        for batch in batches:
            waiting.append(pool.submit(split.read, batch))
            if len(waiting) > loaders:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


@dataclass(frozen=True)
class Corpus:
    """Labelled data as published. ``val`` is halved into ``calib`` and ``val``.

    A missing ``val`` or ``test`` is carved out of ``train``. ``notes`` are shown before training.
    """

    classes: Sequence[str]
    train: Split
    test: Split | None = None
    val: Split | None = None
    shifts: Mapping[str, Split] = field(default_factory=dict)
    notes: Sequence[str] = ()
    columns: Sequence[str] = ()
    """The names of the features, by which a bundle finds them in a table."""
    official: Official | None = None
    subgroups: Sequence[str] = ()
    """The names of parts of the test data that are also scored on their own."""
    stretched: bool = False
    """Whether its images are resized whole, as those of other sites must then be."""
    roles: Mapping[str, str] = field(default_factory=dict)
    subgroup_columns: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    clock: Clock | None = None
    """These three are as in ``DataInfo``. With a clock, the past trains and the future is held out."""


class DataSource(Method):
    """Reads a data set. Its result is cached until the options or the files change."""

    kind = "data source"

    class Options(Method.Options):
        path: Path | None = None
        shift: tuple[Path, ...] = ()
        val_shift: Path | None = None
        train_size: Size | None = None
        calib_size: Size = 0.1
        val_size: Size = 0.1
        test_size: Size | None = None
        imbalance: Annotated[float, Field(ge=1)] = 1
        generated_shift: bool = True
        val_corruptions: Literal["related", "assorted"] = "related"
        cross_fit_below: NonNegativeInt = 0
        split_seed: NonNegativeInt = 0
        keep_copies_together: bool = True
        cache_gb: NonNegativeFloat = 20

    options: Options

    def read(self) -> Corpus:
        raise NotImplementedError

    def location(self) -> Path | None:
        """The file or folder that is read."""
        return self.options.path

    def root(self, layout: str) -> Path:
        """The ``path`` option, or an error that describes the ``layout`` expected there."""
        path = self.options.path
        if path is None:
            raise InputError(f"This preset needs --data PATH, holding {layout}.")
        if not path.exists():
            raise InputError(f"The data {path} does not exist. Give --data a path holding {layout}.")
        return path


@dataclass(frozen=True)
class Data:
    info: DataInfo
    splits: Mapping[str, Split]
    tokenizer: Path | None = None
    """The folder of what turns texts, or a table's cells, into rows."""
    augmented: Tensor | None = None
    """If the inputs are a backbone's features: those of augmented copies of ``train``, as copies x N x D."""
    marks: Mapping[str, Tensor] = field(default_factory=dict)
    """For each split that was read, and not generated, a hash of each stored row."""

    def targets(self, split: str, examples: Tensor | slice = slice(None)) -> Tensor:
        """The label of each row of logits that these examples give."""
        labels = self.splits[split].labels[examples]
        if labels.ndim == 1:
            return labels
        masks = self._scored(labels)
        return masks[masks >= 0].long()

    def sources(self, split: str) -> Tensor:
        """The group of each row of logits. Corrupted copies of an image, and its pixels, share one."""
        groups, labels = self.splits[split].groups, self.splits[split].labels
        assert groups is not None
        return groups if labels.ndim == 1 else groups.repeat_interleave((self._scored(labels) >= 0).sum((1, 2)))

    def distinctive_marks(self, split: str) -> Tensor:
        """With 0 for the rows that chance could repeat."""
        is_distinctive = self.splits[split].is_distinctive
        assert is_distinctive is not None
        return self.marks[split] * is_distinctive

    def resident_on(self, device: torch.device) -> "Data":
        """Load the cached splits that every epoch reads onto ``device``, while they take under 1 GiB together."""
        splits = dict(self.splits)
        budget = _RESIDENT_BYTES
        for name in ("train", "val", "calib"):
            inputs, count = splits[name].inputs, len(splits[name])
            if not isinstance(inputs, Tensor | RowFile):
                continue
            if (size := inputs.nbytes if isinstance(inputs, Tensor) else inputs.row_bytes * count) <= budget:
                whole = inputs if isinstance(inputs, Tensor) else inputs[torch.arange(count)]
                splits[name] = replace(splits[name], inputs=whole.to(device))
                budget -= size
        return replace(self, splits=splits)

    def _scored(self, masks: Tensor) -> Tensor:
        return masks[:, :: self.info.pixel_stride, :: self.info.pixel_stride]
