"""What the guarantees give on held-out data, and what becomes of them under shift."""

from collections.abc import Mapping, Sequence
from itertools import islice, permutations

import numpy as np

from orchestrator.report.drawing import GREY, Section, short
from orchestrator.report.table import Cell, Figure, Table
from trainables.calibrators.predictions import Predictions
from trainables.shipping.certifying import guarantees_from
from trainables.shipping.guarantees import CONFIDENCE, Guarantees

_COVERAGE = 0.9
_MAX_ERROR = 0.05
_CURVES = 7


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
    checks = {"test": [_outcomes(guarantees_from(one), other) for one, other in permutations(halves, 2)]}
    checks |= {name: [_outcomes(shipped, own)] for name, own in others.items()}
    rows = [[name, *_cells(np.concatenate(parts, 1))] for name, parts in checks.items() if parts]
    header = ["Data", "Coverage (%)", "Classes in a set", "Accepted (%)", "Error among those (%)"]
    section.tables.append(Table("guarantees", "The guarantees, checked.", header, rows, 1))
    with section.panel("Risk against coverage", "accepted, surest first (%)", "error among those (%)") as axes:
        for name, own in islice({"test": test, **others}.items(), _CURVES):
            outcomes = guarantees_from(Predictions(own.logits, own.labels, None))
            wrong = outcomes.is_wrong[np.argsort(-outcomes.confidence, kind="stable")].cumsum()
            counts = np.unique(np.linspace(min(10, len(wrong)), len(wrong), 100).astype(int))
            axes.plot(100 * counts / len(wrong), 100 * wrong[counts - 1] / counts, label=short(name))
        axes.axhline(100 * _MAX_ERROR, color=GREY, linewidth=0.8, linestyle="--")
        axes.set(xlim=(0, 100), ylim=(0, None))
        axes.legend(*axes.get_legend_handles_labels())
    return section


def _outcomes(guarantees: Guarantees, checked: Predictions) -> np.ndarray:
    """For each row: whether its set covers, the set's size, whether it is accepted, and whether wrongly."""
    probabilities = checked.logits.double().softmax(1).numpy()
    labels = checked.labels.numpy()
    sets = probabilities >= guarantees.cutoffs(_COVERAGE, probabilities.shape[1])
    threshold = guarantees.threshold(_MAX_ERROR)
    accepted = probabilities.max(1) >= (np.inf if threshold is None else threshold)
    is_wrong = probabilities.argmax(1) != labels
    return np.stack([sets[np.arange(len(labels)), labels], sets.sum(1), accepted, accepted & is_wrong])


def _cells(outcomes: np.ndarray) -> list[Cell]:
    covered, size, accepted, wrong = outcomes.mean(1).tolist()
    error = Figure([100 * wrong / accepted] if accepted else [])
    return [Figure([100 * covered]), Figure([size], 2), Figure([100 * accepted]), error]
