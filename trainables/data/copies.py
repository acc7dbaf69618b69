"""Tells copies of one example from examples that merely happen to be alike.

Three yes/no columns repeat by nature, and a random split scores them rightly. A review or a photo that stands twice
is one example, and on both sides of a split it lets a model be tested on what it has learnt by heart.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from trainables.data.base import Corpus, Split
from trainables.data.images import Images
from trainables.data.tabular.cells import as_days, as_number, mapped
from trainables.data.tabular.encoding import Cells, joined_texts
from trainables.data.texts import Texts
from trainables.support.seeding import derive

_UNLIKELY = 0.05
"""A row is distinctive if chance would put fewer like it in the data."""
_IMPOSSIBLE = 1e-9
"""The same, where repeated rows often differ in their labels, and so are plainly not all copies."""
_MOST_DISAGREEING = 0.1
_FEWEST_DISAGREEING = 5
_COMMON_SHARE = 0.05
_COMMON_COUNT = 20
_WORDS = 12
_SAMPLE = 50
_PROBE_BYTES = 4096


def with_copies(corpus: Corpus, together: bool) -> Corpus:
    """Each given split is judged alone, so that nothing in ``test`` has a part in how the rest is divided."""
    val = corpus.val and grouped(corpus.val, "val", together)
    test = corpus.test and grouped(corpus.test, "test", together)
    shifts = {name: grouped(split, f"shift/{name}", together) for name, split in corpus.shifts.items()}
    return replace(corpus, train=grouped(corpus.train, "train", together), val=val, test=test, shifts=shifts)


def grouped(split: Split, name: str, together: bool) -> Split:
    """With its distinctive rows marked and, if copies are to stay ``together``, one group for those of each."""
    keys, is_distinctive = _repeats(split)
    split = replace(split, is_distinctive=torch.from_numpy(is_distinctive))
    copies = copy_numbers(keys, is_distinctive)
    if not together or len(np.unique(copies)) == len(copies):
        return split
    groups = derive("copies", name) // 2 + torch.arange(len(keys)) if split.groups is None else split.groups
    return replace(split, groups=joined_groups(groups, copies))


def copy_numbers(keys: np.ndarray, is_distinctive: np.ndarray) -> np.ndarray:
    """For each row, the position of the first that it copies, or else its own."""
    _, first, members = np.unique(keys, return_index=True, return_inverse=True)
    return np.where(is_distinctive, first[members], np.arange(len(keys)))


def joined_groups(groups: Tensor, copies: np.ndarray) -> Tensor:
    """Groups that share a copy become one, under the number of the first."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    numbers, members = np.unique(groups.numpy(), return_inverse=True)
    links = coo_array((np.ones(len(members)), (members, members[copies])), (len(numbers),) * 2)
    components = connected_components(links, directed=False)[1]
    return torch.from_numpy(numbers[np.unique(components, return_index=True)[1]][components][members])


def distinctive(keys: np.ndarray, columns: Iterable[np.ndarray], labels: np.ndarray) -> np.ndarray:
    """For each row, whether another with its key must be a copy of it.

    A row's chance is the product of its values' shares among the other distinct rows. A value that no other has is as
    likely as any two rows are to agree in that column.
    """
    _, first, members, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    others = max(len(first) - 1, 1)
    expected = np.full(len(first), float(len(keys)))
    for column in columns:
        codes = pd.factorize(column[first], use_na_sentinel=False)[0]
        alike = np.bincount(codes)[codes] - 1
        agreement = (alike.sum() + 2) / (others * len(first))
        expected *= np.where(alike, alike / others, min(agreement, 1 / others))
        if expected.max() < _IMPOSSIBLE:
            break
    expected[_are_common(counts)] = np.inf
    originals = first[members]
    compared = (originals != np.arange(len(keys))) & (expected < _UNLIKELY)[members]
    disagreeing = (labels != labels[originals])[compared].sum()
    by_nature = disagreeing >= max(_FEWEST_DISAGREEING, _MOST_DISAGREEING * compared.sum())
    return (expected < (_IMPOSSIBLE if by_nature else _UNLIKELY))[members]


def distinctive_cells(values: np.ndarray, labels: Tensor) -> Tensor:
    """The same for a table as the model reads it. Rows may differ only in columns that were left out."""
    return torch.from_numpy(distinctive(marks_of(values), values.T, labels.numpy()))


