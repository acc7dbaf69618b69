"""From the baseline to the winner, one cause at a time."""

from collections.abc import Iterator
from itertools import pairwise

from orchestrator.report.drawing import Section
from orchestrator.report.findings import Findings
from orchestrator.report.sections.finalists import interval_text
from orchestrator.report.table import Cell, Table
from trainables.metrics.names import COMPARED


def sections(found: Findings) -> Iterator[Section]:
    rows: list[list[Cell]] = []
    for split in found.reported:
        for before, after in pairwise(found.outcome.steps):
            change = found.saved.between(after.candidate, before.candidate, split)
            rows.append([split, after.cause, *after.candidate.name, *(interval_text(change[m], m) for m in COMPARED)])
    if rows:
        text = (
            "The baseline is given, one at a time, each thing that the winner has. The losses come last, so they are "
            "credited only with what cross-entropy cannot get in the same way."
        )
        header = ["Split", "Cause", "Method", "Calibrator", "Accuracy (%)", "ECE (%)", "NLL"]
        caption = "The change from the step before, with its paired 95% interval. * marks one that excludes zero."
        yield Section("What is the gain due to?", [text], tables=[Table("credit", caption, header, rows, 4)])
