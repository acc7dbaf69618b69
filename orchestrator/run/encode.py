"""The view that trials train on. With a backbone, it encodes whatever inputs this machine has no features of."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TextIO

import torch
from torch import Tensor
from tqdm import tqdm

from orchestrator.errors import SweepStopped
from orchestrator.executors.base import Executor, Result, classify
from orchestrator.store.folder import SweepFolder, features_file
from trainables.data.base import Data
from trainables.data.info import DataInfo
from trainables.learners.network import Training
from trainables.learners.training.batches import crop, flip
from trainables.learners.training.datasets import read_afresh
from trainables.support.hardware import is_gpu_fault, worker_device
from trainables.support.seeding import generator
from trainables.support.tensor_files import from_bytes, to_bytes
from trainables.views.backbone import Backbone
from trainables.views.encoders import text_lengths
from trainables.views.extraction import FeatureCache, content_keys, encoder_for
from trainables.views.features import Blocks, Features, FeatureStage
from trainables.views.tokens import packed

_CHUNK_ROWS = 128
_TIMED_ROWS = 16
_LOG_LINE_SECONDS = 10

Reader = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Views:
    inputs: Data
    stage: FeatureStage | None
    data: Data
    """What trials train on: the inputs or, with a ``stage``, a stand-in for their features until ``encode`` has run."""


def encode(views: Views, training: Training, folder: SweepFolder, executor: Executor, terminal: TextIO) -> Views:
    """The folder keeps the features and any tokens, so that workers can read them and a later study encodes none."""
    if views.stage is None:
        return views
    inputs = views.inputs.info
    if inputs.of_backbone.kind == "texts" and not folder.store.exists(name := features_file(inputs.fingerprint)):
        folder.store.write(name, to_bytes(packed(views.inputs)))
    name = features_file(views.stage.features.fingerprint)
    features = Features(from_bytes(folder.store.read(name)))
    if not features.section("features").keys() >= views.inputs.splits.keys():
        features = Encoding(views.stage, views.inputs, training).run(executor, terminal)
        folder.store.write(name, to_bytes(features.tensors))
    return replace(views, data=features.data(views.stage.features))


@dataclass(frozen=True)
class _Source:
    """A split, or an augmented copy of ``train``."""

    read: Reader
    keys: list[bytes]
    lengths: Tensor
    networks: list[Backbone]
    """With the precision that it is encoded in."""


class _Pass:
    """The sources that one network encodes in one precision, with what this machine has of them."""

    def __init__(self, backbone: Backbone, sources: Sequence[_Source]) -> None:
        self.backbone = backbone
        self._sources = sources
        self._cache = FeatureCache(backbone)
        wanted = {key for source in sources for key in source.keys}
        self._known = self._cache.find(wanted)
        self.missing = len(wanted) - len(self._known)

    def chunks(self) -> Iterator[Tensor]:
        """Each distinct input that is missing, once, and texts in order of length."""
        seen = set(self._known)
        for source in self._sources:
            rows = []
            for row in source.lengths.argsort(stable=True).tolist():
                if source.keys[row] not in seen:
                    seen.add(source.keys[row])
                    rows.append(row)
            for start in range(0, len(rows), _CHUNK_ROWS):
                yield source.read(torch.tensor(rows[start : start + _CHUNK_ROWS]))

    def add(self, rows: Tensor, features: Tensor) -> None:
        keys = content_keys(rows)
        self._cache.add(keys, features)
        self._known.update(zip(keys, features, strict=True))

    def features(self, source: _Source) -> Tensor:
        return torch.stack([self._known[key] for key in source.keys])


class Encoding:
    def __init__(self, stage: FeatureStage, inputs: Data, training: Training) -> None:
        self._stage = stage
        self._inputs = inputs
        backbone = stage.backbone
        exact = backbone.encoding(is_held_out=True)
        fast = backbone.encoding(is_held_out=bool(inputs.info.folds))  # cross-fitting holds out every row in turn
        train = inputs.splits["train"]
        self._splits = {
            name: self._source(split.read, len(split), fast if name == "train" else exact)
            for name, split in inputs.splits.items()
        }
        copies = (_augmented(_drawn(inputs, copy), len(train), training, copy) for copy in range(stage.copies))
        self._copies = [self._source(read, len(train), fast) for read in copies]
        sources = [*self._splits.values(), *self._copies]
        self._passes = {
            own: _Pass(own, [source for source in sources if own in source.networks])
            for own in dict.fromkeys([*fast.networks, *exact.networks])
        }
        self.missing = sum(own.missing for own in self._passes.values())

    def seconds(self, executor: Executor) -> float:
        """About how long the missing inputs will take."""
        train = self._splits["train"]
        sample = train.read(torch.randperm(len(train.keys), generator=generator("timed"))[:_TIMED_ROWS])
        return sum(
            each * own.missing / executor.spread_width()
            for own in self._passes.values()
            if own.missing
            for _, each in self._spread(executor, _seconds_each, own.backbone, [sample])
        )

    def run(self, executor: Executor, terminal: TextIO) -> Features:
        interval = 0.5 if terminal.isatty() else _LOG_LINE_SECONDS
        label = f"Encoding with {self._stage.backbone.names}"
        with tqdm(
            desc=label,
            total=self.missing,
            unit=" inputs",
            file=terminal,
            mininterval=interval,
            ascii=True,
            disable=not self.missing,
        ) as bar:
            for own in (own for own in self._passes.values() if own.missing):
                for rows, features in self._spread(executor, _encode, own.backbone, own.chunks()):
                    own.add(rows, features)
                    bar.update(len(rows))
        raw = {name: self._features(source) for name, source in self._splits.items()}
        return Features.of(self._stage, self._inputs, raw, [self._features(source) for source in self._copies])

    def _spread(
        self, executor: Executor, work: Callable[..., Result], backbone: Backbone, chunks: Iterable[Tensor]
    ) -> Iterator[tuple[Tensor, Result]]:
        """The backbone has read such inputs on the CPU already, so an error here is the hardware's."""
        try:
            yield from executor.spread(partial(work, backbone, self._inputs.info), chunks)
        except (RuntimeError, MemoryError) as error:
            if classify(error).cause == "memory":
                cause, fix = "ran out of memory", "Free some, or choose a smaller backbone"
            elif is_gpu_fault(error):
                cause, fix = "met a fault of the GPU", "Check it with `peacock check`, or set run.device=cpu"
            else:
                raise
            raise SweepStopped(
                f"Encoding {cause} ({str(error).strip().partition(chr(10))[0][:200]}). What is encoded is kept. {fix}, "
                "then run this again."
            ) from None

    def _features(self, source: _Source) -> Blocks:
        return [self._passes[own].features(source) for own in source.networks]

    def _source(self, read_stored: Reader, count: int, backbone: Backbone) -> _Source:
        info = self._inputs.info

        def read(rows: Tensor) -> Tensor:
            return info.for_backbone(read_stored(rows))

        keys = []
        lengths = torch.zeros(count, dtype=torch.long)
        for rows in torch.arange(count).split(_CHUNK_ROWS):
            keys += content_keys(inputs := read(rows))
            if info.of_backbone.kind == "texts":
                lengths[rows] = text_lengths(inputs, info.padding_id)
        return _Source(read, keys, lengths, backbone.networks)


