"""Data that is given by split, and the user's own ``Dataset``s.

Each Dataset is read once under a fixed seed. That draw is stored, and stands for it wherever data is checked, split or
named. Only the training loop goes back to the Dataset, and only if it is random.
"""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset, Subset

from trainables.data.containers import as_array, as_pandas, as_pixels, dataset_classes, dataset_length
from trainables.data.layouts.listing import SPLIT_NAMES
from trainables.data.layouts.pairs import as_pair, named_labels, paired
from trainables.data.normalisation import Normalisation, normalisation_of
from trainables.errors import InputError, unknown
from trainables.learners.training.datasets import Reader, resized
from trainables.support.wording import listed

_CHUNK = 256
_RANDOM_NAMES = re.compile("Rand|Jitter|Aug|Noise|Blur|Elastic")


@dataclass(frozen=True)
class Gathered:
    data: Any
    """In any form that ``Copier`` takes."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Those of ``data`` that follow from it."""
    roles: Mapping[str, np.ndarray] = field(default_factory=dict)
    afresh: Dataset[Any] | None = None
    """The training Dataset, if every epoch reads it."""
    classes: Sequence[str] = ()
    normalisation: Normalisation | None = None


def gather(data: Any, given: Mapping[str, Any], has_own_network: bool) -> Gathered:
    """``given`` are the settings of ``data`` that the user or the sweep's folder has settled."""
    splits = _by_split(data) if isinstance(data, Mapping) else {"train": data}
    draws = {name: _Draw(own, name) for name, own in splits.items() if isinstance(own, Dataset)}
    classes = next((own.classes for own in draws.values() if own.classes), [])
    normalisation = _normalisation(splits, draws, given, has_own_network)
    parts = {name: own.pair(normalisation, classes) for name, own in draws.items()}
    train = draws.get("train")
    is_afresh = train is not None and given.get("afresh", train.is_random) and train.can_be_read_afresh
    for name, own in draws.items():
        if name != "train" or not is_afresh:
            own.warn_if_random(f"The {name} Dataset")
        elif "val" not in splits:
            own.warn_if_random("The validation data is taken from the training Dataset, which", "val")
        if train and name != "train" and (shared := len(own.files & train.files)):
            warnings.warn(
                f"{shared:,} files of the {name} Dataset are in the training Dataset too, which flatters every score "
                "and guarantee. Give each split its own, as with torch.utils.data.Subset.",
                stacklevel=4,
            )
    found = {"class_order": classes, "afresh": is_afresh, **(normalisation._asdict() if normalisation else {})}
    settings = {name: value for name, value in found.items() if value and name not in given}
    parts = {name: parts[name] if name in parts else _part(own, classes) for name, own in splits.items()}
    whole, roles = _joined(parts) if len(parts) > 1 else (parts["train"], {})
    return Gathered(whole, settings, roles, splits["train"] if is_afresh else None, classes, normalisation)


def drawn_once(dataset: Dataset[Any], name: str, like: Gathered) -> tuple[list[Any], list[Any]]:
    """Another site's Dataset as a pair, read as the training data was."""
    draw = _Draw(dataset, name)
    pair = draw.pair(like.normalisation, like.classes)
    draw.warn_if_random(f"The {name} Dataset")
    return pair


