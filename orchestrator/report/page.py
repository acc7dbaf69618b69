"""A sweep's page from its sections, and how any page is rendered and saved with its tables."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from orchestrator.report.drawing import Section
from orchestrator.report.evidence import DEFINITIONS, advice, evidence
from orchestrator.report.sections import calibration, choice, components, diagnostics, shipped, subgroups
from orchestrator.report.table import latex_document
from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions, settled
from orchestrator.results.warnings import NO_BACKBONE, weakness
from orchestrator.store.files import Store
from orchestrator.store.folder import REPORT, TABLES
from orchestrator.store.outputs import TABLE_LIST, own_tables, replace_files
from orchestrator.terminal import say
from trainables.data.info import cut_note_in

Sections = Callable[[Outcome, SavedPredictions], Iterable[Section]]


def write_report(outcome: Outcome, appendix: Sections, metric: str = "ece", split: str | None = None) -> str:
    """Returns the verdict, which is the latest study's. Other studies in the folder add their own sections.

    The components' effects are shown on ``metric`` and ``split``. ``appendix`` gives the papers' sections.
    """
    split = split or outcome.main_split
    components.check_view(outcome, metric, split)
    saved = SavedPredictions(outcome.folder)
    outcome = outcome if outcome.plan.complete else settled(saved, outcome)
    sections = [
        *choice.sections(outcome, saved),
        *calibration.sections(outcome, saved),
        *shipped.sections(outcome, saved),
        *subgroups.sections(outcome, saved),
        *components.sections(outcome, metric, split),
        *diagnostics.sections(outcome),
        *appendix(outcome, saved),
    ]
    name = outcome.identity.name
    sentences = [" ".join([*outcome.doubts[:1], advice(outcome)]), *evidence(outcome)]
    about = " ".join([f"The {outcome.plan.study} study in {name}. {outcome.data}", *outcome.data.notes])
    save_report(outcome.folder.store, render(name, sentences, _caveats(outcome, saved), about, sections), sections)
    return "\n".join(sentences)


def _caveats(outcome: Outcome, saved: SavedPredictions) -> list[str]:
    counts = outcome.counts
    winner = outcome.winner
    lines = [warning for warning in outcome.warnings if warning not in outcome.doubts[:1]]
    if (quoted := outcome.quoted) and (weak := weakness(outcome.identity, quoted)):
        lines.append(weak)
    lines += [note for note in outcome.data.notes if NO_BACKBONE in note]
    if (cut := cut_note_in(outcome.data.notes)) and not any(cut in line for line in outcome.doubts):
        lines.append(cut)
    if not outcome.plan.complete:
        done = counts["finished"] + counts["pruned"]
        lines.append(f"This sweep is unfinished: {done} of {counts['total']} trials are done.")
    if winner and (baseline := outcome.baseline) and outcome.shifts:
        own, plain = (candidate.scores["test"]["ece"] for candidate in (winner, baseline))
        if saved.between(winner, baseline, "test")["ece"].low > 0:
            lines.append(
                f"On unshifted data the winner is worse calibrated than the baseline: ECE {own:.1%} against "
                f"{plain:.1%}. If you expect no shift, run the sweep again with --select-on val."
            )
    if note := outcome.screening_note:
        lines.append(f"{note} The leaders are no fair sample of the subsets, so they give no component effects.")
    if winner and winner.is_network and len(winner.members or winner.records) == 1:
        models = "networks" if all(candidate.is_network for candidate in outcome.contenders) else "models"
        lines.append(
            "With one seed, how much a result changes from one training to the next cannot be known. Intervals hold "
            f"for these very {models}, and are too narrow for their methods. Use --finalists, or --seeds 3."
        )
    return lines + [f"Failed: {line}" for line in outcome.failures]


def wrote_report(store: Store) -> bool:
    return store.exists(TABLE_LIST)


def render(
    name: str, sentences: Sequence[str], caveats: Sequence[str], about: str, sections: Sequence[Section]
) -> bytes:
    """The first sentence is the headline, and the others are its evidence."""
    template = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True).from_string(
        Path(__file__).with_name("page.html").read_text("utf-8")
    )
    page = template.render(
        name=name, sentences=sentences, caveats=caveats, definitions=DEFINITIONS, about=about, sections=sections
    )
    return page.encode(errors="replace")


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