def _drawn(inputs: Data, copy: int) -> Reader:
    """``train``, in a new draw if it comes from a random Dataset."""
    train = inputs.splits["train"]
    if (items := train.items) is None:
        return train.read
    return lambda rows: next(read_afresh([items[rows]], inputs.info, ("copy", copy), loaders=0, needs_pixels=True))


def _augmented(read: Reader, count: int, training: Training, copy: int) -> Reader:
    """Every other copy is mirrored, and each has its own crops."""
    padding = training.crop_padding
    offsets = torch.randint(2 * padding + 1, (count, 2), generator=generator("copy", copy))

    def read_copy(rows: Tensor) -> Tensor:
        images = crop(read(rows), offsets[rows], padding) if padding else read(rows)
        return flip(images, torch.full(rows.shape, training.flip and copy % 2 == 0))

    return read_copy


def _encode(backbone: Backbone, inputs: DataInfo, rows: Tensor, cpus: int, gpus: float) -> Tensor:
    return encoder_for(backbone, inputs, worker_device(cpus, gpus))(rows)


def _seconds_each(backbone: Backbone, inputs: DataInfo, rows: Tensor, cpus: int, gpus: float) -> float:
    _encode(backbone, inputs, rows, cpus, gpus)  # loads the network
    started = time.perf_counter()
    _encode(backbone, inputs, rows, cpus, gpus)
    return (time.perf_counter() - started) / len(rows)
