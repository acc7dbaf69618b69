"""The sections of a sweep's page that have the forms of the Peacock and MDCA papers."""

from collections.abc import Iterator

from orchestrator.papers import bound, mdca, official, peacock, weighters
from orchestrator.papers.side_by_side import SideBySide, compared
from orchestrator.report.drawing import Section
from orchestrator.report.table import Table
from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions
from orchestrator.store.folder import TABLES

NOTE = (
    "Mean ± deviation over seeds; (2 of 3) marks a figure that lacks a seed. Every table on this page is also in "
    f"{TABLES}/ as LaTeX, Markdown and CSV, and the papers' plots are there as PDF."
)


def paper_sections(outcome: Outcome, saved: SavedPredictions) -> Iterator[Section]:
    yield from bound.sections(outcome, saved)
    yield from weighters.sections(outcome, saved)
    sides = compared(outcome, saved)
    section = Section("The papers' tables and figures", [NOTE])
    section.tables = [
        *(table for side in sides for table in comparison_tables(side)),
        *peacock.ablation(outcome, saved),
    ]
    for side in sides[-1:]:
        if any(side.finished(method).records for method in side.methods):
            peacock.draw_calibration(section, side, "Calibration (Peacock's Figure 1)", "calibration")
            peacock.draw_times(section, side.networks())
            mdca.draw(section, side)
    yield section


def comparison_tables(side: SideBySide) -> Iterator[Table]:
    yield peacock.scores(side)
    yield from official.subgroups(side)
    yield peacock.before_and_after(side)
    yield from mdca.tables(side)
