"""The page of ``peacock calibrate``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from shlex import quote

from torch import Tensor

from orchestrator.report.drawing import Section
from orchestrator.report.names import calibrator_name
from orchestrator.report.page import render
from orchestrator.report.reliability import MOST_PLACES, Curve, reliability
from orchestrator.report.sections.two_classes import two_classes_section
from orchestrator.report.sections.using import Promises, commands_section, positive_among
from orchestrator.report.table import Cell, Figure, Table, best_in_columns
from orchestrator.report.verdict import (
    ELSEWHERE,
    HOW_GOOD,
    Verdict,
    gap,
    is_miscalibrated,
    points,
    predict_command,
    worst_first,
)
from trainables.calibrators.base import Predictions
from trainables.contest.cross_validation import Entry
from trainables.metrics.names import FLOOR
from trainables.shipping.contents import Contents
from trainables.support.wording import counted, listed

_MOST_SITES = 30
_METRICS = {"nll": "NLL", "accuracy": "Accuracy (%)", "ece": "ECE (%)", FLOOR: "ECE by chance alone"}
_OF_RISK = {"nll": "NLL", "accuracy": "Accuracy (%)", "sce": "Risk is off by (points)"}

_Change = tuple[Curve, Curve]
"""Before and after."""


def calibration_report(
    folder: Path,
    contents: Contents,
    entries: Sequence[Entry],
    chosen: Entry,
    notes: Sequence[str],
    account: Sequence[str] = (),
) -> bytes:
    """``account`` says what was done, if that was more than to choose a calibrator."""
    evidence, first, manifest = chosen.evidence, entries[0], contents.manifest
    classes, bundle = evidence.classes, quote(str(folder))
    before, after = first.scored(), chosen.scored()
    counts = manifest.inputs.class_counts if manifest.inputs else manifest.priors
    positive = positive_among(classes, counts, manifest.positive)
    name = None if positive is None else classes[positive]
    masks = _sites(after, evidence.sites)
    whole = Curve.of_rows(before, positive), Curve.of_rows(after, positive)
    sites = {
        site: (Curve.of_rows(before.rows(rows), positive), Curve.of_rows(after.rows(rows), positive))
        for site, rows in masks.items()
    }
    order = worst_first({site: change[1].scores for site, change in sites.items()}, len(classes))

    next_step = f"Apply it to new {'inputs' if manifest.inputs else 'scores from the same model'}."
    if order and is_miscalibrated(sites[order[0]][1].scores, len(classes)):
        next_step += " For a site where it is far off, calibrate again on that site's rows alone."
    answers = {
        HOW_GOOD: _quality(whole, name, len(classes), is_kept=chosen is first),
        ELSEWHERE: _elsewhere(sites, order, name, len(classes)),
    }
    verdict = Verdict(
        _headline(first, chosen, is_adapted=bool(account)),
        next_step,
        predict_command(bundle),
        answers,
        " ".join(account),
        [*notes, *[f"Only the {_MOST_SITES} largest sites are shown."] * (len(evidence.sites) > _MOST_SITES)],
    )

    stages = ["as it is"] if chosen is first else ["before", "after"]
    places = {"all examples": whole} | {site: sites[site] for site in order[: MOST_PLACES - 1]}
    glance = reliability({place: change[-len(stages) :] for place, change in places.items()}, stages, name)
    if len(sites) >= MOST_PLACES:
        glance.paragraphs.append(f"These are the {MOST_PLACES - 1} worst of {len(sites)} sites.")
    sections = [_by_site(sites, name)] if sites else []
    sections += [_comparison(entries, chosen), commands_section(bundle, manifest.inputs is not None)]
    if evidence.test and contents.guarantees:
        test = chosen.applied(evidence.test)
        parts = {site: test.rows(rows) for site, rows in _sites(test, evidence.sites).items()}
        promises = Promises(contents.guarantees, test, parts, classes, positive, bundle, are_shifted=False)
        sections.append(promises.section())
    if positive is not None:
        splits = {"all examples": after} | {site: after.rows(rows) for site, rows in masks.items()}
        raw = None
        if first.name == "none" and chosen is not first:
            raw = evidence.val.logits, chosen.applied(evidence.val).logits
        sections.append(two_classes_section(splits, classes, positive, raw))
    about = f"Fitted on {counted(len(evidence.val.labels), 'example')} of the classes {listed(classes, 5)}"
    return render(folder.resolve().name, about, verdict, glance, sections)


def _headline(first: Entry, chosen: Entry, is_adapted: bool) -> str:
    if chosen.name == first.name:
        return "Keep the probabilities as they are: no change is clearly better."
    if is_adapted:
        return "Use the adapted model at this site."
    return "Leave out the calibrator." if chosen.name == "none" else f"Calibrate with {calibrator_name(chosen.name)}."


def _sites(predictions: Predictions, names: Sequence[str]) -> dict[str, Tensor]:
    """The rows of each."""
    if predictions.sites is None or len(names) < 2:
        return {}
    sizes = predictions.sites.bincount()
    largest = sizes.argsort(descending=True, stable=True)[:_MOST_SITES].sort().values
    return {f"site {names[site]}": predictions.sites == site for site in largest if sizes[site]}


def _quality(whole: _Change, positive: str | None, classes: int, is_kept: bool) -> str:
    before, after = (curve.scores for curve in whole)
    if positive is None:
        own = f"its confidence is off by {points(after['ece'])} on average (ECE), where chance alone gives "
        own += f"{100 * after[FLOOR]:.1f}"
    else:
        own = f"{_risks(whole[1], positive)}. Its risk is off by {points(gap(after, classes))} on average"
    rows = counted(len(whole[1].predicted), "example")
    text = f"On {rows} that its fit did not see, {own}. Its log loss (NLL) is {after['nll']:.3f}."
    if not is_kept:
        text += f" Before, it was off by {points(gap(before, classes))}, with an NLL of {before['nll']:.3f}."
    if (old := f"{before['accuracy']:.1%}") != (new := f"{after['accuracy']:.1%}"):
        text += f" Its accuracy went from {old} to {new}."
    return text


def _elsewhere(sites: Mapping[str, _Change], order: Sequence[str], positive: str | None, classes: int) -> str:
    if not sites:
        return "That is not known, since these examples do not name two or more sites."
    worst = sites[order[0]][1]
    answer = f"It is not far off at any of these {len(sites)} sites, which promises nothing for others."
    if off := sum(is_miscalibrated(after.scores, classes) for _, after in sites.values()):
        answer = f"No. It is far off at {off} of these {len(sites)} sites."
    figures = f"it is off by {points(gap(worst.scores, classes))}"
    return f"{answer} At {order[0]}, the worst, {figures}{'' if positive is None else f': {_risks(worst, positive)}'}."


def _risks(curve: Curve, positive: str) -> str:
    return f"it expects {curve.predicted.mean():.1%} to be '{positive}', and {curve.happened.mean():.1%} are"


def _by_site(sites: Mapping[str, _Change], positive: str | None) -> Section:
    metrics = _METRICS if positive is None else _OF_RISK
    rows: list[list[Cell]] = [
        [
            site,
            f"{len(after.predicted):,}",
            *(Figure([100 * float(own.mean())]) for own in (before.predicted, after.predicted, after.happened)),
            *(Figure.scaled(metric, after.scores[metric]) for metric in metrics if metric != "accuracy"),
        ]
        for site, (before, after) in sites.items()
    ]
    header = ["Data", "Examples", "Predicted before (%)", "Predicted after (%)", "Observed (%)"]
    header += [title for metric, title in metrics.items() if metric != "accuracy"]
    share = "right" if positive is None else f"'{positive}'"
    caption = f"The share that is {share}, as predicted and as observed. The other scores are those after calibration."
    return Section("Each site", tables=[Table("sites", caption, header, rows)])


def _comparison(entries: Sequence[Entry], chosen: Entry) -> Section:
    metrics = _OF_RISK if len(chosen.evidence.classes) == 2 else _METRICS
    text = (
        "Each is scored on the calibration examples, and each of those by a fit that did not see it. The first "
        "stays unless another clearly beats it on that NLL."
    )
    rows: list[list[Cell]] = [
        [
            entry.name + " (chosen)" * (entry is chosen),
            Figure([float(entry.held_out_nll.mean())], 4, direction=-1),
            *(Figure.scaled(metric, entry.scores[metric]) for metric in metrics),
        ]
        for entry in entries
    ]
    header = ["Calibrator", "NLL that chose", *metrics.values()]
    table = Table("calibrators", "Simplest first.", header, best_in_columns(rows))
    return Section("The calibrators", [text], tables=[table])
