"""Enters one model's calibrators in a contest. Each is fitted on half of the rows to predict the other half."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import permutations
from typing import Any

import torch
from torch import Tensor

from trainables.calibrators.adjustment import Adjustment
from trainables.calibrators.base import Calibrator, Predictions
from trainables.calibrators.fitting import doubt, fit_calibrator, unasked_calibrators
from trainables.contest.choosing import choose
from trainables.contest.entrants import INCUMBENT, Entrant, HeldOut
from trainables.contest.objective import Objective
from trainables.data.layouts.labels import positive_index, usual_positive
from trainables.data.splitting import sample
from trainables.errors import InputError
from trainables.metrics.binary import Binary
from trainables.metrics.evaluation import Outcomes, score_logits
from trainables.parts.part import Part
from trainables.support.seeding import generator

_MIN_ROWS = 10
_CHUNK_ROWS = 4096
_OBJECTIVE = Objective(metrics=("nll",), split="val", accuracy_margin=0)


@dataclass(frozen=True)
class Evidence:
    """One model's predictions on labelled rows."""

    classes: tuple[str, ...]
    val: Predictions
    """The rows that fit calibrators, and choose among them."""
    test: Predictions | None
    """The rows that may certify, if there are any."""
    notes: Sequence[str] = ()
    positive: str | None = None
    sites: Sequence[str] = ()
    is_cross_fitted: bool = False
    """Whether ``val`` is scored too, each half by a fit to the other. ``test`` then only sets the guarantees."""

    @property
    def positive_class(self) -> str | None:
        """As the classes spell it."""
        return self.positive and self.classes[positive_index(self.positive, self.classes)]

    @property
    def positive_label(self) -> int:
        """Of two classes: the one that is named, or else the one that the bundle will detect."""
        counts = self.val.labels.bincount(minlength=2).tolist()
        return positive_index(self.positive, self.classes) if self.positive else usual_positive(self.classes, counts)


@dataclass(frozen=True)
class Entry:
    """A calibrator that has been fitted to the evidence."""

    name: str
    part: Part
    calibrator: Calibrator
    evidence: Evidence
    outcomes: Outcomes
    """For each row of ``val``, under a fit that did not see it."""
    held_out: Tensor | None
    """The logits behind those, if the evidence is cross-fitted."""
    complexity: int
    """That of a bundle's own calibrator is less than that of any new one."""
    adjustment: Adjustment = field(default_factory=Adjustment)
    doubt: str | None = None
    warnings: tuple[str, ...] = ()

    @property
    def held_out_nll(self) -> Tensor:
        return self.outcomes.nll

    @torch.no_grad()
    def applied(self, predictions: Predictions) -> Predictions:
        return replace(predictions, logits=self.adjustment(applied(self.calibrator, predictions)), features=None)

    def scored(self) -> Predictions:
        """Every prediction that comes from a fit which did not see it, and that is not only for choosing."""
        evidence = self.evidence
        parts = [] if self.held_out is None else [replace(evidence.val, logits=self.held_out, features=None)]
        parts += [self.applied(evidence.test)] if evidence.test else []
        return parts[0] if len(parts) == 1 else Predictions.join(parts)

    @cached_property
    def scores(self) -> dict[str, float]:
        """Of ``scored``."""
        scored = self.scored()
        scores = score_logits(scored.logits, scored.labels, scored.groups)
        if len(self.evidence.classes) == 2:
            scores |= Binary.of(scored.logits, scored.labels, self.evidence.positive_label).scores()
        return scores


def calibrator_parts(
    names: Sequence[str], options: Mapping[str, Any], val: Predictions
) -> tuple[list[Part], list[str]]:
    """Those named, or else all that suit the data, simplest first; and those left out for the data's size.

    ``none`` is always among them.
    """
    for name, values in options.items():
        if Calibrator.named(name) and not isinstance(values, Mapping):
            raise InputError(f"Set a calibrator's options by name, as in --set {name}.OPTION=VALUE.")
    rows, classes = val.logits.shape
    has_features = val.features is not None
    usual = unasked_calibrators("one model", rows, classes, has_features=has_features)
    if_small = unasked_calibrators("one model", _MIN_ROWS, min(classes, 3), has_features=has_features)
    too_slow = [] if names else sorted(set(if_small) - set(usual))
    kinds = [Calibrator.named(name) for name in dict.fromkeys(["none", *(names or usual)])]
    for kind in kinds:
        if kind.fitted_on != ("calib",):
            raise InputError(f"{kind.name} needs a sweep's shifted data. Here, fit another on the shifted examples.")
        if kind.needs_features and not has_features:
            raise InputError(f"{kind.name} needs val_features and test_features: the inputs of the model's head.")
    kinds.sort(key=lambda kind: (kind.complexity, kind.name))
    return [Part.of(kind, {**kind.quick_options, **options.get(kind.name, {})}, kind.name) for kind in kinds], too_slow


