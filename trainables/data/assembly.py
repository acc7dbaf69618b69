"""From a source to the named splits that every method and seed shares. Nothing is decoded yet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from trainables.data.base import Corpus, DataSource, Split
from trainables.data.copies import grouped, with_copies
from trainables.data.images import Images
from trainables.data.layouts.listing import LayoutOptions
from trainables.data.layouts.paths import read_listing, stem
from trainables.data.splitting import FOLDS, can_cross_fit, carve, cross_fitted, divide, sample
from trainables.data.tabular.encoding import Cells, TableEncoding
from trainables.data.tabular.fitting import fit_encoding
from trainables.data.texts import TextOptions, Texts, Tokenizer, cut_notes, tokenizer_for
from trainables.errors import InputError
from trainables.support.seeding import derive, generator


@dataclass(frozen=True)
class Assembly:
    corpus: Corpus
    splits: dict[str, Split]
    tokenizer: Tokenizer | None
    texts: dict[str, list[str]]
    """Those of each split, if the inputs are texts."""
    values: dict[str, np.ndarray]
    """Likewise a number for each cell, if they are a table's rows."""
    files: list[str]
    """The image files that are read."""
    encoding: TableEncoding | None
    folds: int
    notes: list[str]


def assemble(source: DataSource) -> Assembly:
    corpus = source.read()
    options = source.options
    _check(corpus, source.name)
    corpus = with_copies(corpus, options.keep_copies_together)
    parts = divide(corpus, options)
    used = {name: len(rows) for name, (_, rows) in parts.items()}
    folds = FOLDS if can_cross_fit(corpus, options) else 0
    if folds:
        parts = cross_fitted(parts, options.split_seed)
    shifts = dict(corpus.shifts)
    encoding, told = _encoding(*parts["train"], options)
    notes = [*corpus.notes, *told]
    for path in options.shift:
        if stem(path) in shifts:
            raise InputError(f"Two shifted splits would be called shift/{stem(path)}. Rename {path}.")
        shifts[stem(path)], remarks = _site(path, corpus, options, encoding)
        notes += remarks
    for name, split in shifts.items():
        limit = options.test_size if corpus.test or isinstance(options.test_size, int) else None
        parts[f"shift/{name}"] = split, sample(len(split), limit, generator(options.split_seed, "test"))
        used[f"shift/{name}"] = len(parts[f"shift/{name}"][1])

    found = sum(len(split) for split in (corpus.train, corpus.val, corpus.test, *shifts.values()) if split)
    if options.val_shift:
        halves, remarks = _validation_site(options.val_shift, corpus, options, encoding)
        parts |= halves
        notes += remarks
    if unused := found - sum(used.values()):
        notes.append(
            f"Of {found:,} examples, {unused:,} are in no split, because of the sizes or imbalance set in data."
        )

    texts = {
        name: [split.inputs.texts[row] for row in rows.tolist()]
        for name, (split, rows) in parts.items()
        if isinstance(split.inputs, Texts)
    }
    tokenizer = None
    if texts:
        text_options = options if isinstance(options, TextOptions) else TextOptions()
        tokenizer = tokenizer_for(texts["train"], text_options)
        notes += cut_notes(tokenizer, texts, text_options, folds)
    files: set[str] = set()
    for split, _ in parts.values():
        if isinstance(split.inputs, Texts):
            split.inputs.tokenizer = tokenizer
        elif isinstance(split.inputs, Cells):
            split.inputs.encoding = encoding
        elif isinstance(split.inputs, Images) and split.inputs.opener is None:
            files.update(map(str, split.inputs.names))
    values = {
        name: split.inputs.reading.values[rows.numpy()]
        for name, (split, rows) in parts.items()
        if isinstance(split.inputs, Cells)
    }
    notes += _column_notes(parts)
    splits = {name: _grouped(split.subset(rows), name) for name, (split, rows) in parts.items()}
    return Assembly(corpus, splits, tokenizer, texts, values, sorted(files), encoding, folds, notes)


