"""From a source's corpus to the fixed splits that every method and seed shares."""

import hashlib

import torch
from torch import Tensor

from trainables.data.base import Corpus, DataSource
from trainables.data.corruptions import TEST_KINDS, VALIDATION_KINDS, corrupt
from trainables.data.images import read_class_folders
from trainables.data.info import DataInfo
from trainables.data.splitting import carve, long_tail_counts
from trainables.errors import InputError
from trainables.seeding import generator

Arrays = dict[str, tuple[Tensor, Tensor]]
"""Each split's inputs and labels."""

_DEFAULT_TEST_SIZE = 0.2


def prepare(source: DataSource) -> tuple[DataInfo, Arrays]:
    corpus, options = source.read(), source.options
    _check(corpus, source.name)
    arrays = _split(corpus, options)
    inputs, labels = arrays["train"]
    images = inputs.dtype == torch.uint8
    for path in options.shift:
        name = f"shift/{path.name}"
        if name in arrays or (options.generated_shift and path.name in [k.__name__ for k in TEST_KINDS]):
            raise InputError(f"Two shifted splits would be called {name}. Rename the folder {path}.")
        site = read_class_folders(path, corpus.classes, tuple(inputs.shape[1:]))
        arrays[name] = site.read(torch.arange(len(site))), site.labels

    # Generated copies are left out of the fingerprint: their last bit can differ between processors.
    generate = options.generated_shift and images
    content = hashlib.sha256(repr((list(corpus.classes), generate, options.split_seed)).encode())
    for name, tensors in arrays.items():
        for tensor in tensors:
            content.update(f"{name}{tuple(tensor.shape)}".encode())
            content.update(tensor.contiguous().numpy().data)
    if generate:
        copies = {"val_shift": ("val", VALIDATION_KINDS)}
        copies |= {f"shift/{kind.__name__}": ("test", (kind,)) for kind in TEST_KINDS}
        for name, (original, kinds) in copies.items():
            clean, answers = arrays[original]
            arrays[name] = corrupt(clean, kinds, generator(options.split_seed, name)), answers

    mean, std = _channel_statistics(inputs) if images else ((), ())
    info = DataInfo(
        fingerprint=content.hexdigest()[:16],
        classes=tuple(corpus.classes),
        class_counts=tuple(labels.bincount(minlength=len(corpus.classes)).tolist()),
        shape=tuple(inputs.shape[1:]),
        mean=mean,
        std=std,
        sizes={name: len(answers) for name, (_, answers) in arrays.items()},
    )
    return info, arrays


def _check(corpus: Corpus, source: str) -> None:
    for name, split in {"train": corpus.train, "test": corpus.test, **corpus.shifts}.items():
        if split is None:
            continue
        labels = split.labels
        if labels.dtype != torch.int64 or not len(labels) or labels.min() < 0 or labels.max() >= len(corpus.classes):
            raise InputError(f"{source}: the {name} labels must be an int64 tensor of indices into the classes.")
    if len(corpus.train.labels.unique()) < 2:
        raise InputError("The training data has only one class. A classifier needs at least two.")


def _split(corpus: Corpus, options: DataSource.Options) -> Arrays:
    sizes: dict[str, int | float | None] = {"calib": options.calib_size, "val": options.val_size}
    if corpus.test is None:
        sizes["test"] = options.test_size or _DEFAULT_TEST_SIZE
    sizes["train"] = options.train_size
    pool = _long_tail(corpus, options)
    parts = carve(corpus.train.labels[pool], sizes, corpus.classes, generator(options.split_seed, "splits"))
    rows = {name: (corpus.train, pool[parts[name]]) for name in ("train", "calib", "val", "test") if name in parts}
    if corpus.test is not None:
        order = torch.randperm(len(corpus.test), generator=generator(options.split_seed, "test"))
        size = options.test_size or len(order)
        rows["test"] = (
            corpus.test,
            order[: size if isinstance(size, int) else max(1, round(size * len(order)))].sort().values,
        )
    rows |= {f"shift/{name}": (split, torch.arange(len(split))) for name, split in corpus.shifts.items()}
    return {name: (split.read(indices), split.labels[indices]) for name, (split, indices) in rows.items()}


def _long_tail(corpus: Corpus, options: DataSource.Options) -> Tensor:
    """The training examples that the ``imbalance`` option keeps."""
    labels = corpus.train.labels
    if options.imbalance == 1:
        return torch.arange(len(labels))
    order = torch.randperm(len(labels), generator=generator(options.split_seed, "long tail"))
    counts = long_tail_counts(len(corpus.classes), int(labels.bincount().max()), options.imbalance)
    return torch.cat([order[labels[order] == label][:count] for label, count in enumerate(counts)]).sort().values


def _channel_statistics(images: Tensor) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """From exact histograms, so that every machine gets the same figures."""
    levels = torch.arange(256, dtype=torch.float64) / 255
    counts = torch.stack([channel.flatten().bincount(minlength=256) for channel in images.unbind(-1)]).double()
    mean = counts @ levels / counts.sum(1)
    std = (counts @ levels**2 / counts.sum(1) - mean**2).clamp(min=1e-6).sqrt()
    return tuple(mean.round(decimals=4).tolist()), tuple(std.round(decimals=4).tolist())
