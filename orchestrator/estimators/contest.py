"""From an estimator's held-out scores to its calibrator. It is the contest of ``peacock.calibrate``, with weights."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from orchestrator.api.calibrating import one_thread, result_of
from orchestrator.api.calibration_result import CalibrationResult
from orchestrator.estimators.examples import Examples
from trainables.calibrators.base import Calibrator, Predictions
from trainables.calibrators.structured import StructuredMatrix
from trainables.contest.cross_validation import Evidence, assess, calibrator_parts, winner_of
from trainables.contest.warnings import caveats, harm
from trainables.metrics.checks import checked
from trainables.shipping.bundle import Bundle
from trainables.shipping.calibration.division import as_given, divided, with_marks
from trainables.shipping.calibration.labelled_scores import LabelledScores
from trainables.shipping.calibration.recalibrating import for_scores
from trainables.shipping.evidence.seen import Seen

_FOR_TWO_CLASSES = ("temperature", "platt", "beta", "isotonic")
_FOR_MORE = ("temperature", "structured-vector")
_PLENTY = 500
"""From this many groups on, a fifth of them is enough to certify. With fewer, ``calibrate``'s own shares hold."""


def hold_contest(
    scores: np.ndarray, examples: Examples, rows: Tensor, names: Sequence[str], seed: int
) -> CalibrationResult:
    """``scores`` are log-probabilities for those ``rows`` of the examples."""
    logits, labels = checked(torch.from_numpy(scores).float(), examples.labels[rows])
    whole = with_marks(Predictions(logits, labels, None, examples.groups[rows]))
    is_test = examples.held_back(seed)[rows] & (len(whole.sources.unique()) >= _PLENTY)
    division = as_given(whole, is_test, Seen())
    fitting = division.fitting.nonzero()[:, 0]
    fitting = fitting.repeat_interleave(examples.repeats(rows[fitting]))
    given = LabelledScores(Evidence(tuple(examples.names), whole, None))
    division = replace(division, fitting=fitting, is_cross_fitted=not division.certifying.any())
    given = given.with_floor(divided(given.evidence, division))
    evidence, val = given.evidence, given.evidence.val
    with one_thread():
        parts, _ = calibrator_parts(names or _quick_calibrators(*val.logits.shape), {}, val)
        entries = [assess(part, evidence) for part in parts]
        chosen = winner_of(entries)
        warning = harm(chosen, entries) if examples.weights is None else None  # the test rows have no weights
        contents = for_scores(chosen, given, None, warning)
        return result_of(Bundle(contents), entries, chosen, [*caveats(evidence, entries), *chosen.warnings], warning)


def _quick_calibrators(rows: int, classes: int) -> list[str]:
    """The other families did no better on held-out rows, and take longer than most estimators do."""
    names = [
        name
        for name in (_FOR_TWO_CLASSES if classes == 2 else _FOR_MORE)
        if Calibrator.named(name).suits(rows, classes)
    ]
    return [*names, "curve"] if StructuredMatrix.suits(rows, classes) else names
