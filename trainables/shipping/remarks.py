"""What a user must be told about a comparison of calibrators."""

from collections.abc import Sequence

import torch

from trainables.calibrators.doubts import absent_classes
from trainables.metrics.bounds import FEWEST_GROUPS
from trainables.metrics.groups import effective_groups
from trainables.shipping.class_order import mismatched, moved_by
from trainables.shipping.comparison import Entry, is_surely_worse
from trainables.shipping.evidence import Evidence
from trainables.support.wording import listed

_FEW_ROWS = 100


def remarks(evidence: Evidence, entries: Sequence[Entry]) -> list[str]:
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
    return " Also, ".join(filter(None, [_wrong_classes(chosen), _worse_on_test(chosen, entries)])) or None


def _wrong_classes(chosen: Entry) -> str | None:
    val = chosen.evidence.val
    classes = chosen.evidence.classes
    moved = {} if chosen.calibrator.keeps_predictions else moved_by(val.logits, chosen.applied(val).logits)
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


def _worse_on_test(chosen: Entry, entries: Sequence[Entry]) -> str | None:
    """The test rows do not change the choice, but they may speak against it."""
    plain = next(entry for entry in entries if entry.name == "none")
    test = chosen.evidence.test
    if test is None or chosen.test_nll is None or plain.test_nll is None:
        return None
    is_testable = effective_groups(test.sources) >= FEWEST_GROUPS
    groups = test.sources if is_testable else torch.arange(len(test.labels))
    if not is_surely_worse(chosen.test_nll, plain.test_nll, groups):
        return None
    figures = f"NLL {chosen.test_nll.mean():.4f} against {plain.test_nll.mean():.4f}"
    if not is_testable:
        return (
            f"on the test rows, {chosen.name} is worse than no calibration: {figures}. They hold too few groups to "
            "tell whether others would be too. Test on more groups."
        )
    return (
        f"on the test rows, {chosen.name} is clearly worse than no calibration: {figures}. They differ from the rows "
        "that it was fitted on. Fit on rows like those that the model will meet."
    )
