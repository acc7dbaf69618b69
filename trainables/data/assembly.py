"""From a source to the named splits that every method and seed shares. Nothing is decoded yet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from trainables.data.base import Corpus, DataSource, Split
from trainables.data.chronology import Periods, divide_by_time
from trainables.data.copies import grouped, with_copies
from trainables.data.images import Images
from trainables.data.info import repeats_train
from trainables.data.layouts.listing import LayoutOptions
from trainables.data.layouts.paths import read_listing, stem
from trainables.data.splitting import FOLDS, Parts, can_cross_fit, carve, cross_fitted, divide, sample
from trainables.data.tabular.cells import mapped, written
from trainables.data.tabular.encoding import Cells, TableEncoding
from trainables.data.tabular.fitting import fit_encoding, uses_beside_text
from trainables.data.texts import TextOptions, Texts, Tokenizer, cut_notes, tokenizer_for
from trainables.errors import InputError
from trainables.support.seeding import derive, generator
from trainables.support.wording import listed

T = TypeVar("T")


@dataclass(frozen=True)
class Assembly:
    corpus: Corpus
    splits: dict[str, Split]
    tokenizer: Tokenizer | None
    texts: dict[str, list[str]]
    """Those of each split, if the inputs are texts or a table with texts."""
    values: dict[str, np.ndarray]
    """Likewise a number for each cell, if they are a table's rows."""
    files: list[str]
    """The image files that are read."""
    encoding: TableEncoding | None
    folds: int
    notes: list[str]


