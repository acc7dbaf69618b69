"""The model that ships: its guarantees, checked, and with two classes how well it detects the positive one.

``calibrate``'s page has the same two sections.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, permutations

import numpy as np

from orchestrator.report.drawing import BLUE, GREY, ORANGE, Section, draw_diagonal, short
from orchestrator.report.table import Cell, Figure, Table
from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions
from orchestrator.store.folder import COPIES
from trainables.calibrators.base import Predictions
from trainables.data.layouts.labels import positive_index, usual_positive
from trainables.metrics.binary import THRESHOLDS, Binary, Measure
from trainables.metrics.bounds import FEWEST_GROUPS
from trainables.shipping.certifying import guarantees_from
from trainables.shipping.evidence.guarantees import CONFIDENCE, Guarantees
from trainables.support.tensor_files import from_bytes

_COVERAGE = 0.9
_MAX_ERROR = 0.05
_RISK_CURVES = 7
_BINARY_SCORES = {
    "auroc": "AUROC",
    "average_precision": "Average precision",
    "positive_ece": "ECE of its probability",
    "intercept": "Intercept",
    "slope": "Slope",
}
_CUTS = (0.1, 0.3, 0.5)
_DRAWN_SPLITS = 6


def sections(outcome: Outcome, saved: SavedPredictions) -> Iterator[Section]:
    winner = outcome.winner
    classes = outcome.data.classes
    if winner is None or outcome.data.pixels:
        return
    shifts = {
        split: saved.predictions(outcome.shipped, winner.calibrator, split)
        for split in ("test", *outcome.shifts)
        if split not in saved.brief
    }
    test = shifts.pop("test")
    if len(classes) == 2:
        yield two_classes_section({"test": test, **shifts}, classes, outcome.folder.config().get("positive"))
    left_out = from_bytes(outcome.folder.store.read(COPIES)).get("test")
    certifying = test if left_out is None else test.rows(~left_out)
    if len(certifying.labels):
        yield decisions_section(certifying, shifts, classes)


def decisions_section(
    test: Predictions, others: Mapping[str, Predictions], classes: Sequence[str], are_shifted: bool = True
) -> Section:
    """``test`` are the rows that may certify. ``others`` are shifted splits, or else parts of ``test``."""
    shipped = guarantees_from(test)
    section = Section("Which predictions to accept")
    section.paragraphs = [
        f"A prediction set should hold the true class {_COVERAGE:.0%} of the time (predict --coverage {_COVERAGE}). "
        f"With probability {CONFIDENCE:.0%}, at most {_MAX_ERROR:.0%} of the accepted predictions should be wrong "
        f"(--max-error {_MAX_ERROR}). Both count predictions. They are set on {shipped.basis}, none of which "
        "trained, calibrated or chose the model. The first row sets them on each half of those, and checks them on the "
        "other half."
    ]
    if others:
        section.paragraphs.append(
            "The other rows show what the shipped ones would do under each shift, where neither is promised. predict "
            "withholds them from a batch that has drifted."
            if are_shifted
            else "The other rows use the shipped ones on each site's share of them, where neither is promised."
        )
    threshold = shipped.threshold(_MAX_ERROR)
    of_threshold = shipped.shortfall(_MAX_ERROR) if threshold is None else shipped.wrongly_accepted(threshold, classes)
    section.paragraphs += filter(None, [shipped.left_out_of_sets(_COVERAGE, classes), of_threshold])
    halves = [test.rows(rows) for rows in test.halves() if len(rows)]
    checks = {"test": [_checked(guarantees_from(one), other) for one, other in permutations(halves, 2)]}
    checks |= {name: [_checked(shipped, own)] for name, own in others.items()}
    rows = [[name, *_guarantee_cells(np.concatenate(parts, 1))] for name, parts in checks.items() if parts]
    header = ["Data", "Coverage (%)", "Classes in a set", "Accepted (%)", "Error among those (%)"]
    section.tables.append(Table("guarantees", "The guarantees, checked.", header, rows, 1))
    with section.panel("Risk against coverage", "accepted, surest first (%)", "error among those (%)") as axes:
        for name, own in islice({"test": test, **others}.items(), _RISK_CURVES):
            outcomes = guarantees_from(Predictions(own.logits, own.labels, None))
            wrong = outcomes.is_wrong[np.argsort(-outcomes.confidence, kind="stable")].cumsum()
            counts = np.unique(np.linspace(min(10, len(wrong)), len(wrong), 100).astype(int))
            axes.plot(100 * counts / len(wrong), 100 * wrong[counts - 1] / counts, label=short(name))
        axes.axhline(100 * _MAX_ERROR, color=GREY, linewidth=0.8, linestyle="--")
        axes.set(xlim=(0, 100), ylim=(0, None))
        axes.legend(*axes.get_legend_handles_labels())
    return section


def _checked(guarantees: Guarantees, checked: Predictions) -> np.ndarray:
    """For each row: whether its set covers, the set's size, whether it is accepted, and whether wrongly."""
    probabilities = checked.logits.double().softmax(1).numpy()
    labels = checked.labels.numpy()
    sets = probabilities >= guarantees.cutoffs(_COVERAGE, probabilities.shape[1])
    threshold = guarantees.threshold(_MAX_ERROR)
    accepted = probabilities.max(1) >= (np.inf if threshold is None else threshold)
    is_wrong = probabilities.argmax(1) != labels
    return np.stack([sets[np.arange(len(labels)), labels], sets.sum(1), accepted, accepted & is_wrong])


