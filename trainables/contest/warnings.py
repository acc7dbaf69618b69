"""What a user must be told about a contest of one model's calibrators: too little data, swapped classes, and harm."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from trainables.calibrators.base import Predictions
from trainables.calibrators.fitting import absent_classes
from trainables.contest.choosing import is_surely_worse
from trainables.contest.cross_validation import Entry, Evidence
from trainables.metrics.bounds import FEWEST_GROUPS, Estimate
from trainables.metrics.evaluation import Outcomes
from trainables.metrics.groups import effective_groups
from trainables.support.wording import listed

_FEW_ROWS = 100
_LEVEL = 0.999
"""Scores that say nothing of the labels are called mismatched once in a thousand times."""
_MAPPED_ROWS = 5000
_LEAST_CORRELATION = 1e-3


def caveats(evidence: Evidence, entries: Sequence[Entry]) -> list[str]:
    notes = []
    if (rows := len(evidence.val.labels)) < _FEW_ROWS:
        notes.append(f"{rows} examples can show only a gross miscalibration. Give some hundreds.")
    elif (groups := effective_groups(evidence.val.sources)) < FEWEST_GROUPS:
        notes.append(
            f"The {rows:,} examples are worth only {groups} groups of equal size, so a calibrator may not suit the "
            "next group. Give more groups."
        )
    if absent := absent_classes(evidence.val, evidence.classes):
        notes.append(f"No calibration example has the class {listed(absent)}, so the scores say nothing about that.")
    doubted: dict[str, list[str]] = {}
    for entry in entries:
        if entry.doubt:
            doubted.setdefault(entry.doubt, []).append(entry.name)
    return notes + [f"{listed(names)} cannot be chosen: {reason}." for reason, names in doubted.items()]


def harm(chosen: Entry, entries: Sequence[Entry]) -> str | None:
    """What must be read before the chosen calibrator is used."""
    plain = next(entry for entry in entries if entry.name == "none")
    return _joined(_wrong_classes(chosen), _worse_on_test(chosen, plain, "no calibration"))


def harm_of_adapting(chosen: Entry, current: Entry) -> str | None:
    """Swapped classes show in the model as it was, since a head would learn them."""
    return _joined(_wrong_classes(current), _worse_on_test(chosen, current, "the model as it was"))


def _joined(*warnings: str | None) -> str | None:
    return " Also, ".join(filter(None, warnings)) or None


def _wrong_classes(chosen: Entry) -> str | None:
    val = chosen.evidence.val
    classes = chosen.evidence.classes
    moved = {} if chosen.calibrator.keeps_predictions else _moved_by(val.logits, chosen.applied(val).logits)
    found = mismatched(val)
    if not (moved or found):
        return None
    if len(classes) == 2:
        effect = f"{chosen.name} reverses the classes: the higher a class's score, the lower its probability."
        finding = "the scores run against the labels: the higher a class's score, the rarer that class."
        cause = "the scores are those of the other class, or the two labels are swapped"
        fix = "Name the class that a single column is for with --positive, or give a named column for each class."
    else:
        effect = f"{chosen.name} permutes the classes: it reads {_pairs(moved, classes)}."
        finding = f"the scores fit the labels better if one reads {_pairs(found, classes)}."
        cause = "the columns of scores are in another order than the classes, or labels are swapped"
        fix = "Name each column for its class, or give the classes in the columns' order."
    if not found:
        cause = f"the scores say too little about the labels, or {cause}"
    return f"{effect if moved else finding} Most likely {cause}. {fix} Check the labels, and calibrate again."


def _pairs(moved: dict[int, int], classes: Sequence[str]) -> str:
    return listed([f"the score of {classes[other]} as that of {classes[own]}" for own, other in moved.items()])


def _worse_on_test(chosen: Entry, plain: Entry, in_words: str) -> str | None:
    """The test rows do not change the choice, but they may speak against it."""
    test, plain_test = chosen.evidence.test, plain.evidence.test
    if test is None or plain_test is None or chosen is plain:
        return None
    with_it, without = (
        Outcomes.of(own.logits, own.labels).nll for own in (chosen.applied(test), plain.applied(plain_test))
    )
    is_testable = effective_groups(test.sources) >= FEWEST_GROUPS
    groups = test.sources if is_testable else torch.arange(len(test.labels))
    if not is_surely_worse(with_it, without, groups):
        return None
    figures = f"NLL {with_it.mean():.4f} against {without.mean():.4f}"
    if not is_testable:
        return (
            f"on the test rows, {chosen.name} is worse than {in_words}: {figures}. They hold too few groups to "
            "tell whether others would be too. Test on more groups."
        )
    return (
        f"on the test rows, {chosen.name} is clearly worse than {in_words}: {figures}. They differ from the rows "
        "that it was fitted on. Fit on rows like those that the model will meet."
    )


def _moved_by(before: Tensor, after: Tensor) -> dict[int, int]:
    """The classes whose probability, after a calibrator, follows another class's from before it; and which."""
    step = max(1, len(before) // _MAPPED_ROWS)
    new, old = (_standardised(logits[::step].softmax(1)) for logits in (after, before))
    return _moved(_best_match(new.T @ old / len(old) + _LEAST_CORRELATION * torch.eye(old.shape[1])))


def mismatched(predictions: Predictions) -> dict[int, int]:
    """The classes that another class's score clearly tells better than their own; and which.

    The match is found on half of the groups, and tested on the others.
    """
    first, second = (predictions.rows(rows) for rows in predictions.halves())
    match = _best_match(_covariances(first))
    if not (_moved(match) and len(second.labels)):
        return {}
    centred = _centred(second.logits.softmax(1))
    own, other = (centred.gather(1, columns[:, None])[:, 0] for columns in (second.labels, match[second.labels]))
    gain = Estimate.mean_of_rows((other - own).double().numpy(), second.sources.numpy())
    return _moved(_best_match(_covariances(predictions))) if gain.value > gain.margin(_LEVEL) else {}


def _covariances(predictions: Predictions) -> Tensor:
    """Of having each label, with each class's probability; times the number of rows."""
    centred = _centred(predictions.logits.softmax(1))
    return centred.new_zeros(centred.shape[1], centred.shape[1]).index_add_(0, predictions.labels, centred)


def _centred(values: Tensor) -> Tensor:
    return values - values.mean(0)


def _standardised(values: Tensor) -> Tensor:
    return _centred(values) / values.std(0).clamp(min=1e-4)


def _best_match(agreement: Tensor) -> Tensor:
    return torch.from_numpy(linear_sum_assignment(np.nan_to_num(agreement.numpy()), maximize=True)[1])


def _moved(match: Tensor) -> dict[int, int]:
    return {own: other for own, other in enumerate(match.tolist()) if own != other}
