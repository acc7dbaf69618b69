"""Puts the report together, and writes its files."""

from pathlib import Path

from jinja2 import Environment, StrictUndefined

from orchestrator.folder.records import Plan, Record
from orchestrator.folder.sweep_folder import REPORT, TABLES, SweepFolder
from orchestrator.report import calibration, process, verdict
from orchestrator.report.components import component_sections
from orchestrator.report.drawing import Section
from orchestrator.report.findings import Findings
from orchestrator.report.paper_tables import paper_tables
from orchestrator.report.table import latex_document

_WRITTEN = f"{TABLES}/.written"
"""Lists the last report's tables, so that stale ones go and a user's own files stay."""


def write_report(
    folder: SweepFolder, plan: Plan, records: dict[str, Record], metric: str = "ece", split: str | None = None
) -> str:
    """Returns the verdict, in a sentence."""
    found = Findings(folder, plan, records, metric, split)
    components, effects = component_sections(found)
    note = (
        f"Mean ± deviation over seeds; (2 of 3) marks a figure that lacks a seed. Every table on this page is also in "
        f"{TABLES}/ as LaTeX, Markdown and CSV."
    )
    candidates = [
        verdict.finalists(found),
        calibration.reliability_diagrams(found),
        calibration.each_class(found),
        *components,
        process.training_curves(found),
        calibration.each_shift(found),
        process.selection(found),
        process.search(found),
        Section("Tables", [note], tables=list(paper_tables(found))),
    ]
    sections = [section for section in candidates if section]
    tables = [table for section in sections for table in section.tables]
    files = {"all.tex": latex_document(tables)} | ({"effects.csv": effects} if effects else {})
    for table in tables:
        files |= {
            f"{table.name}.tex": table.latex(),
            f"{table.name}.md": table.markdown(),
            f"{table.name}.csv": table.csv(),
        }
    earlier = {
        f"{TABLES}/{name}" for name in (folder.store.read(_WRITTEN) or b"").decode().split() if name not in files
    }
    for stale in earlier & set(folder.store.sizes(TABLES)):
        folder.store.delete(stale)
    for name, text in files.items():
        folder.store.write(f"{TABLES}/{name}", text.encode())
    folder.store.write(_WRITTEN, "\n".join(files).encode())

    template = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True).from_string(
        Path(__file__).with_name("page.html").read_text("utf-8")
    )
    headline = verdict.headline(found)
    page = template.render(
        name=found.identity.name,
        study=plan.study,
        data=found.data,
        headline=headline,
        caveats=verdict.caveats(found),
        sections=sections,
    )
    folder.store.write(REPORT, page.encode())
    return headline
