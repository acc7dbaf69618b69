"""Fits several calibrators to one model's predictions, and chooses among them without the test data."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from trainables.calibrators.base import Calibrator
from trainables.errors import InputError
from trainables.metrics import evaluate
from trainables.part import Part
from trainables.seeding import generator
from trainables.training.scoring import fit_calibrator
from trainables.training.trainer import Predictions

_QUICK: dict[str, dict[str, Any]] = {
    "dirichlet": {"lambdas": [0.01, 0.1, 1, 10], "mus": [0.1]},
    "adats": {"widths": [64, 32, 32], "epochs": 20, "warm_start": True},
}
"""Smaller than a sweep's defaults, so that a comparison takes seconds."""
_MAX_DIRICHLET_CLASSES, _MIN_ROWS = 100, 10


@dataclass(frozen=True)
class Entry:
    part: Part
    calibrator: Calibrator
    held_out_nll: Tensor
    """For each validation row, under a fit to the half that it is not in."""
    test: dict[str, float]


def calibrator_parts(names: Sequence[str], options: Mapping[str, Any], val: Predictions) -> list[Part]:
    """Those named, or else all that suit the data, simplest first. ``none`` is always among them."""
    usual = ["none", "temperature", "vector"]
    usual += ["dirichlet"] * (val.logits.shape[1] <= _MAX_DIRICHLET_CLASSES) + ["adats"] * (val.features is not None)
    for name, values in options.items():
        if Calibrator.named(name) and not isinstance(values, Mapping):
            raise InputError(f"Set a calibrator's options by name, as in --set {name}.OPTION=VALUE.")
    kinds = [Calibrator.named(name) for name in dict.fromkeys(["none", *(names or usual)])]
    for kind in kinds:
        if kind.needs_features and val.features is None:
            raise InputError(f"{kind.name} needs val_features and test_features: the inputs of the last layer.")
    kinds.sort(key=lambda kind: usual.index(kind.name) if kind.name in usual else len(usual))
    return [Part.of(kind, _QUICK.get(kind.name, {}) | options.get(kind.name, {}), kind.name) for kind in kinds]


@torch.no_grad()
def compare(parts: Sequence[Part], val: Predictions, test: Predictions) -> list[Entry]:
    if len(val.labels) < _MIN_ROWS:
        raise InputError(f"{len(val.labels)} examples are too few to fit a calibrator. Give some hundreds.")
    halves, cpu = torch.randperm(len(val.labels), generator=generator("halves")).tensor_split(2), torch.device("cpu")
    entries = []
    for part in parts:
        losses = torch.empty(len(val.labels), dtype=torch.float64)
        for fitted_on, scored_on in (halves, halves[::-1]):
            with warnings.catch_warnings(action="ignore"):  # the fit to all rows repeats any that matters
                half, other = fit_calibrator(part, val.rows(fitted_on), 0, cpu), val.rows(scored_on)
            losses[scored_on] = cross_entropy(
                half(other.logits, other.features).double(), other.labels, reduction="none"
            )
        whole = fit_calibrator(part, val, 0, cpu)
        entries.append(Entry(part, whole, losses, evaluate(whole(test.logits, test.features), test.labels)))
    return entries


def choose(entries: Sequence[Entry]) -> Entry:
    """The simplest whose held-out NLL is within one standard error of the lowest."""
    best = min(entries, key=lambda entry: float(entry.held_out_nll.mean().nan_to_num(torch.inf))).held_out_nll
    excesses = (entry.held_out_nll - best for entry in entries)
    return next(e for e, x in zip(entries, excesses, strict=True) if x.mean() <= x.std() / len(x) ** 0.5)
