"""A sweep's page from its sections, and how any page is rendered and saved with its tables."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from orchestrator.report.drawing import Section
from orchestrator.report.latex import latex, latex_document
from orchestrator.report.sections import (
    calibration,
    choice,
    components,
    diagnostics,
    gains,
    subgroups,
    two_classes,
    using,
)
from orchestrator.report.table import is_best
from orchestrator.report.verdict import Verdict, verdict_of
from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions, settled
from orchestrator.store.files import Store
from orchestrator.store.folder import REPORT, TABLES
from orchestrator.store.outputs import TABLE_LIST, own_tables, replace_files
from orchestrator.terminal import say
from trainables.support.wording import counted

_FLAG = re.compile(r"(?<!\S)(--[a-z][a-z-]{1,20})")
Sections = Callable[[Outcome, SavedPredictions], Iterable[Section]]


def write_report(outcome: Outcome, appendix: Sections, metric: str = "ece", split: str | None = None) -> Verdict:
    """Returns the verdict, which is the latest study's. Other studies in the folder add their own sections.

    The components' effects are shown on ``metric`` and ``split``. ``appendix`` gives the papers' sections.
    """
    split = split or outcome.main_split
    components.check_view(outcome, metric, split)
    saved = SavedPredictions(outcome.folder)
    outcome = outcome if outcome.plan.complete else settled(saved, outcome)
    data, name = outcome.data, outcome.identity.name
    details = [
        *calibration.details(outcome, saved),
        *diagnostics.details(outcome),
        *appendix(outcome, saved),
        Section("The data", [*str(data).splitlines(), *data.notes]),
    ]
    if failures := outcome.failures:
        details.insert(0, Section("What failed", [f"Failed: {line}" for line in failures]))
    sections = [
        *gains.sections(outcome, saved),
        *components.sections(outcome, metric, split),
        *diagnostics.sections(outcome),
        *using.sections(outcome, saved),
        *choice.sections(outcome, saved),
        *calibration.sections(outcome),
        *two_classes.sections(outcome, saved),
        *subgroups.sections(outcome, saved),
        Section("Details", folded=details),
    ]
    verdict = verdict_of(outcome)
    verdict = replace(verdict, warnings=[*verdict.warnings, *_setbacks(outcome)])
    about = f"The {outcome.plan.study} study in {name}: {data.summary} in {len(data.classes):,} classes"
    page = render(name, about, verdict, calibration.glance(outcome, saved), sections)
    save_report(outcome.folder.store, page, sections)
    return verdict


def _setbacks(outcome: Outcome) -> Iterator[str]:
    counts = outcome.counts
    if not outcome.plan.complete:
        done = counts["finished"] + counts["pruned"]
        yield f"This sweep is unfinished: {done} of {counts['total']} trials are done."
    if failures := outcome.failures:
        yield f"The details below list {counted(len(failures), 'failure')}, beginning with {failures[0]}"


def wrote_report(store: Store) -> bool:
    return store.exists(TABLE_LIST)


def render(name: str, about: str, verdict: Verdict, glance: Section | None, sections: Sequence[Section]) -> bytes:
    """``glance`` holds the picture that stands beside the verdict, and its caption."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.tests["best"] = is_best
    environment.filters["split_at_flags"] = _FLAG.split
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    page = template.render(name=name, about=about, verdict=verdict, glance=glance, sections=sections)
    return page.encode(errors="replace")


def save_report(store: Store, page: bytes, sections: Sequence[Section]) -> None:
    """The page and its tables are replaced together."""
    parts = [part for section in sections for part in section.unfolded()]
    tables = [table for section in parts for table in section.tables]
    files = {"all.tex": latex_document(tables).encode()}
    for section in parts:
        files |= section.files
    for table in tables:
        forms = {"tex": latex(table), "md": table.markdown(), "csv": table.csv()}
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