def distinctive_scores(keys: np.ndarray, labels: np.ndarray, is_wrong: np.ndarray) -> np.ndarray:
    """The same for a model's scores, which rounding and trees repeat by nature. Only copies repeat its mistakes."""
    _, first, members, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    is_rare = ~_are_common(counts)[members]
    originals = first[members]
    compared = is_rare & (originals != np.arange(len(keys))) & (is_wrong | is_wrong[originals])
    if not compared.any():
        return is_rare & ~is_wrong.any()
    return is_rare & ((labels != labels[originals])[compared].mean() < _MOST_DISAGREEING)


def marks_of(rows: Iterable[bytes | np.ndarray]) -> np.ndarray:
    """A 64-bit hash of each row's bytes."""
    digests = (hashlib.blake2b(row if isinstance(row, bytes) else row.tobytes(), digest_size=8) for row in rows)
    return np.frombuffer(b"".join(digest.digest() for digest in digests), np.int64).copy()


def _are_common(counts: np.ndarray) -> np.ndarray:
    return counts >= max(_COMMON_COUNT, _COMMON_SHARE * counts.sum())


def _repeats(split: Split) -> tuple[np.ndarray, np.ndarray]:
    """A key that identical rows share, and whether each is distinctive. An image always is."""
    inputs = split.inputs
    everyone = np.ones(len(split), bool)
    columns: Iterable[np.ndarray]
    if isinstance(inputs, Texts):
        keys, columns = _words(inputs.texts)
    elif isinstance(inputs, Cells):
        return _repeated_rows(inputs, split.labels.numpy())
    elif isinstance(inputs, Tensor) and inputs.dtype == torch.uint8:
        return marks_of(inputs.numpy()), everyone
    elif isinstance(inputs, Tensor):
        rows = inputs.detach().float().reshape(len(split), -1).numpy()
        keys, columns = marks_of(rows), rows.T
    elif isinstance(inputs, Images) and inputs.opener is None:
        return _file_keys(inputs.names), everyone
    else:
        return np.arange(len(split)), everyone
    return keys, distinctive(keys, columns, split.labels.reshape(len(split), -1)[:, 0].numpy())


def _words(texts: Sequence[str]) -> tuple[np.ndarray, Iterable[np.ndarray]]:
    """A key for each text, and its first words as columns."""
    words = [" ".join(text.casefold().split()).split(maxsplit=_WORDS) for text in texts]
    keys = marks_of(" ".join(own).encode(errors="replace") for own in words)
    return keys, (np.array(column, object) for column in zip_longest(*words))


def _repeated_rows(rows: Cells, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows that share a distinctive text are copies, whatever their other cells hold."""
    table, texts = rows.table, rows.text_columns
    columns = [_codes(cells) for name, cells in table.items() if name in texts or not _names_rows(cells)]
    keys = marks_of(np.stack([np.zeros(len(table), np.int32), *columns], 1))
    is_distinctive = distinctive(keys, columns, labels)
    if not texts:
        return keys, is_distinctive
    of_texts, words = _words(joined_texts(table[texts]))
    by_text = distinctive(of_texts, words, labels) & (of_texts != marks_of([b""]))
    return np.where(by_text, of_texts, keys), by_text | is_distinctive


def _codes(cells: pd.Series) -> np.ndarray:
    return pd.factorize(cells, use_na_sentinel=False)[0].astype(np.int32)


def _names_rows(cells: pd.Series) -> bool:
    """Whether it holds identifiers or free text, in which even a copy may have a value of its own."""
    distinct = cells.dropna().drop_duplicates()
    if 2 * len(distinct) <= len(cells) or np.isfinite(mapped(as_days, distinct.head(_SAMPLE), np.float64)).any():
        return False
    numbers = mapped(as_number, distinct.head(_SAMPLE), np.float64)
    return bool(np.isnan(numbers).all() or (len(distinct) == len(cells) and not (numbers % 1).any()))


def _file_keys(paths: Sequence[str]) -> np.ndarray:
    """A file is read whole only if another has its size and its middle."""

    def middle(path: str) -> bytes:
        with Path(path).open("rb") as file:
            return os.pread(file.fileno(), _PROBE_BYTES, os.fstat(file.fileno()).st_size // 2)

    probes: list[Callable[[str], bytes]] = [
        lambda path: b"%d" % Path(path).stat().st_size,
        middle,
        lambda path: Path(path).read_bytes(),
    ]
    keys = np.zeros(len(paths), np.int64)
    for probe in probes:
        for row in np.flatnonzero(pd.Series(keys).duplicated(keep=False)).tolist():
            try:
                keys[row] = marks_of([keys[row].tobytes() + probe(paths[row])])[0]
            except (OSError, ValueError):  # decoding lists it, with every other that cannot be read
                keys[row] = row
    return keys
