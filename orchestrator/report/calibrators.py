"""The report of ``peacock calibrate``."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.report.drawing import BLUE, ORANGE, Section, draw_reliability, reliability_panel
from orchestrator.report.page import render
from orchestrator.report.sections.shipped import decisions_section, two_classes_section
from orchestrator.report.table import Cell, Figure, Table
from trainables.calibrators.base import Predictions
from trainables.contest.cross_validation import Entry, Evidence
from trainables.metrics.evaluation import Outcomes, score_logits
from trainables.metrics.names import FLOOR
from trainables.support.wording import listed

_MOST_SITES = 30
_HEADER = ["NLL", "Accuracy (%)", "ECE (%)", "Its floor"]


def calibration_report(
    folder: Path, entries: Sequence[Entry], chosen: Entry, notes: Sequence[str], account: Sequence[str] = ()
) -> bytes:
    """``account`` says what was done, if that was more than to choose a calibrator."""
    evidence = chosen.evidence
    before = entries[0]
    scored = chosen.scored()
    sites = _by_site(scored, evidence.sites)
    sections = [_comparison(evidence, entries, chosen, sites)]
    if len(evidence.classes) == 2:
        sections.append(two_classes_section({"all": scored, **sites}, evidence.classes, evidence.positive))
    if evidence.test:
        test = chosen.applied(evidence.test)
        sections.append(decisions_section(test, _by_site(test, evidence.sites), evidence.classes, are_shifted=False))
    old, new = before.scores, chosen.scores
    advice = f"Calibrate with {chosen.name}."
    if chosen is before:
        advice = "Keep the probabilities as they are: no calibrator is clearly better."
    sentences = [
        *(account or [advice]),
        f"On {len(scored.labels):,} examples that its fit did not see, NLL is {new['nll']:.3f} and ECE is "
        f"{new['ece']:.1%}, where the floor is {new[FLOOR]:.1%}.",
    ]
    if chosen is not before:
        sentences.append(f"Before, NLL was {old['nll']:.3f} and ECE was {old['ece']:.1%}.")
    caveats = [*notes, *[f"Only the {_MOST_SITES} largest sites are shown."] * (len(evidence.sites) > _MOST_SITES)]
    about = f"Fitted on {len(evidence.val.labels):,} examples of the classes {listed(evidence.classes)}."
    return render(folder.resolve().name, sentences, caveats, about, sections)


def _by_site(predictions: Predictions, names: Sequence[str]) -> dict[str, Predictions]:
    if predictions.sites is None or len(names) < 2:
        return {}
    sizes = predictions.sites.bincount()
    largest = sizes.argsort(descending=True, stable=True)[:_MOST_SITES].sort().values
    return {f"site {names[site]}": predictions.rows(predictions.sites == site) for site in largest if sizes[site]}


def _comparison(evidence: Evidence, entries: Sequence[Entry], chosen: Entry, sites: dict[str, Predictions]) -> Section:
    section = Section("The calibrators")
    section.paragraphs = [
        "Each is scored on the calibration examples, and each of those by a fit that did not see it. The first "
        "stays unless another clearly beats it on that NLL."
    ]
    with reliability_panel(section, "Reliability, before and after") as axes:
        for entry, colour in {entries[0].name: (entries[0], ORANGE), chosen.name: (chosen, BLUE)}.values():
            scored = entry.scored()
            draw_reliability(axes, Outcomes.of(scored.logits, scored.labels), entry.name, colour)
    rows: list[list[Cell]] = [
        [
            entry.name + " (chosen)" * (entry is chosen),
            Figure([float(entry.held_out_nll.mean())], 4),
            *_cells(entry.scores),
        ]
        for entry in entries
    ]
    section.tables.append(Table("calibrators", "Simplest first.", ["Calibrator", "NLL that chose", *_HEADER], rows, 1))
    if sites:
        rows = [
            [name, f"{len(own.labels):,}", *_cells(score_logits(own.logits, own.labels, own.groups))]
            for name, own in sites.items()
        ]
        section.tables.append(Table("sites", "The chosen one, by site.", ["Data", "Examples", *_HEADER], rows, 1))
    return section


def _cells(scores: dict[str, float]) -> list[Cell]:
    return [
        Figure([scores["nll"]], 4),
        *(Figure.scaled(metric, scores[metric]) for metric in ("accuracy", "ece", FLOOR)),
    ]