def _encoding(split: Split, rows: Tensor, options: DataSource.Options) -> tuple[TableEncoding | None, list[str]]:
    """Fitted on the training rows, if they are a table's."""
    if not isinstance(cells := split.inputs, Cells):
        return None, []
    kinds, embed_numbers = getattr(options, "kinds", {}), getattr(options, "embed_numbers", False)
    return fit_encoding(
        cells.table.iloc[rows.numpy()], cells.notation, kinds, split.labels[rows].numpy(), embed_numbers
    )


def _column_notes(parts: Mapping[str, tuple[Split, Tensor]]) -> list[str]:
    """Once for each table, whichever splits it is divided into."""
    tables: dict[Cells, list[str]] = {}
    for name, (split, _) in parts.items():
        if isinstance(split.inputs, Cells):
            tables.setdefault(split.inputs, []).append(name)
    return [
        note
        for cells, names in tables.items()
        for note in cells.reading.notes("The data" if "train" in names else f"The {names[0]} split")
    ]


def _grouped(split: Split, name: str) -> Split:
    """Where the data has no groups, each example is a group of its own."""
    return split if split.groups is not None else replace(split, groups=derive(name) // 2 + torch.arange(len(split)))


def _validation_site(
    path: Path, corpus: Corpus, options: DataSource.Options, encoding: TableEncoding | None
) -> tuple[dict[str, tuple[Split, Tensor]], Sequence[str]]:
    """One half fits calibrators, and the other chooses."""
    if any(path.is_relative_to(other) or other.is_relative_to(path) for other in options.shift):
        raise InputError(f"{path} cannot both choose the model and test it. Give --shift other examples of that site.")
    if corpus.train.labels.ndim > 1:
        raise InputError("Segmentation does not support --val-shift. Drop it.")
    site, notes = _site(path, corpus, options, encoding)
    # A rare class would go to one half alone, so the classes play no part.
    unlabelled = replace(site, labels=torch.zeros_like(site.labels))
    halves = carve(unlabelled, {"calib_shift": 0.5, "val_shift": None}, generator(options.split_seed, "site"))
    if min(map(len, halves.values())) < 2:
        raise InputError(f"{path} has too few examples or groups to both calibrate and choose. Give some hundreds.")
    return {name: (site, rows) for name, rows in halves.items()}, notes


def _site(
    path: Path, corpus: Corpus, options: DataSource.Options, encoding: TableEncoding | None
) -> tuple[Split, Sequence[str]]:
    """All of another site's examples, read as the training data is and labelled by class name."""
    if corpus.train.labels.ndim > 1:
        raise InputError(
            "For segmentation, put each other site in a folder beside train/ and test/ instead of --shift."
        )
    layout = options if isinstance(options, LayoutOptions) else LayoutOptions()
    listing = read_listing(path, layout.for_table(encoding) if encoding else layout)
    is_text = isinstance(corpus.train.inputs, Texts)
    is_table = isinstance(corpus.train.inputs, Cells)
    if (listing.kind == "texts", listing.kind == "table") != (is_text, is_table):
        raise InputError(f"{path} holds {listing.kind}, which the training data does not. Check --shift.")
    shape = () if is_text or is_table else tuple(corpus.train.read(torch.arange(1)).shape[1:])
    site = listing.with_columns(corpus.columns).labelled(corpus.classes, shape)
    if isinstance(site.inputs, Images):
        site = replace(site, inputs=replace(site.inputs, stretched=corpus.stretched))
    return grouped(site, f"site/{stem(path)}", options.keep_copies_together), listing.notes


def _check(corpus: Corpus, source: str) -> None:
    for name, split in {"train": corpus.train, "val": corpus.val, "test": corpus.test, **corpus.shifts}.items():
        if split is None:
            continue
        labels = split.labels
        if not len(labels):
            raise InputError(f"The {name} split of the data is empty. Add examples to it.")
        if labels.ndim == 1 and (
            labels.dtype != torch.int64 or labels.min() < 0 or labels.max() >= len(corpus.classes)
        ):
            raise InputError(f"{source}: the {name} labels must be an int64 tensor of indices into the classes.")
    if corpus.train.labels.min() == corpus.train.labels.max():
        raise InputError("The training data has only one class. A classifier needs at least two.")
