"""Reads a new site for ``calibrate BUNDLE``: its labelled ``--data``, and its ``--unlabelled`` inputs."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from pandas import DataFrame
from torch import Tensor

from trainables.calibrators.base import Predictions
from trainables.contest.cross_validation import Evidence
from trainables.data.base import Split
from trainables.data.copies import distinctive_cells, grouped
from trainables.data.layouts.listing import Listing
from trainables.data.splitting import sample
from trainables.data.tabular.encoding import Cells
from trainables.errors import InputError
from trainables.shipping.calibration.division import as_given, divided, with_copies_together
from trainables.shipping.calibration.encoded_inputs import Encoded
from trainables.shipping.contents import Contents
from trainables.shipping.evidence.drift import Measures
from trainables.shipping.evidence.seen import Seen
from trainables.shipping.inputs import examples_in
from trainables.shipping.prediction.files import read_file
from trainables.shipping.prediction.labels_needed import CERTIFYING_SHARE
from trainables.support.seeding import generator
from trainables.support.wording import counted

_ENOUGH_UNLABELLED = 2000
_FEWEST_LEFT = 20


@dataclass(frozen=True)
class NewSite:
    evidence: Evidence
    rows: Encoded
    """Those of the evidence's ``val``, and then those of its ``test``."""
    usual: Predictions
    """The rows that later batches are compared with."""
    measures: Measures
    """Of those rows."""
    seen: Seen | None
    """What the bundle had seen, with the rows that now calibrate it."""

    def besides(self, unlabelled: Encoded) -> Encoded:
        """Users label some of a site's inputs, and give all of them as the unlabelled. Those that certify must have
        no part in the fit, even without their labels."""
        marks = torch.cat([_identities(own)[0] for own in (self.evidence.val, self.evidence.test) if own])
        return unlabelled.rows(~torch.isin(unlabelled.hashes, marks))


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
    encoded = Encoded.by(bundle, bundle.batches(listing.items))
    whole, measured, is_known = encoded.measured(bundle, with_features)
    hashes = encoded.hashes
    whole = replace(whole, labels=split.labels, groups=split.groups, marks=hashes * is_distinctive)
    parts = {name: torch.tensor([own == name for own in listing.splits]) for name in set(listing.splits)}
    seen = bundle.seen or Seen()
    if bundle.seen is None:
        _refuse_training_data(bundle, listing, is_known & is_distinctive)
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
    measures = {name: values[is_new.numpy()][is_usual.numpy()] for name, values in measured.items()}
    wholes = [hashes, hashes[is_new][division.fitting]]
    now_seen = bundle.seen and bundle.seen.plus(*_identities(rows.rows(division.fitting))).knowing(wholes)
    order = torch.cat([division.fitting.nonzero(), division.certifying.nonzero()])[:, 0]
    return NewSite(evidence, encoded.rows(is_new).rows(order), rows.rows(is_usual), measures, now_seen)


def read_unlabelled(bundle: Contents, inputs: Any, options: Mapping[str, Any]) -> tuple[Encoded, list[str]]:
    """From a path, or from what ``Bundle.predict`` takes; and notes. What the bundle has seen is left out."""
    assert bundle.manifest.inputs is not None
    notes = []
    if isinstance(inputs, str | os.PathLike):
        if not (path := Path(inputs).expanduser()).exists():
            raise InputError(f"The unlabelled data {path} does not exist. Give what peacock predict reads.")
        file = read_file(bundle, str(path), options)
        inputs, notes = file.items, list(file.notes)
    items = examples_in(inputs, bundle.manifest.inputs)
    if not len(items):
        raise InputError("There are no unlabelled inputs. Give some hundreds from the site.")
    if len(items) > _ENOUGH_UNLABELLED:
        notes.append(f"Of {len(items):,} unlabelled inputs, a random {_ENOUGH_UNLABELLED:,} are used, which is enough.")
        chosen = sample(len(items), _ENOUGH_UNLABELLED, generator("unlabelled")).tolist()
        items = items.iloc[chosen] if isinstance(items, DataFrame) else [items[row] for row in chosen]
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        rows = Encoded.by(bundle, bundle.batches(items))
    notes += [str(warning.message) for warning in caught]
    is_seen = torch.isin(rows.hashes, (bundle.seen or Seen()).marks)
    if is_seen.any():
        notes.append(
            f"Of {counted(len(rows), 'unlabelled input')}, {int(is_seen.sum()):,} have already trained, calibrated or "
            "chosen this model, and are left out."
        )
    return rows.rows(~is_seen), notes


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
    """The labels have no say. If each class gave its share, those that certify would be no random sample."""
    groups = rows.sources.unique()
    chosen = groups[sample(len(groups), CERTIFYING_SHARE, generator("new"))]
    if len(chosen) == len(groups):
        raise InputError(f"{listing.origin} has too few examples or groups to keep some for scoring. Add more.")
    return torch.isin(rows.sources, chosen)
