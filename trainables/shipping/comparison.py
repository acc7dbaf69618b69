"""Fits several calibrators to one model's predictions, and chooses among them without the test data."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from trainables.calibrators.base import Calibrator
from trainables.calibrators.doubts import doubt
from trainables.calibrators.fitting import fit_calibrator
from trainables.calibrators.predictions import Predictions
from trainables.data.layouts.labels import positive_index
from trainables.errors import InputError
from trainables.metrics.binary import Binary
from trainables.metrics.bounds import Estimate
from trainables.metrics.evaluation import score_logits
from trainables.parts.part import Part
from trainables.shipping.adjustment import Adjustment
from trainables.shipping.evidence import Evidence
from trainables.shipping.manifest import Manifest

_MIN_ROWS = 10
_MIN_GAIN = 3.0
"""In nats over all independent held-out rows, so the labels must be 20 times as likely. A standard error alone is
fooled by a few rows that hold none of the model's rare mistakes."""
_ONE_STANDARD_ERROR = 0.8413
_CHUNK_ROWS = 4096


@dataclass(frozen=True)
class Entry:
    name: str
    part: Part
    calibrator: Calibrator
    evidence: Evidence
    held_out_nll: Tensor
    """For each validation row, under a fit that did not see it."""
    scores: dict[str, float]
    """Of ``scored``."""
    test_nll: Tensor | None
    held_out: Tensor | None
    """The logits behind ``held_out_nll``, if the evidence is cross-fitted."""
    adjustment: Adjustment = field(default_factory=Adjustment)
    doubt: str | None = None
    warnings: tuple[str, ...] = ()

    @torch.no_grad()
    def applied(self, predictions: Predictions) -> Predictions:
        return replace(predictions, logits=self.adjustment(_applied(self.calibrator, predictions)), features=None)

    def scored(self) -> Predictions:
        """Every prediction that comes from a fit which did not see it, and that is not only for choosing."""
        evidence = self.evidence
        parts = [] if self.held_out is None else [replace(evidence.val, logits=self.held_out, features=None)]
        parts += [self.applied(evidence.test)] if evidence.test else []
        return parts[0] if len(parts) == 1 else Predictions.join(parts)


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
    unshifted = [kind for kind in Calibrator.registered().values() if kind.fitted_on == ("calib",)]
    possible = [kind for kind in unshifted if val.features is not None or not kind.needs_features]
    usual = [kind.name for kind in possible if kind.suits(rows, classes)]
    too_slow = [
        kind.name
        for kind in possible
        if not names and kind.name not in usual and kind.suits(_MIN_ROWS, min(classes, 3))
    ]
    kinds = [Calibrator.named(name) for name in dict.fromkeys(["none", *(names or usual)])]
    for kind in kinds:
        if kind not in unshifted:
            raise InputError(f"{kind.name} needs a sweep's shifted data. Here, fit another on the shifted examples.")
        if kind not in possible:
            raise InputError(f"{kind.name} needs val_features and test_features: the inputs of the model's head.")
    kinds.sort(key=lambda kind: kind.complexity)
    return [Part.of(kind, {**kind.quick_options, **options.get(kind.name, {})}, kind.name) for kind in kinds], too_slow


