"""An epoch's batches, as a function of the seed and the epoch alone, augmented a batch at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from trainables.augmentations.base import Augmentation
from trainables.data.base import Data, Split, read_ahead
from trainables.data.info import DataInfo
from trainables.learners.network import Training
from trainables.learners.training.datasets import read_afresh
from trainables.support import distributed
from trainables.support.seeding import generator


@dataclass(frozen=True)
class Step:
    inputs: Tensor
    labels: Tensor
    shard_sizes: list[int]
    share: float = 1
    """Of its batch, if it is a micro-batch."""
    is_first: bool = True
    is_last: bool = True


def epoch_steps(
    data: Data, training: Training, seed: int, epoch: int, device: torch.device, loaders: int, augmented: bool
) -> Iterator[Step]:
    """A backbone's features cannot be cropped or mirrored, so those of copies that were stand in for them."""
    train = data.splits["train"]
    if not augmented:
        training = training.model_copy(update={"augmentation": "none"})
    if data.augmented is not None:
        train = one_view_each(train, data.augmented, seed, epoch)
        training = training.model_copy(update={"flip": False, "crop_padding": 0})
    return training_steps(train, training, seed, epoch, device, loaders, data.info)


def training_steps(
    split: Split,
    training: Training,
    seed: int,
    epoch: int,
    device: torch.device,
    loaders: int = 0,
    info: DataInfo | None = None,
) -> Iterator[Step]:
    """This worker's share of each global batch. Every example is used exactly once."""
    random = generator(seed, "batches", epoch)
    n = len(split)
    order = torch.randperm(n, generator=random)
    flips = (torch.rand(n, generator=random) < 0.5).to(device)
    offsets = torch.randint(2 * training.crop_padding + 1, (n, 2), generator=random).to(device)
    parts = [part for batch in _batches(order, training.batch_size) for part in _parts(batch, training.micro_batch)]
    shares = [shard(rows, distributed.world_size()) for rows, _ in parts]
    on_host = [share[distributed.rank()] for share in shares]
    on_device = torch.cat(on_host).to(device).split([len(rows) for rows in on_host])
    resident = isinstance(split.inputs, Tensor) and split.inputs.device.type == device.type
    if split.items is None or info is None:
        batches = read_ahead(split, on_device if resident else on_host, loaders)
    else:
        needs_pixels = bool(training.flip or training.crop_padding or training.augmentation != "none")
        batches = read_afresh([split.items[rows] for rows in on_host], info, (seed, epoch), loaders, needs_pixels)
    classes = split.labels.to(device) if split.labels.ndim == 1 else None
    augment = None if training.augmentation == "none" else Augmentation.named(training.augmentation)()
    own_random = generator(seed, "augmentation", epoch, distributed.rank())
    for (_, place), share, rows, inputs in zip(parts, shares, on_device, batches, strict=True):
        inputs = upload(inputs, device)
        labels = upload(split.labels[share[distributed.rank()]], device).long() if classes is None else classes[rows]
        if training.crop_padding:
            inputs = crop(inputs, offsets[rows], training.crop_padding)
        if training.flip:
            inputs = flip(inputs, flips[rows])
            if classes is None:
                labels = flip(labels, flips[rows])
        if augment:
            inputs = augment(inputs, own_random)
        yield Step(inputs, labels, [len(part) for part in share], *place)


def batch_count(examples: int, training: Training) -> int:
    """How many updates an epoch makes."""
    return len(_batches(torch.arange(examples), training.batch_size))


def one_view_each(split: Split, augmented: Tensor, seed: int, epoch: int) -> Split:
    """Each example's own features, or those of one of its augmented copies."""
    rows = torch.arange(len(split))
    views = torch.randint(len(augmented) + 1, rows.shape, generator=generator(seed, "views", epoch))
    own = split.read(rows)
    copies = augmented[views - 1, rows].to(own.device)
    return Split(torch.where((views == 0).to(own.device)[:, None], own, copies), split.labels)


def upload(rows: Tensor, device: torch.device) -> Tensor:
    """Through pinned memory, so that the host does not wait for the GPU's queue."""
    if device.type == "cuda" and not rows.is_cuda:
        rows = rows.pin_memory()
    return rows.to(device, non_blocking=True)


def shard(batch: Tensor, workers: int) -> list[Tensor]:
    """Share a batch so that RankMixup's fast mode pairs the same samples as it does on one worker."""
    if workers == 1:
        return [batch]
    pairs = len(batch) // 2
    anchors, unpaired, partners = batch.tensor_split([pairs, len(batch) - pairs])
    middles = [unpaired[:0]] * (workers - 1) + [unpaired]
    pieces = zip(anchors.tensor_split(workers), middles, partners.tensor_split(workers), strict=True)
    return [torch.cat(piece) for piece in pieces]


def crop(images: Tensor, offsets: Tensor, padding: int) -> Tensor:
    """Pad N x H x W x C images with zeros, and cut each back to size at its own row and column offset."""
    n, height, width, channels = images.shape
    padded = nn.functional.pad(images.flatten(2), (padding * channels, padding * channels, padding, padding))
    _, tall, wide = padded.shape
    # A view of the window that starts at each byte, so that one index_select copies whole rows.
    starts = (torch.arange(n, device=images.device) * tall + offsets[:, 0]) * wide + offsets[:, 1] * channels
    count = padded.numel() - (height - 1) * wide - width * channels + 1
    windows = padded.contiguous().as_strided((count, height, width * channels), (1, wide, 1))
    return windows.index_select(0, starts).view(images.shape)


def flip(images: Tensor, chosen: Tensor) -> Tensor:
    """Mirror the ``chosen`` images or masks. Picking whole ones is twice as fast as ``torch.where``."""
    picks = torch.arange(len(images), device=images.device).add_(chosen, alpha=len(images))
    return torch.cat([images, images.flip(2)]).index_select(0, picks)


def _parts(batch: Tensor, most: int | None) -> list[tuple[Tensor, tuple[float, bool, bool]]]:
    """Micro-batches of nearly equal size, each with its share and whether it is the first and the last."""
    parts = batch.tensor_split(math.ceil(len(batch) / most)) if most else (batch,)
    return [(rows, (len(rows) / len(batch), rows is parts[0], rows is parts[-1])) for rows in parts]


def _batches(order: Tensor, size: int) -> list[Tensor]:
    """A last batch under an eighth of the size, or too small to give each worker two samples, joins the one before."""
    batches = list(order.split(size))
    if len(batches) > 1 and len(batches[-1]) < max(size // 8, 2 * distributed.world_size()):
        batches[-2:] = [torch.cat(batches[-2:])]
    return batches
