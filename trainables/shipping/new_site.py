"""A bundle's predictions on new labelled data, for ``calibrate BUNDLE --data``."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from trainables.calibrators.base import Predictions
from trainables.contest.cross_validation import Evidence
from trainables.data.base import Split
from trainables.data.copies import distinctive_cells, grouped, marks_of
from trainables.data.layouts.listing import Listing
from trainables.data.splitting import carve
from trainables.data.tabular.encoding import Cells
from trainables.errors import InputError
from trainables.shipping.contents import Contents
from trainables.shipping.division import as_given, divided, with_copies_together
from trainables.shipping.drift import Measures, joined
from trainables.shipping.seen import Seen
from trainables.support.seeding import generator
from trainables.support.wording import counted

_TEST_SHARE = 0.3
_BATCH_SIZE = 64
_FEWEST_LEFT = 20


@dataclass(frozen=True)
class NewSite:
    evidence: Evidence
    usual: Predictions
    """The rows that later batches are compared with."""
    measures: Measures
    """Of those rows."""
    seen: Seen | None
    """What the bundle had seen, with the rows that now calibrate it."""


def read_site(bundle: Contents, listing: Listing, with_features: bool, positive: str | None) -> NewSite:
    """What the bundle has seen is left out. Rows marked test, or else a share of all, are kept for scoring."""
    manifest = bundle.manifest
    info = manifest.inputs
    assert info is not None
    if info.pixels:
        raise InputError("A segmentation bundle cannot be recalibrated from --data. Save pixels' logits as an .npz.")
    if (listing.kind == "texts") != (info.kind == "texts"):
        raise InputError(f"{listing.origin} holds {listing.kind}, but the model reads {info.kind}. Check --data.")
    listing = listing.with_columns(info.columns)
    split = listing.labelled(manifest.classes, info.shape)
    is_distinctive = _distinctive(bundle, split)
    predictions, measured, known = zip(*_batches(bundle, listing, split, with_features), strict=True)
    whole = replace(Predictions.join(predictions), groups=split.groups)
    assert whole.marks is not None
    hashes = whole.marks
    whole = replace(whole, marks=hashes * is_distinctive)
    parts = {name: torch.tensor([own == name for own in listing.splits]) for name in set(listing.splits)}
    seen = bundle.seen or Seen()
    if bundle.seen is None:
        _refuse_training_data(bundle, listing, torch.cat(known) & is_distinctive)
    is_new = ~seen.holds(hashes, is_distinctive, list(parts.values()))
    notes = [*listing.notes, *_left_out(listing, is_new)]

    rows = whole.rows(is_new)
    is_test = parts.get("test", torch.zeros_like(is_new))[is_new]
    is_marked = bool(is_test.any() and not is_test.all())
    if not is_marked:
        is_test = _carved(with_copies_together(rows), listing)
        notes.append(f"{listing.origin} marks no test split, so {int(is_test.sum()):,} examples are kept for scoring.")
    division = as_given(rows, is_test, seen)
    if rows.groups is not None and torch.isin(rows.groups, seen.groups).any():
        notes.append(
            "Groups that trained or calibrated the model cannot set a guarantee. If these only share their names with "
            "those, give them other names."
        )
    evidence = divided(Evidence(manifest.classes, rows, None, notes, positive or manifest.positive), division)
    is_usual = division.certifying if is_marked and evidence.test else Seen().certifying(*_identities(rows))
    measures = {name: values[is_new.numpy()][is_usual.numpy()] for name, values in joined(measured).items()}
    wholes = [hashes, hashes[is_new][division.fitting]]
    now_seen = bundle.seen and bundle.seen.plus(*_identities(rows.rows(division.fitting))).knowing(wholes)
    return NewSite(evidence, rows.rows(is_usual), measures, now_seen)


@torch.no_grad()
def _batches(
    bundle: Contents, listing: Listing, split: Split, with_features: bool
) -> Iterator[tuple[Predictions, Measures, Tensor]]:
    """Also whether each row is one of the training examples whose features the bundle keeps, if it has no marks."""
    for rows, labels in zip(bundle.batches(listing.items, _BATCH_SIZE), split.labels.split(_BATCH_SIZE), strict=True):
        with bundle.watching() as watched:
            logits, features = bundle.members(rows, with_features)
        hashes = torch.from_numpy(marks_of(rows.cpu().numpy()))
        is_known = torch.zeros(len(rows), dtype=torch.bool)
        if bundle.seen is None and bundle.familiarity:
            is_known = bundle.familiarity.is_known(watched.features(len(rows)))
        predictions = Predictions(logits.cpu(), labels, None if features is None else features.cpu(), marks=hashes)
        yield predictions, bundle.measures(rows, watched), is_known


def _distinctive(bundle: Contents, split: Split) -> Tensor:
    if isinstance(split.inputs, Cells) and bundle.preprocess and bundle.preprocess.encoding:
        return distinctive_cells(bundle.preprocess.encoding.reading(split.inputs.table).values, split.labels)
    flags = grouped(split, "new", together=False).is_distinctive
    assert flags is not None
    return flags


def _identities(rows: Predictions) -> tuple[Tensor, Tensor | None]:
    assert rows.marks is not None
    return rows.marks, rows.groups


def _refuse_training_data(bundle: Contents, listing: Listing, is_known: Tensor) -> None:
    """The features are those of a sample of the training data, so they show that it is there but not where."""
    assert bundle.manifest.inputs is not None
    sampled = len(bundle.familiarity.known) / bundle.manifest.inputs.sizes["train"] if bundle.familiarity else 0
    if is_known.sum() >= max(3, 0.1 * sampled * len(is_known)):
        raise InputError(
            f"{listing.origin} holds examples that trained this bundle, and the bundle has no list by which to leave "
            "them out. Give only new examples; or run its sweep again, which trains nothing and adds that list."
        )


def _left_out(listing: Listing, is_new: Tensor) -> list[str]:
    left = int(is_new.sum())
    if left == len(is_new):
        return []
    account = (
        f"Of the {counted(len(is_new), 'example')} in {listing.origin}, {len(is_new) - left:,} have already trained, "
        "calibrated or chosen this model"
    )
    if left < _FEWEST_LEFT:
        raise InputError(f"{account}, and {left} are too few to go on with. Give examples that it has not seen.")
    return [f"{account}. They are left out, and the other {left:,} are used."]


def _carved(rows: Predictions, listing: Listing) -> Tensor:
    split = Split(rows.logits, rows.labels, rows.groups if len(rows.sources.unique()) < len(rows.labels) else None)
    chosen = carve(split, {"test": _TEST_SHARE, "val": None}, generator("new"))["test"]
    if not len(chosen):
        raise InputError(f"{listing.origin} has too few examples or groups to keep some for scoring. Add more.")
    return torch.isin(torch.arange(len(split)), chosen)