class _Draw:
    def __init__(self, dataset: Dataset[Any], name: str) -> None:
        self._name = name
        self.reader = Reader(dataset)
        self.classes = dataset_classes(dataset)
        self.is_random = False
        self._passes: dict[str, list[Any]] = {}

    @cached_property
    def sample(self) -> list[Any]:
        """Some inputs, from all over it."""
        if isinstance(self.reader.dataset, IterableDataset):
            return paired(next(self._chunks("stored"), []))[0]
        count = dataset_length(self.reader.dataset)
        return paired(self.reader.items(range(0, count, max(1, count // _CHUNK)), "stored"))[0]

    @property
    def can_be_read_afresh(self) -> bool:
        is_indexed = not isinstance(self.reader.dataset, IterableDataset)
        return is_indexed and (isinstance(self.sample[0], Image.Image) or _is_array(self.sample[0]))

    @cached_property
    def files(self) -> set[Path]:
        """Those of torchvision's folders."""
        return set(map(Path.resolve, map(Path, _files_of(self.reader.dataset))))

    def pair(self, normalisation: Normalisation | None, classes: Sequence[str]) -> tuple[list[Any], list[Any]]:
        """Normalised images become 8-bit pixels at once. It is read under two seeds, until those are seen to differ."""
        inputs: list[Any] = []
        labels: list[Any] = []
        others, repeats = self._chunks("other"), self._chunks("stored")
        for number, chunk in enumerate(self._chunks("stored")):
            own, own_labels = paired(chunk)
            if not self.is_random and not _are_same(own, paired(next(others, []))[0]):
                self.is_random = True
                self._check_repeats(own, next(chunk for at, chunk in enumerate(repeats) if at == number))
            if normalisation and _is_array(own[0]):
                own = list(as_pixels(as_array(own, self._name), f"the {self._name} Dataset", normalisation))
            inputs += own
            labels += own_labels
        if not inputs:
            raise InputError(f"The {self._name} Dataset is empty. Add examples to it.")
        return inputs, named_labels(labels, self.classes or classes)

    def warn_if_random(self, subject: str, lacking: str | None = None) -> None:
        if not self.is_random:
            return
        names = (getattr(own, "__name__", type(own).__name__) for own in self.reader.held if callable(own))
        cause = listed(sorted({name for name in names if _RANDOM_NAMES.search(str(name))})) or "its own code"
        fix = 'Give data={"train": ..., "val": ...}, with no random transform on val.' if lacking else "Leave that out."
        if self._name == "train" and not lacking:
            fix = "Only arrays and images from a Dataset with indices are read afresh, unless data.afresh is false."
        warnings.warn(f"{subject} has a random transform ({cause}), of which one draw is used. {fix}", stacklevel=5)

    def _check_repeats(self, inputs: Sequence[Any], again: Sequence[Any]) -> None:
        if not _are_same(inputs, paired(again)[0]):
            raise InputError(
                f"The {self._name} Dataset gives other items under the same seed, so its sweep could not resume. Let "
                "it draw from torch, numpy.random or random, and not from the clock, the system or a counter."
            )

    def _chunks(self, seed: str) -> Iterator[list[Any]]:
        dataset = self.reader.dataset
        if isinstance(dataset, IterableDataset):
            if seed not in self._passes:  # it may allow only one pass, after which it is empty
                with self.reader.borrowing():
                    self._passes[seed] = list(self.reader.seeded(seed))  # type: ignore[call-overload]
            yield from filter(None, [self._passes[seed] or self._passes["stored"]])
            return
        indices = range(dataset_length(dataset))
        for start in indices[::_CHUNK]:
            yield self.reader.items(indices[start : start + _CHUNK], seed)


def _by_split(data: Mapping[Any, Any]) -> dict[str, Any]:
    """With ``train`` first."""
    splits: dict[str, Any] = {}
    for key, own in data.items():
        if (name := SPLIT_NAMES.get(str(key).strip().lower())) is None:
            raise unknown("split of data", str(key), ["train", "val", "test"])
        if isinstance(own, str | Path):
            raise InputError("Splits on disk go in one folder or table, whose path is `data`. See docs/data.md.")
        if splits.setdefault(name, own) is not own:
            raise InputError(f"data has two {name} splits. Keep one.")
    if splits.get("train") is None:
        raise InputError('data has no "train" split. Add one.')
    return {name: splits[name] for name in ("train", "val", "test") if splits.get(name) is not None}


def _normalisation(
    splits: Mapping[str, Any], draws: Mapping[str, _Draw], given: Mapping[str, Any], has_own_network: bool
) -> Normalisation | None:
    """Judged on the last split, which is the least likely to be augmented."""
    if given.get("raw_arrays") or "mean" in given:
        return None if given.get("raw_arrays") else Normalisation.among(given)
    name, last = list(splits.items())[-1]
    if name in draws:
        sample, held = draws[name].sample, draws[name].reader.held
    elif isinstance(last, tuple | list) and len(last) == 2 and getattr(last[0], "ndim", 0) == 4:
        sample, held = last[0][:: max(1, len(last[0]) // _CHUNK)], []
    else:
        return None
    if not len(sample) or not _is_array(sample[0]):
        return None
    return normalisation_of(as_array(sample, name), held, keeps_unit_range=has_own_network and name in draws)


def _part(data: Any, classes: Sequence[str]) -> Any:
    if not (classes and isinstance(data, tuple | list)):
        return data
    inputs, labels = as_pair(data)
    return inputs, named_labels(labels, classes)


def _joined(parts: Mapping[str, Any]) -> tuple[Any, dict[str, np.ndarray]]:
    """All splits as one, and the split of each example."""
    whole: Any
    tables = [as_pandas(own) for own in parts.values()]
    if all(isinstance(table, pd.DataFrame) for table in tables):
        whole, sizes = _concatenated(tables), list(map(len, tables))
    else:
        inputs, labels = zip(*map(as_pair, parts.values()), strict=True)
        whole, sizes = (_concatenated(inputs), np.concatenate(labels)), list(map(len, labels))
    return whole, {"split": np.repeat(list(parts), sizes)}


def _concatenated(inputs: Sequence[Any]) -> Any:
    firsts = [own if isinstance(own, pd.DataFrame) else next(iter(own)) for own in inputs]
    if all(isinstance(own, pd.DataFrame) for own in firsts) and len({frozenset(own) for own in inputs}) == 1:
        return pd.concat(inputs, ignore_index=True)
    if all(map(_is_array, firsts)):
        arrays = [as_array(own, "X") for own in inputs]
        if all(own.dtype == np.uint8 and own.ndim == 4 and own.shape[3] in (1, 3) for own in arrays):
            arrays[0] = resized(arrays[0], arrays[-1].shape[1:])
        if len({(own.shape[1:], own.dtype == np.uint8) for own in arrays}) == 1:
            return np.concatenate(arrays)
    elif any(all(isinstance(own, kind) for own in firsts) for kind in (Image.Image, str | Path)):
        return [item for own in inputs for item in own]
    raise InputError("The splits' inputs differ in their type, shape or columns. Give all of them in one form.")


def _is_array(item: Any) -> bool:
    return isinstance(item, np.ndarray | Tensor | list)


def _are_same(inputs: Sequence[Any], others: Sequence[Any]) -> bool:
    def is_same(one: Any, other: Any) -> bool:
        if not _is_array(one):
            return bool(one == other)
        one, other = as_array(one, "X"), as_array(other, "X")
        return one.shape == other.shape and one.tobytes() == other.tobytes()

    return len(inputs) == len(others) and all(map(is_same, inputs, others))


def _files_of(dataset: Any) -> Iterable[str]:
    if isinstance(dataset, Subset):
        files = list(_files_of(dataset.dataset))
        return [files[index] for index in dataset.indices] if files else []
    return (
        [path for path, _ in dataset.samples] if hasattr(dataset, "class_to_idx") and hasattr(dataset, "loader") else []
    )
