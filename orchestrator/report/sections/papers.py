"""The sweep in the forms of the Peacock and MDCA papers."""

from collections.abc import Iterator

from orchestrator.report.drawing import Section
from orchestrator.report.findings import Findings
from orchestrator.report.papers import bound, mdca, official, peacock, weighters
from orchestrator.report.papers.lineup import Lineup, lineups
from orchestrator.report.table import Table
from orchestrator.store.folder import TABLES

NOTE = (
    "Mean ± deviation over seeds; (2 of 3) marks a figure that lacks a seed. Every table on this page is also in "
    f"{TABLES}/ as LaTeX, Markdown and CSV, and the papers' plots are there as PDF."
)


def sections(found: Findings) -> Iterator[Section]:
    yield from bound.sections(found)
    yield from weighters.sections(found)
    compared = lineups(found)
    section = Section("The papers' tables and figures", [NOTE])
    for lineup in compared:
        section.tables += comparison(found, lineup)
    section.tables += ablation(found)
    if compared and any(method.finished().records for method in compared[-1].methods):
        peacock.draw_calibration(section, found, compared[-1], "Calibration (Peacock's Figure 1)", "calibration")
        peacock.draw_times(section, found, compared[-1])
        mdca.draw(section, found, compared[-1])
    yield section


def comparison(found: Findings, lineup: Lineup) -> Iterator[Table]:
    yield peacock.scores(found, lineup)
    yield from official.subgroups(found, lineup)
    yield peacock.before_and_after(found, lineup)
    yield from mdca.tables(found, lineup)


def ablation(found: Findings) -> Iterator[Table]:
    if stage := found.stage(lambda study: study.leaves_one_out) or found.stage(lambda study: study.compares_subsets):
        yield from peacock.ablation(found, Lineup.of("ablation", found, stage))