def assemble(source: DataSource) -> Assembly:
    corpus, options = source.read(), source.options
    _check(corpus, source.name)
    corpus = with_copies(corpus, options.keep_copies_together)
    periods = divide_by_time(corpus, options) if corpus.clock else Periods(divide(corpus, options), [], 0)
    parts = periods.parts
    folds = FOLDS if can_cross_fit(corpus, parts, options) else 0
    if folds:
        parts = cross_fitted(parts, options.split_seed)
    corpus, parts = _without_leaks(corpus, parts, options)
    encoding, column_uses = _encoding(*parts["train"], options)
    shifts, shift_notes = _shifts(corpus, options, encoding)
    halves, site_notes = _validation_site(corpus, options, encoding)
    unused = _unused(corpus, parts | shifts, folds, periods.left_out)
    notes = [*corpus.notes, *periods.notes, *column_uses, *shift_notes, *site_notes, *unused]
    parts |= shifts | halves

    texts = {name: [own.texts[row] for row in rows.tolist()] for name, own, rows in _holding(Texts, parts)}
    values, tables = {}, []
    for name, cells, rows in _holding(Cells, parts):
        cells.encoding = encoding
        values[name] = cells.reading.values[rows.numpy()]
        if cells.reading.texts:
            texts[name] = [cells.reading.texts[row] for row in rows.tolist()]
        if cells not in tables:  # once for each table, whichever splits it is divided into
            tables.append(cells)
            notes += cells.reading.notes("The data" if name == "train" else f"The {name} split")

    text_options = options if isinstance(options, TextOptions) else TextOptions()
    if tokenizer := tokenizer_for(texts["train"], text_options) if texts else None:
        notes += cut_notes(tokenizer, texts, text_options, folds)
    for split, _ in parts.values():
        if isinstance(split.inputs, Texts | Cells):
            split.inputs.tokenizer = tokenizer

    files = {str(file) for _, images, _ in _holding(Images, parts) if images.opener is None for file in images.names}
    splits = {name: split.subset(rows).grouped_from(derive(name) // 2) for name, (split, rows) in parts.items()}
    return Assembly(corpus, splits, tokenizer, texts, values, sorted(files), encoding, folds, notes)


def _holding(kind: type[T], parts: Parts) -> list[tuple[str, T, Tensor]]:
    """The name, inputs and rows of each part whose inputs are of that kind."""
    return [(name, split.inputs, rows) for name, (split, rows) in parts.items() if isinstance(split.inputs, kind)]


def _without_leaks(corpus: Corpus, parts: Parts, options: DataSource.Options) -> tuple[Corpus, Parts]:
    """Beside an input column, none is read that gives the training labels away. That may leave plain texts."""
    train, rows = parts["train"]
    if not isinstance(train.inputs, Cells) or not (text := corpus.roles.get("input")):
        return corpus, parts
    others = train.inputs.table.iloc[rows.numpy()].drop(columns=text)
    uses = uses_beside_text(others, getattr(options, "kinds", {}), train.labels[rows].numpy())
    leaks = [name for name, use in uses.items() if use == "leak"]

    @cache  # splits that share their cells must go on doing so
    def narrowed(cells: Cells) -> Cells | Texts:
        if "feature" in uses.values():
            return Cells(cells.table.drop(columns=leaks), cells.notation, cells.text_columns)
        return Texts(mapped(written, cells.table[text], object).tolist())

    def mended(split: Split) -> Split:
        assert isinstance(split.inputs, Cells)
        return replace(split, inputs=narrowed(split.inputs))

    note = (
        f"Not read, since each alone gives the label away: {listed(list(map(repr, leaks)))}. If one is known when you "
        "predict, name it in data.kinds."
    )
    shifts = {name: mended(split) for name, split in corpus.shifts.items()}
    corpus = replace(corpus, train=mended(corpus.train), shifts=shifts, notes=[*corpus.notes, *[note] * bool(leaks)])
    return corpus, {name: (mended(split), own) for name, (split, own) in parts.items()}


def _encoding(split: Split, rows: Tensor, options: DataSource.Options) -> tuple[TableEncoding | None, list[str]]:
    """Fitted on the training rows, if they are a table's."""
    if not isinstance(cells := split.inputs, Cells):
        return None, []
    kinds, embed_numbers = getattr(options, "kinds", {}), getattr(options, "embed_numbers", False)
    kinds = {**kinds, **dict.fromkeys(cells.text_columns, "text")}
    table, labels = cells.table.iloc[rows.numpy()], split.labels[rows].numpy()
    return fit_encoding(table, cells.notation, kinds, labels, embed_numbers)


def _shifts(corpus: Corpus, options: DataSource.Options, encoding: TableEncoding | None) -> tuple[Parts, list[str]]:
    """The corpus's own and the other sites, which are only ever tested on."""
    shifts = dict(corpus.shifts)
    notes: list[str] = []
    for path in options.shift:
        if stem(path) in shifts:
            raise InputError(f"Two shifted splits would be called shift/{stem(path)}. Rename {path}.")
        shifts[stem(path)], own_notes = _site(path, corpus, options, encoding)
        notes += own_notes
    limit = options.test_size if corpus.test or isinstance(options.test_size, int) else None
    seed = options.split_seed
    return {f"shift/{n}": (own, sample(len(own), limit, generator(seed, "test"))) for n, own in shifts.items()}, notes


def _validation_site(
    corpus: Corpus, options: DataSource.Options, encoding: TableEncoding | None
) -> tuple[Parts, Sequence[str]]:
    """One half fits calibrators, and the other chooses."""
    if not (path := options.val_shift):
        return {}, []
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


def _unused(corpus: Corpus, parts: Parts, folds: int, explained: int) -> list[str]:
    given = corpus.train, corpus.val, corpus.test, *(split for name, (split, _) in parts.items() if "/" in name)
    found = sum(len(split) for split in given if split)
    unused = found - explained - sum(len(rows) for name, (_, rows) in parts.items() if not repeats_train(name, folds))
    note = f"Of {found:,} examples, {unused:,} are in no split, because of the sizes or imbalance set in data."
    return [note] if unused > 0 else []


def _site(
    path: Path, corpus: Corpus, options: DataSource.Options, encoding: TableEncoding | None
) -> tuple[Split, Sequence[str]]:
    """All of another site's examples, read as the training data is and labelled by class name."""
    if corpus.train.labels.ndim > 1:
        raise InputError(
            "For segmentation, put each other site in a folder beside train/ and test/ instead of --shift."
        )
    layout = options.for_site() if isinstance(options, LayoutOptions) else LayoutOptions()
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
