"""Puts the report together, and writes its files."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from orchestrator.report.drawing import Section
from orchestrator.report.findings import Findings
from orchestrator.report.opening import caveats, headline
from orchestrator.report.table import latex_document
from orchestrator.report.verdict import DEFINITIONS, evidence
from orchestrator.results.outcome import Outcome
from orchestrator.store.files import Store
from orchestrator.store.folder import REPORT, TABLES
from orchestrator.store.outputs import replace_files
from orchestrator.store.transfer import TABLE_LIST, own_tables
from orchestrator.terminal import say

SECTIONS = [
    "finalists",
    "credit",
    "references",
    "calibration",
    "shipped",
    "components",
    "learned_weights",
    "selection",
    "search",
    "papers",
]
"""The modules of ``sections/``, in the page's order."""


def write_report(outcome: Outcome, metric: str = "ece", split: str | None = None) -> str:
    """Returns the verdict."""
    found = Findings(outcome, metric, split)
    modules = (import_module(f"{__package__}.sections.{name}") for name in SECTIONS)
    sections = [section for module in modules for section in module.sections(found)]
    sentences = [headline(found), *evidence(found.outcome)]
    page = render(
        name=outcome.identity.name,
        headline=sentences[0],
        evidence=sentences[1:],
        caveats=caveats(found),
        about=" ".join([f"The {outcome.plan.study} study in {outcome.identity.name}. {found.data}", *found.data.notes]),
        sections=sections,
    )
    save_report(outcome.folder.store, page, sections)
    return "\n".join(sentences)


def wrote_report(store: Store) -> bool:
    return store.exists(TABLE_LIST)


def render(**parts: object) -> bytes:
    template = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True).from_string(
        Path(__file__).with_name("page.html").read_text("utf-8")
    )
    return template.render(definitions=DEFINITIONS, **parts).encode(errors="replace")


def save_report(store: Store, page: bytes, sections: Sequence[Section]) -> None:
    """The page and its tables are replaced together."""
    tables = [table for section in sections for table in section.tables]
    files = {"all.tex": latex_document(tables).encode()}
    for section in sections:
        files |= section.files
    for table in tables:
        forms = {"tex": table.latex(), "md": table.markdown(), "csv": table.csv()}
        files |= {f"{table.name}.{ending}": text.encode() for ending, text in forms.items()}
    present = {name.removeprefix(f"{TABLES}/") for name in store.sizes(TABLES)}
    own = own_tables(store)
    preamble = latex_document([]).partition("\\begin")[0].encode()
    if "all.tex" not in own and (store.read(f"{TABLES}/all.tex") or b"").startswith(preamble):
        own |= files.keys()  # Peacock's tables, copied without their hidden list
    for name in sorted(files.keys() & present - own):
        say(f"Note: {TABLES}/{name} is not Peacock's, so that table is not written.")
        del files[name]
    changes = {f"{TABLES}/{name}": files.get(name) for name in sorted(own | files.keys())}
    replace_files(store, [(TABLE_LIST, "\n".join(files).encode()), *changes.items(), (REPORT, page)])