def check_enough(val: Predictions) -> None:
    if (count := len(val.labels)) < _MIN_ROWS:
        raise InputError(f"{count} examples are too few to fit a calibrator. Give 50, or better some hundreds.")


@torch.no_grad()
def assess(part: Part, evidence: Evidence) -> Entry:
    """Fitted on each half of ``val`` to score the other, and then on the whole."""
    val = evidence.val
    check_enough(val)
    count = len(val.labels)
    kind = Calibrator.named(part.name)
    limit = kind.enough_rows or 2 * count

    def fit(rows: Tensor, most: int) -> Calibrator:
        rows = rows[sample(len(rows), most, generator("enough"))]
        return fit_calibrator(part, [val if len(rows) == count else val.rows(rows)], 0, torch.device("cpu"))

    held_out = torch.empty_like(val.logits)
    with warnings.catch_warnings(action="ignore"):  # the fit to the whole repeats any that matters
        for fitted_on, scored_on in permutations(val.halves()):
            held_out[scored_on] = applied(fit(fitted_on, (limit + 1) // 2), val.rows(scored_on))
    with warnings.catch_warnings(record=True, action="always") as caught:
        calibrator = fit(torch.arange(count), limit)
    entry = _entry(part.name, part, calibrator, Adjustment(), held_out, evidence, kind.complexity)
    return replace(entry, doubt=doubt(kind, val, evidence.classes), warnings=tuple(str(w.message) for w in caught))


@torch.no_grad()
def assess_current(part: Part, calibrator: Calibrator, adjustment: Adjustment, evidence: Evidence) -> list[Entry]:
    """A bundle's own calibrator, which has seen none of these rows; and the same with a cautious new temperature."""
    val = evidence.val
    logits = adjustment(applied(calibrator, val))
    held_out = torch.empty_like(logits)
    for fitted_on, scored_on in permutations(val.halves()):
        held_out[scored_on] = Adjustment.towards(logits[fitted_on], val.labels[fitted_on])(logits[scored_on])
    adjusted = adjustment.then(Adjustment.towards(logits, val.labels))
    return [
        _entry("current", part, calibrator, adjustment, logits, evidence, INCUMBENT),
        _entry("adjusted", part, calibrator, adjusted, held_out, evidence, INCUMBENT + 1),
    ]


def winner_of(entries: Sequence[Entry]) -> Entry:
    """Of one model's entries. The test rows have no part in it."""
    winner, _ = choose(map(_entrant, entries), {"val": entries[0].evidence.val.sources}, _OBJECTIVE)
    return next(entry for entry in entries if entry.name == winner.calibrator)


def _entrant(entry: Entry) -> Entrant:
    nll = entry.held_out_nll
    return Entrant(
        method="",
        calibrator=entry.name,
        seeds=(HeldOut("", {"val": {"nll": float(nll.mean())}}, lambda _: entry.outcomes),),
        complexity=entry.complexity,
        is_eligible=entry.doubt is None and bool(nll.isfinite().all()),
    )


def _entry(
    name: str,
    part: Part,
    calibrator: Calibrator,
    adjustment: Adjustment,
    held_out: Tensor,
    evidence: Evidence,
    complexity: int,
) -> Entry:
    outcomes = Outcomes.of(held_out, evidence.val.labels)
    scored = held_out if evidence.is_cross_fitted else None
    return Entry(name, part, calibrator, evidence, outcomes, scored, complexity, adjustment)


@torch.no_grad()
def applied(calibrator: Calibrator, predictions: Predictions) -> Tensor:
    logits = torch.empty_like(predictions.logits)
    for rows in torch.arange(len(logits)).split(_CHUNK_ROWS):
        chunk = predictions.rows(rows)
        logits[rows] = calibrator(chunk.logits, chunk.features if calibrator.needs_features else None).to(logits)
    return logits
