"""From what a user has in hand to the rows that the model was trained on."""

import io
import os
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from trainables.data.images import Images, UnreadableImages
from trainables.data.info import DataInfo
from trainables.data.layouts.listing import LayoutOptions
from trainables.data.tabular.encoding import COLUMNS, TableEncoding
from trainables.data.texts import VOCABULARY, Tokenizer, Vocabulary, load_pretrained
from trainables.shipping.examples import examples_in
from trainables.shipping.files import BundleFiles
from trainables.shipping.manifest import TOKENIZER


class Preprocessing:
    """It runs the same decoder and tokenizer as training did."""

    def __init__(self, info: DataInfo, files: BundleFiles) -> None:
        self._info = info
        self.tokenizer = _tokenizer(files, info.shape[0]) if info.kind == "texts" else None
        self.encoding = _encoding(files) if info.from_table else None

    def layout(self, options: LayoutOptions) -> LayoutOptions:
        """So that a file is read as the model's own data was."""
        return options.for_model(self._info, self.encoding)

    def batches(self, inputs: Any, batch_size: int) -> Iterator[Tensor]:
        """Goes on past unreadable images, so that one error can list them all."""
        items = examples_in(inputs, self._info)
        if self.encoding:
            reading = self.encoding.reading(items)
            for note in reading.notes("The input"):
                warnings.warn(note, stacklevel=2)
            yield from map(
                self.encoding.features, torch.from_numpy(reading.values).split(batch_size) if len(items) else ()
            )
            return
        faults: list[str] = []
        for start in range(0, len(items), batch_size):
            try:
                rows = self._rows(items[start : start + batch_size], start)
            except UnreadableImages as error:
                faults += error.faults
            if not faults:
                yield rows
        if faults:
            raise UnreadableImages(faults)

    def _rows(self, items: Any, start: int) -> Tensor:
        if self.tokenizer:
            return self.tokenizer(items)
        if self._info.kind == "features":
            return torch.tensor(items)
        names = [
            os.fspath(item) if isinstance(item, str | os.PathLike) else f"input {row}"
            for row, item in enumerate(items, start)
        ]
        images = Images(names, self._info.shape, lambda index: _opened(items[index]), self._info.stretched)
        return images[torch.arange(len(items))]


def _tokenizer(files: BundleFiles, length: int) -> Tokenizer:
    if vocabulary := files.read(f"{TOKENIZER}/{VOCABULARY}"):
        return Vocabulary(vocabulary.decode(), length)
    return load_pretrained(files.folder / TOKENIZER, length)


def _encoding(files: BundleFiles) -> TableEncoding:
    name = f"{TOKENIZER}/{COLUMNS}"
    try:
        return TableEncoding.model_validate_json(files.read(name) or b"")
    except (OSError, ValueError):
        raise files.damaged(name) from None


def _opened(item: Any) -> Image.Image:
    if isinstance(item, str | os.PathLike | io.BytesIO):
        return Image.open(item)
    if isinstance(item, Image.Image):
        return item.copy()  # decoding turns and closes it
    return Image.fromarray(item[..., 0] if item.shape[2] == 1 else item)
