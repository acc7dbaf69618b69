"""How well the shipped model is calibrated in each subgroup of the columns that the user named."""

from collections.abc import Iterator

import torch

from orchestrator.report.drawing import Section
from orchestrator.report.names import capitalised
from orchestrator.report.sections.using import positive_of_two
from orchestrator.report.table import Cell, Figure, Table, metric_label
from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions
from trainables.calibrators.base import Predictions
from trainables.metrics.evaluation import score_logits
from trainables.metrics.names import FLOOR

_METRICS = ("accuracy", "nll", "ece")


def sections(outcome: Outcome, saved: SavedPredictions) -> Iterator[Section]:
    data, winner = outcome.data, outcome.winner
    if winner is None or not data.subgroup_columns:
        return
    test = saved.predictions(outcome.shipped, winner.calibrator, "test")
    members = dict(zip(data.subgroups, saved.subgroups["test"].T, strict=True))
    positive = positive_of_two(outcome)
    shares = ["Confidence (%)"]
    if positive is not None:
        shares = [f"{word} {data.classes[positive]} (%)" for word in ("Predicted", "Observed")]
    section = Section("Calibration by subgroup")
    section.paragraphs = [
        "The shipped model on the test rows of each subgroup. The floor is the ECE that chance alone gives a perfectly "
        "calibrated model on as many rows, so an ECE near it shows no fault. The guarantees hold for all rows "
        "together, and not within each subgroup."
    ]
    for number, column in enumerate(data.subgroup_columns, 1):
        own = {
            name.removeprefix(f"{column}: "): rows for name, rows in members.items() if name.startswith(f"{column}: ")
        }
        parts = {"(all)": torch.ones(len(test.labels), dtype=torch.bool), **own}
        lines = [[name, *_cells(test.rows(rows), positive)] for name, rows in parts.items() if rows.any()]
        header = [column, "Rows", *shares, *(capitalised(metric_label(metric)) for metric in _METRICS), "Floor (%)"]
        section.tables.append(Table(f"subgroups-{number}", f"By {column}.", header, lines, 1))
    yield section


def _cells(own: Predictions, positive: int | None) -> list[Cell]:
    probabilities = own.logits.softmax(1)
    shares = [probabilities.amax(1)] if positive is None else [probabilities[:, positive], own.labels == positive]
    scores = score_logits(own.logits, own.labels, own.groups)
    return [
        f"{len(own.labels):,}",
        *(Figure([100 * float(share.double().mean())]) for share in shares),
        *(Figure.scaled(metric, scores[metric]) for metric in (*_METRICS, FLOOR)),
    ]
