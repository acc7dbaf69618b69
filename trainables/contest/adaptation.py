"""The ways to adapt a model to a site, as entries in a contest. Each labelled row is predicted by a fit without it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.special import expit
from threadpoolctl import threadpool_limits
from torch import Tensor

from trainables.calibrators.base import Identity, Predictions
from trainables.calibrators.site_head import USUAL_BIAS, Correction, Directions
from trainables.contest.cross_validation import Entry, Evidence, check_enough, winner_of
from trainables.contest.entrants import INCUMBENT
from trainables.data.splitting import FOLDS, Folds, sample
from trainables.metrics.bounds import Estimate
from trainables.metrics.evaluation import Outcomes
from trainables.parts.part import Part
from trainables.support.seeding import generator

_ROWS_FOR_A_HEAD = 20
_ENOUGH_ROWS = 5000
_NONE = np.empty(0)
_DOUBT = 5.0
"""In nats, the odds against any change before the labels are seen. With so large a gain, it goes halfway."""


@dataclass(frozen=True)
class Outputs:
    """What one form of the model makes of a site. The logits have been through the model's own calibrator."""

    labelled: Predictions
    unlabelled: Predictions
    """Their labels are not read."""
    test: Predictions | None = None

    def features(self) -> Tensor:
        """Of the rows that may fit it."""
        assert self.labelled.features is not None and self.unlabelled.features is not None
        return torch.cat([self.labelled.features[:_ENOUGH_ROWS], self.unlabelled.features])


@dataclass(frozen=True)
class Adaptation:
    name: str
    outputs: Outputs
    """Those that it corrects."""
    directions: Directions | None
    """Those of its head, if it has one."""
    correction: Correction
    held_out: Tensor
    """The logits of each labelled row, from a fit without its fold."""

    def applied(self, rows: Predictions) -> Predictions:
        logits = self.correction(*_arrays(rows, self.directions))
        return replace(rows, logits=torch.from_numpy(logits).float(), features=None)

    def shrunk(self, share: float, outputs: Outputs, current: Tensor) -> "Adaptation":
        """Only that share of the way from the ``current`` logits, for ``outputs`` that have moved only as far."""
        directions = self.directions and replace(self.directions, centre=outputs.features().mean(0))
        held_out = current.lerp(self.held_out, share)
        return Adaptation(self.name, outputs, directions, self.correction.shrunk(share), held_out)


@dataclass(frozen=True)
class Adaptations:
    entries: list[Entry]
    """Each candidate's corrected predictions, beginning with the model as it is."""
    chosen: Adaptation
    share: float
    """How much of the chosen change to make: nearly all of it, unless the labels only just favour it."""


def choose_adaptation(
    evidence: Evidence, as_is: Outputs, remeasured: tuple[str, Outputs] | None, may_have_drifted: bool
) -> Adaptations:
    """``remeasured`` names the model whose features were measured again at the site, and gives its outputs.

    Inputs that have not drifted can teach the model nothing, so a candidate that learns from them could win only by
    luck. Those are then left out.
    """
    check_enough(as_is.labelled)
    with threadpool_limits(1, "blas"):
        candidates = list(_candidates(as_is, remeasured, may_have_drifted))
    entries = [_entry(candidate, evidence, INCUMBENT + rank) for rank, candidate in enumerate(candidates)]
    # No change costs more to serve than another, so only leaving the model alone has a head start.
    current, best = entries[0], min(entries[1:], key=lambda entry: float(entry.held_out_nll.sum()))
    winner = winner_of([current, best]).name
    gain = Estimate.mean_of_rows((current.held_out_nll - best.held_out_nll).numpy(), as_is.labelled.sources.numpy())
    share = round(float(expit(np.nan_to_num(gain.value * gain.examples) - _DOUBT)), 2)
    return Adaptations(entries, next(candidate for candidate in candidates if candidate.name == winner), share)


def _candidates(as_is: Outputs, remeasured: tuple[str, Outputs] | None, may_have_drifted: bool) -> Iterator[Adaptation]:
    """Simplest first. Each adds to the one before."""
    labelled = as_is.labelled
    classes = labelled.logits.shape[1]
    yield Adaptation("current", as_is, None, Correction(1, np.zeros(classes), np.zeros((0, classes))), labelled.logits)
    yield from _cross_fitted(["adjusted"], as_is, bias=0)
    yield from _cross_fitted(["reweighted"], as_is)
    outputs = as_is
    if remeasured and may_have_drifted:
        name, outputs = remeasured
        yield from _cross_fitted([name], outputs)
    if labelled.features is not None and len(labelled.labels) >= _ROWS_FOR_A_HEAD:
        names = ["refitted", "self-trained"] if may_have_drifted else ["refitted"]
        yield from _cross_fitted(names, outputs, Directions.of(outputs.features()))


def _cross_fitted(
    names: list[str], outputs: Outputs, directions: Directions | None = None, bias: float = USUAL_BIAS
) -> Iterator[Adaptation]:
    """A second name is for what a correction with a head becomes by training on the unlabelled rows too."""
    labelled = outputs.labelled
    (logits, places), labels = _arrays(labelled, directions), labelled.labels.numpy()
    unlabelled = _arrays(outputs.unlabelled, directions)

    def fitted_on(rows: Tensor) -> list[Correction]:
        own = rows[sample(len(rows), _ENOUGH_ROWS, generator("enough"))].numpy()
        found = Correction.fit(logits[own], places[own], labels[own], directions.shares if directions else _NONE, bias)
        return [found, found.self_trained(places[own], labels[own], *unlabelled)] if names[1:] else [found]

    held_out = np.stack([logits] * len(names))
    for rest, fold in Folds.deal(torch.zeros_like(labelled.labels), labelled.sources, FOLDS, generator("site")):
        if len(rest) and len(own := fold.numpy()):
            held_out[:, own] = [correction(logits[own], places[own]) for correction in fitted_on(rest)]
    for name, correction, scored in zip(names, fitted_on(torch.arange(len(labels))), held_out, strict=True):
        yield Adaptation(name, outputs, directions, correction, torch.from_numpy(scored).float())


def _entry(candidate: Adaptation, evidence: Evidence, complexity: int) -> Entry:
    outputs = candidate.outputs
    val, test = candidate.applied(outputs.labelled), outputs.test and candidate.applied(outputs.test)
    is_one_class = complexity > INCUMBENT and len(val.labels.unique()) == 1
    return Entry(
        candidate.name,
        Part.of(Identity, {}),
        Identity(0),
        replace(evidence, val=val, test=test, is_cross_fitted=True),
        Outcomes.of(candidate.held_out, val.labels),
        candidate.held_out,
        complexity,
        doubt="the calibration examples are all of one class" if is_one_class else None,
    )


def _arrays(rows: Predictions, directions: Directions | None) -> tuple[np.ndarray, np.ndarray]:
    """What a correction reads: the logits, and the places along those directions."""
    places = directions(rows.features) if directions and rows.features is not None else np.empty((len(rows.labels), 0))
    return rows.logits.double().log_softmax(1).numpy(), places