def _guarantee_cells(outcomes: np.ndarray) -> list[Cell]:
    covered, size, accepted, wrong = outcomes.mean(1).tolist()
    error = Figure([100 * wrong / accepted] if accepted else [])
    return [Figure([100 * covered]), Figure([size], 2), Figure([100 * accepted]), error]


def two_classes_section(splits: Mapping[str, Predictions], classes: Sequence[str], asked: str | None) -> Section:
    """``asked`` is the positive class, if the user named one."""
    counts = next(iter(splits.values())).labels.bincount(minlength=2).tolist()
    positive = usual_positive(classes, counts) if asked is None else positive_index(asked, classes)
    name = classes[positive]
    section = Section(f"Detecting {short(name, 40)}")
    section.paragraphs = [
        "AUROC is the chance that a positive example scores above a negative one, and average precision the mean share "
        "of true alarms. A calibrated model has an intercept of 0 and a slope of 1: a negative intercept means that "
        "its probabilities are too high, and a slope under 1 that they are too extreme.",
        "A decision curve counts true alarms less false ones, which weigh as the odds of the threshold. The model is "
        "worth using where it lies above both acting on everyone and on no one.",
        "Intervals are 95%, and so is a band at each single point. The rows of a group, and copies, count together. "
        f"An interval is unknown if it would rest on fewer than {FEWEST_GROUPS} independent examples or groups of "
        "equal size. That of the ECE is for endless data, where chance adds nothing to it.",
    ]
    measured = {split: Binary.of(own.logits, own.labels, positive, own.groups) for split, own in splits.items()}
    for split, own in islice(measured.items(), _DRAWN_SPLITS):
        _draw_two_classes(section, short(split, 30), own)
    rows: list[list[Cell]] = [
        [
            split,
            f"{int((splits[split].labels == positive).sum()):,} of {len(splits[split].labels):,}",
            *(_measure_text(getattr(own, score)()) for score in _BINARY_SCORES),
        ]
        for split, own in measured.items()
    ]
    section.tables.append(
        Table("binary", f"With {name} as the positive class.", ["Data", "Positive", *_BINARY_SCORES.values()], rows, 1)
    )
    curves = {split: (own.sensitivity(), own.specificity(), own.net_benefit()) for split, own in measured.items()}
    rows = [
        [split, f"{cut:g}", *(_measure_text(curve, round(100 * cut) - 1) for curve in own)]
        for split, own in curves.items()
        for cut in _CUTS
    ]
    header = ["Data", "Threshold", "Sensitivity", "Specificity", "Net benefit"]
    section.tables.append(Table("thresholds", "Acting where the probability reaches a threshold.", header, rows, 1))
    return section


def _measure_text(measure: Measure, at: int = 0) -> str:
    value, low, high = (np.ravel(own)[at] for own in measure)
    if np.isnan(value):
        return "n/a"
    # Rounded outwards, so that the printed interval holds the computed one.
    bounds = f"[{np.floor(1000 * low) / 1000:z.3f}, {np.ceil(1000 * high) / 1000:z.3f}]"
    return f"{value:z.3f} {'[unknown]' if np.isnan(low) else bounds}"


def _draw_two_classes(section: Section, split: str, own: Binary) -> None:
    observed, benefit = own.observed(), own.net_benefit()
    with section.panel(f"Calibration on {split}", "predicted probability", "share that is positive (smoothed)") as axes:
        draw_diagonal(axes)
        axes.fill_between(THRESHOLDS, observed.low, observed.high, color=BLUE, alpha=0.2, linewidth=0)
        axes.plot(THRESHOLDS, observed.value, color=BLUE)
        axes.set(xlim=(0, 1), ylim=(0, 1))
    with section.panel(f"Decision curve on {split}", "threshold", "net benefit") as axes:
        axes.fill_between(THRESHOLDS, benefit.low, benefit.high, color=BLUE, alpha=0.2, linewidth=0)
        axes.plot(THRESHOLDS, benefit.value, color=BLUE, label="the model")
        axes.plot(THRESHOLDS, own.treat_all(), color=ORANGE, label="act on everyone")
        axes.axhline(0, color=GREY, label="act on no one")
        top = max(0.02, 1.15 * float(benefit.value.max()))
        axes.set(xlim=(0, 1), ylim=(-top / 5, top))
        axes.legend()