@torch.no_grad()
def assess(part: Part, evidence: Evidence) -> Entry:
    """Fitted on each half of ``val`` to score the other, and then on the whole."""
    val = evidence.val
    if len(val.labels) < _MIN_ROWS:
        raise InputError(f"{len(val.labels)} examples are too few to fit a calibrator. Give some hundreds.")
    kind = Calibrator.named(part.name)
    halves = val.halves()
    order = torch.cat(halves)

    def fit(rows: Tensor) -> Calibrator:
        sample = val if len(rows) == len(order) else val.rows(rows)
        return fit_calibrator(part, [sample], 0, torch.device("cpu"))

    held_out = torch.empty_like(val.logits)
    limit = kind.enough_rows or len(order)
    with warnings.catch_warnings(action="ignore"):  # the fit to the whole repeats any that matters
        for fitted_on, scored_on in (halves, halves[::-1]):
            held_out[scored_on] = _applied(fit(fitted_on[: (limit + 1) // 2]), val.rows(scored_on))
    with warnings.catch_warnings(record=True, action="always") as caught:
        calibrator = fit(order[:limit])
    entry = _entry(part.name, part, calibrator, Adjustment(), held_out, evidence)
    return replace(entry, doubt=doubt(kind, val, evidence.classes), warnings=tuple(str(w.message) for w in caught))


@torch.no_grad()
def assess_current(manifest: Manifest, calibrator: Calibrator, evidence: Evidence) -> list[Entry]:
    """A bundle's own calibrator, which has seen none of these rows; and the same with a cautious new temperature."""
    val = evidence.val
    logits = manifest.adjustment(_applied(calibrator, val))
    held_out = torch.empty_like(logits)
    for fitted_on, scored_on in permutations(val.halves()):
        held_out[scored_on] = Adjustment.towards(logits[fitted_on], val.labels[fitted_on])(logits[scored_on])
    adjustment = manifest.adjustment.then(Adjustment.towards(logits, val.labels))
    return [
        _entry("current", manifest.calibrator, calibrator, manifest.adjustment, logits, evidence),
        _entry("adjusted", manifest.calibrator, calibrator, adjustment, held_out, evidence),
    ]


def choose(entries: Sequence[Entry]) -> Entry:
    """The first, and so the simplest, that the lowest held-out NLL does not clearly beat."""
    trusted = [entry for entry in entries if entry.doubt is None and entry.held_out_nll.isfinite().all()]
    best = min(trusted, key=lambda entry: float(entry.held_out_nll.mean()))
    groups = best.evidence.val.sources
    return next(entry for entry in trusted if not is_clearly_worse(entry.held_out_nll, best.held_out_nll, groups))


def is_clearly_worse(nll: Tensor, other: Tensor, groups: Tensor) -> bool:
    """By enough to choose: a standard error, or a little more where it is from few groups."""
    excess = Estimate.mean_of_rows((nll - other).numpy(), groups.numpy())
    return bool(excess.value * excess.examples > _MIN_GAIN and excess.value > excess.margin(_ONE_STANDARD_ERROR))


def is_surely_worse(nll: Tensor, other: Tensor, groups: Tensor) -> bool:
    """By enough to claim: the 95% interval of the difference lies above zero."""
    excess = (nll - other).numpy()
    low, _ = Estimate.mean_of_rows(excess, groups.numpy()).bounds(excess.min(), excess.max())
    return bool(low > 0) and is_clearly_worse(nll, other, groups)


def _entry(
    name: str, part: Part, calibrator: Calibrator, adjustment: Adjustment, held_out: Tensor, evidence: Evidence
) -> Entry:
    kept = held_out if evidence.is_cross_fitted else None
    entry = Entry(name, part, calibrator, evidence, _nll(held_out, evidence.val.labels), {}, None, kept, adjustment)
    scored = entry.scored()
    scores = score_logits(scored.logits, scored.labels, scored.groups)
    if len(evidence.classes) == 2:
        binary = Binary.of(scored.logits, scored.labels, positive_index(evidence.positive, evidence.classes))
        scores |= binary.scores()
    test_nll = _nll(scored.logits, scored.labels)[-len(evidence.test.labels) :] if evidence.test else None
    return replace(entry, scores=scores, test_nll=test_nll)


def _applied(calibrator: Calibrator, predictions: Predictions) -> Tensor:
    logits = torch.empty_like(predictions.logits)
    for rows in torch.arange(len(logits)).split(_CHUNK_ROWS):
        chunk = predictions.rows(rows)
        logits[rows] = calibrator(chunk.logits, chunk.features if calibrator.needs_features else None).to(logits)
    return logits


def _nll(logits: Tensor, labels: Tensor) -> Tensor:
    chunks = zip(logits.split(_CHUNK_ROWS), labels.split(_CHUNK_ROWS), strict=True)
    return torch.cat([cross_entropy(z.double(), y, reduction="none") for z, y in chunks])
