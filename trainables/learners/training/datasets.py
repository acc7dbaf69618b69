"""Reads the user's own ``Dataset``, so that what an item draws at random depends on a seed and its index alone."""

import gc
import multiprocessing
import os
import random
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from trainables.data.containers import as_array, as_pixels
from trainables.data.images import Images
from trainables.data.info import DataInfo
from trainables.networks.custom.definitions import address_of, outside_names
from trainables.parts.plugins import Carried, carried
from trainables.support.seeding import GENERATORS, derive, kept_state, reseed

_PLAIN = (str, bytes, int, float, type(None), np.ndarray, Tensor)


class Reader:
    """It seeds the global generators of PyTorch, NumPy and Python, and any that the Dataset holds."""

    def __init__(self, dataset: Dataset[Any]) -> None:
        self.dataset = dataset
        self.held = _held_by(dataset)
        own = (value for value in self.held if type(value) in GENERATORS)
        self._generators = [torch.default_generator, np.random, random, *own]

    def items(self, indices: Sequence[int], *labels: int | str) -> list[Any]:
        with self.borrowing():
            return [self.seeded(*labels, index)[index] for index in indices]

    def seeded(self, *labels: int | str) -> Dataset[Any]:
        seed = derive(*labels)
        for number, generator in enumerate(self._generators):
            reseed(generator, seed + number)
        return self.dataset

    @contextmanager
    def borrowing(self) -> Iterator[None]:
        """Afterwards the generators are as they were."""
        with ExitStack() as stack:
            for generator in self._generators:
                stack.enter_context(kept_state(generator))
            # Where `default_rng()` gets its seed when it is given none.
            stack.enter_context(patch("numpy.random.bit_generator.randbits", random.getrandbits))
            yield


def read_afresh(
    batches: Sequence[Tensor], info: DataInfo, labels: tuple[int | str, ...], loaders: int, needs_pixels: bool
) -> Iterator[Tensor]:
    """The inputs of each batch of indices into the training Dataset, in order.

    They have the stored form. Normalised images are instead as the Dataset gives them, unless it ``needs_pixels``.
    """
    loader = DataLoader(
        _Batches(_reader(own := carried("data")), own.folder, batches, info, labels, needs_pixels),
        batch_size=None,
        num_workers=loaders if sys.platform == "linux" and len(batches) > 1 else 0,  # elsewhere each imports PyTorch
        collate_fn=np.asarray,  # tensors would go through /dev/shm, which a container keeps small
        worker_init_fn=_end_with_parent,
        generator=torch.Generator(),  # or it takes a number from dropout's
    )
    return map(torch.from_numpy, loader)


@lru_cache(1)
def _reader(own: Carried) -> Reader:
    return Reader(own.value)


@dataclass(frozen=True)
class _Batches(Dataset[np.ndarray]):
    reader: Reader
    folder: str
    batches: Sequence[Tensor]
    info: DataInfo
    labels: tuple[int | str, ...]
    needs_pixels: bool

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, number: int) -> np.ndarray:
        indices, info = self.batches[number].tolist(), self.info
        with chdir(self.folder if Path(self.folder).is_dir() else Path()):
            inputs = [item[0] for item in self.reader.items(indices, "items", *self.labels)]
        if isinstance(inputs[0], Image.Image):
            images = Images([f"item {index}" for index in indices], info.shape, lambda row: inputs[row].copy())
            return images[torch.arange(len(inputs))].numpy()
        values = as_array(inputs, "the training Dataset")
        if info.kind != "images" or (info.normalised and values.dtype.kind == "f" and not self.needs_pixels):
            return values.astype(np.float32, copy=False)
        return resized(as_pixels(values, "the training Dataset", info.normalisation), info.shape)


def resized(pixels: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """N x H x W x C uint8 images. Training crops are often smaller than the images that are scored."""
    if pixels.shape[1:3] == tuple(shape[:2]):
        return pixels
    images = torch.from_numpy(pixels).permute(0, 3, 1, 2)
    images = torch.nn.functional.interpolate(images, tuple(shape[:2]), mode="bilinear", antialias=True)
    return images.permute(0, 2, 3, 1).contiguous().numpy()


def _end_with_parent(_: int) -> None:
    """PyTorch's workers outlive a killed sweep by seconds, and would hold its folder's lock meanwhile."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _held_by(root: Any) -> list[Any]:
    """The objects that it refers to, through attributes, containers and the user's own code."""
    found: dict[int, Any] = {}
    waiting = [root]
    while waiting:
        if isinstance(value := waiting.pop(), _PLAIN) or id(value) in found:
            continue
        found[id(value)] = value
        if not isinstance(value, FunctionType | type | ModuleType):
            waiting += gc.get_referents(value)
        elif not address_of(value):
            members = outside_names(value) if isinstance(value, FunctionType) else vars(value)
            waiting += [member for name, member in members.items() if name not in ("__builtins__", "__loader__")]
    return list(found.values())
