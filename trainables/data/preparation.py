"""One pass over all the data, in bounded memory: checks it, fingerprints it, and writes what is cached."""

import hashlib
import math
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainables.data.assembly import Assembly
from trainables.data.base import Data, DataSource, RowFile, Split
from trainables.data.copies import distinctive_cells, marks_of
from trainables.data.corruptions import TEST_KINDS, VALIDATION_KINDS, corrupt
from trainables.data.images import UnreadableImages
from trainables.data.info import DataInfo, repeats_train
from trainables.data.normalisation import Normalisation
from trainables.data.splitting import sample
from trainables.errors import InputError
from trainables.support.seeding import generator
from trainables.support.tensor_files import to_bytes

INFO = "info.json"
COLUMNS = {column: f"{column}.safetensors" for column in ("labels", "groups", "subgroups", "is_distinctive", "items")}
MARKS = "marks.safetensors"
TOKENIZER = "tokenizer"
DTYPES = {"images": torch.uint8, "texts": torch.int32, "features": torch.float32}
_CHUNK_BYTES = 4 << 20
_MAX_GENERATED = 10_000
_FEW_GENERATED = 500


def rows_path(folder: Path, position: int) -> Path:
    return folder / f"{position}.rows"


class Preparation:
    def __init__(self, assembly: Assembly, options: DataSource.Options, folder: Path) -> None:
        self._assembly = assembly
        self._options = options
        self._folder = folder
        self._splits = dict(assembly.splits)
        self._distinct = [name for name in assembly.splits if not repeats_train(name, assembly.folds)]
        self._faults: list[str] = []
        self._marks: dict[str, Tensor] = {}
        first = next(self._chunks(self._splits["train"], 1), None)
        if first is None:
            raise UnreadableImages(self._faults)
        self._faults.clear()
        self._shape = tuple(first[1].shape[1:])
        are_texts = assembly.tokenizer and not assembly.encoding
        self._kind = "texts" if are_texts else "images" if first[1].dtype == torch.uint8 else "features"
        if self._kind == "images" and (len(self._shape) != 3 or self._shape[2] not in (1, 3)):
            raise InputError(f"uint8 inputs must be N x H x W x C images with 1 or 3 channels, not N x {self._shape}.")
        stated = Normalisation.among(dict(options)) if self._kind == "images" else None
        self._normalisation = stated and stated.for_channels(self._shape[2])
        self._histogram = torch.zeros(self._shape[-1], 256, dtype=torch.float64)

    def write(self) -> None:
        options = self._options
        classes = self._assembly.corpus.classes
        generate = options.generated_shift and self._kind == "images"
        row_bytes = math.prod(self._shape) * DTYPES[self._kind].itemsize
        # Tokens are small, and a tokenizer is not safe on loader threads.
        size = row_bytes * sum(map(len, self._splits.values()))
        fits = self._assembly.tokenizer is not None or size <= options.cache_gb * 1e9
        # Generated copies are left out of the fingerprint: their last bit can differ between processors.
        content = hashlib.sha256(repr((list(classes), generate, options.split_seed)).encode())
        for position, name in enumerate(list(self._splits)):
            self._scan(name, content, self._new_file(position) if fits else None, max(1, _CHUNK_BYTES // row_bytes))
        if self._faults:
            raise UnreadableImages(self._faults)
        if self._assembly.values:
            self._judge_cells()
        if generate:
            self._generate()
            if options.val_corruptions == "related" and not options.val_shift:
                content.update(b"related")
        stride = getattr(options, "pixel_stride", 1)
        if self._assembly.folds:  # the groups decide the folds
            content.update(np.asarray(self._splits["train"].groups).data)
        if self._splits["train"].items is not None:
            content.update(b"afresh")
        if self._normalisation:
            content.update(repr(tuple(self._normalisation)).encode())
        if stride > 1:
            content.update(f"stride {stride}".encode())
        info = self._describe(content.hexdigest()[:16], stride, streamed=not fits)
        for column, name in COLUMNS.items():
            values = {key: getattr(split, column) for key, split in self._splits.items()}
            (self._folder / name).write_bytes(to_bytes({key: own for key, own in values.items() if own is not None}))
        (self._folder / MARKS).write_bytes(to_bytes(self._marks))
        for reader in (self._assembly.tokenizer, self._assembly.encoding):
            if reader:
                reader.save(self._folder / TOKENIZER)
        (self._folder / INFO).write_text(info.model_dump_json())
        for path in self._folder.rglob("*.*"):  # so that a power cut cannot leave a cache that looks whole
            with path.open("rb") as file:
                os.fsync(file.fileno())

    def _scan(self, name: str, content: "hashlib._Hash", file: RowFile | None, chunk: int) -> None:
        split = self._splits[name]
        content.update(f"{name}{(len(split), *self._shape)}".encode())
        self._marks[name] = torch.zeros(len(split), dtype=torch.long)
        for rows, inputs in self._chunks(split, chunk):
            if inputs.shape[1:] != self._shape:
                raise InputError(f"{name} has inputs of shape {tuple(inputs.shape[1:])}, but train has {self._shape}.")
            inputs = inputs.to(DTYPES[self._kind]).contiguous()
            if self._kind == "features" and not inputs.isfinite().all():
                raise InputError(f"The {name} inputs hold NaN or infinity. Fill in or drop those rows.")
            content.update(inputs.numpy().data)
            self._marks[name][rows] = torch.from_numpy(marks_of(inputs.numpy()))
            if name == "train" and self._kind == "images":
                self._histogram += torch.stack([own.flatten().bincount(minlength=256) for own in inputs.unbind(-1)])
            if file:
                file[rows] = inputs
        content.update(f"{name}{tuple(split.labels.shape)}".encode())
        content.update(split.labels.contiguous().numpy().data)
        if file:
            self._splits[name] = replace(split, inputs=file)

    def _judge_cells(self) -> None:
        """Which of a table's rows are distinctive can be settled only once it is known which columns are read."""
        names = [name for name in self._distinct if not name.startswith("shift/")]
        values = np.concatenate([self._assembly.values[name] for name in names])
        flags = distinctive_cells(values, torch.cat([self._splits[name].labels for name in names]))
        for name, own in zip(names, flags.split([len(self._splits[name]) for name in names]), strict=True):
            by_text = self._splits[name].is_distinctive if self._assembly.texts else None
            self._splits[name] = replace(self._splits[name], is_distinctive=own if by_text is None else own | by_text)

    def _chunks(self, split: Split, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Goes on past unreadable images, so that one error can list them all."""
        for start in range(0, len(split), size):
            rows = torch.arange(start, min(start + size, len(split)))
            try:
                yield rows, split.read(rows)
            except UnreadableImages as error:
                self._faults += error.faults

    def _generate(self) -> None:
        choosing = VALIDATION_KINDS[self._options.val_corruptions]
        copies = {"val_shift": ("val", choosing)}
        copies |= {f"shift/{kind.__name__}": ("test", (kind,)) for kind in TEST_KINDS}
        copies["calib_shift"] = "calib", choosing
        if self._options.val_shift:
            del copies["val_shift"], copies["calib_shift"]
        for name, (original, kinds) in copies.items():
            if name in self._splits:
                raise InputError(f"{name} is also a generated split. Rename yours, or set data.generated_shift=false.")
            whole = self._splits[original]
            seed = self._options.split_seed
            clean = whole.subset(sample(len(whole), self._most_copies(original), generator(seed, "generated")))
            file = self._new_file(len(self._splits))
            for rows, images in corrupt(clean.read, len(clean), kinds, generator(seed, name)):
                file[rows] = images
            self._splits[name] = replace(clean, inputs=file)

    def _most_copies(self, original: str) -> int:
        """Those of cross-fitted halves would double the work of a backbone, so they are as many as a single split's."""
        if repeats_train(original, self._assembly.folds) and self._options.val_corruptions == "related":
            return max(_FEW_GENERATED, len(self._splits["train"]) // 10)
        return _MAX_GENERATED

    def _new_file(self, position: int) -> RowFile:
        return RowFile(rows_path(self._folder, position), self._shape, DTYPES[self._kind], writable=True)

    def _describe(self, fingerprint: str, stride: int, streamed: bool) -> DataInfo:
        assembly = self._assembly
        corpus, tokenizer, encoding = assembly.corpus, assembly.tokenizer, assembly.encoding
        labels = self._splits["train"].labels
        counts = (part[part >= 0].long().bincount(minlength=len(corpus.classes)) for part in labels.split(256))
        notes = [*self._assembly.notes, *self._copies()]
        if streamed:
            notes.append("Decoded, the data passes data.cache_gb, so every epoch reads it from its files.")
        info = DataInfo.parse(
            {
                "fingerprint": fingerprint,
                "kind": self._kind,
                "classes": list(corpus.classes),
                "class_counts": reduce(torch.add, counts).tolist(),
                "shape": self._shape,
                "columns": encoding.names if encoding else list(corpus.columns),
                "from_table": encoding is not None,
                "binned": encoding.features.binned if encoding else (),
                "tokens": tokenizer.length if tokenizer and encoding else 0,
                "roles": dict(corpus.roles),
                "subgroup_columns": dict(corpus.subgroup_columns),
                "clock": corpus.clock,
                "stretched": corpus.stretched,
                "official": corpus.official,
                "subgroups": list(corpus.subgroups),
                "folds": self._assembly.folds,
                "sizes": {name: len(split) for name, split in self._splits.items()},
                "pixel_stride": stride,
                "notes": notes,
                **(self._channel_statistics() if self._kind == "images" else {}),
                **({"vocabulary": tokenizer.size, "padding_id": tokenizer.padding_id} if tokenizer else {}),
            }
        )
        if labels.ndim == 1:
            return info
        pixels = {name: len(Data(info, self._splits).targets(name)) for name in self._splits}
        for name in (name for name, count in pixels.items() if not count):
            raise InputError(f"The masks of the {name} split have no labelled pixel. Check data.ignore_index.")
        return info.model_copy(update={"pixels": pixels})

    def _channel_statistics(self) -> dict[str, Any]:
        """The user's own, or else from exact histograms, so that every machine gets the same figures."""
        if self._normalisation:
            return {**self._normalisation._asdict(), "normalised": True}
        levels = torch.arange(256, dtype=torch.float64) / 255
        total = self._histogram.sum(1)
        mean = self._histogram @ levels / total
        std = (self._histogram @ levels**2 / total - mean**2).clamp(min=1e-6).sqrt()
        return {"mean": mean.round(decimals=4).tolist(), "std": std.round(decimals=4).tolist()}

    def _copies(self) -> list[str]:
        """Those that could not be kept in one split."""
        flags = {name: self._splits[name].is_distinctive for name in self._distinct}
        marks = {name: self._marks[name][own] for name, own in flags.items() if own is not None}
        shared = [
            f"{count} of {later} in {earlier}"
            for earlier, later in combinations(marks, 2)
            if "/" not in earlier + later or "_shift" in earlier + later
            if (count := int(torch.isin(marks[later], marks[earlier]).sum()))
        ]
        if not shared:
            return []
        return [
            f"Identical inputs stand in two splits: {', '.join(shared)}. They flatter the scores, and set no guarantee."
        ]
