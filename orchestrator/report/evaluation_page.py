"""The page of ``peacock evaluate``."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from matplotlib.axes import Axes

from orchestrator.report.drawing import BLUE, GREY, ORANGE, Section, short
from orchestrator.report.evaluation import factor, next_step_of, overall_tables, part_table, shown, shown_parts, title
from orchestrator.report.names import joined
from orchestrator.report.page import render
from orchestrator.report.reliability import MOST_PLACES, Curve, reliability
from orchestrator.report.sections.two_classes import two_classes_section
from orchestrator.report.verdict import Verdict, worst_first
from trainables.calibrators.base import Predictions
from trainables.metrics.names import FLOOR
from trainables.shipping.contents import Contents
from trainables.shipping.evaluation.annotations import MONTH, SITE, UNLABELLED
from trainables.shipping.evaluation.evaluating import held_out_scores, labelled_rows
from trainables.shipping.evaluation.new_data import Observed
from trainables.shipping.evaluation.result import Evaluation, Measured
from trainables.shipping.evidence.drift import CLASSES, CONFIDENCE, DIRECTIONS, DISTANCE, LEAST_CHANGE, TRAITS, Profile

TITLE = "evaluation of"
"""By which a page is known as one that may be replaced."""
_MOST_BARS = 12
_MEASURES = {
    DISTANCE: "distance from training data",
    DIRECTIONS: "the model's features",
    CONFIDENCE: "confidence",
    CLASSES: "predictions",
}
_INPUTS = {"none": "No. They are like the held-out examples.", "too few": "There are too few of them to tell."}
_PROMISES = {
    "held": "It kept its promise of {}.",
    "unclear": "It missed its promise of {}, by no more than chance would explain.",
    "untested": "No row could test its promise of {}.",
}


def evaluation_page(contents: Contents, observed: Observed, evaluation: Evaluation, bundle: str, data: str) -> bytes:
    classes, held_out = contents.manifest.classes, held_out_scores(contents.manifest)
    glance, sections = None, []
    if evaluation.labelled:
        rows = labelled_rows(observed)
        positive = classes.index(evaluation.positive) if evaluation.positive and len(classes) == 2 else None
        glance = _calibration(observed, evaluation, rows, positive)
        sections.append(Section("Scores and guarantees", tables=[*overall_tables(evaluation, held_out)]))
        if positive is not None and "auroc" in evaluation.scores:
            sections.append(two_classes_section({"this data": rows}, classes, positive))
    if profile := contents.profile:
        inputs = Section("The inputs, against the held-out examples")
        glance = glance or Section("")
        _draw_changes(inputs if evaluation.labelled else glance, contents, profile, observed, evaluation)
        _draw_expected(inputs, contents, profile, observed)
        sections.insert(bool(evaluation.labelled), inputs)
    sections += [_parts(evaluation, by) for by in shown_parts(evaluation)]
    verdict = Verdict(
        evaluation.verdict,
        *next_step_of(evaluation),
        answers=dict(_answers(evaluation, held_out)),
        warnings=evaluation.notes[len(evaluation.problems) :],
    )
    return render(f"{TITLE} {bundle}", f"The bundle {bundle}, on {data}", verdict, glance, sections)


def _answers(evaluation: Evaluation, held_out: Mapping[str, float]) -> Iterator[tuple[str, str]]:
    if evaluation.problems:
        yield "What is wrong?", " ".join(evaluation.problems)
    if evaluation.change in _INPUTS:
        yield "Have the inputs changed?", _INPUTS[evaluation.change]
    checks = evaluation.guarantees
    named = {text: [name for name in checks if checks[name].verdict == kind] for kind, text in _PROMISES.items()}
    if checks and not evaluation.broken:
        yield "Do the guarantees hold?", " ".join(text.format(joined(own)) for text, own in named.items() if own)
    if earlier := [m for m in ("accuracy", "nll", "ece") if m in held_out and m in evaluation.scores]:
        scores = joined([f"its {title(metric)} was {shown(held_out[metric], metric)}" for metric in earlier])
        yield "How good was it before?", f"When the bundle was made, {scores}."


def _calibration(observed: Observed, evaluation: Evaluation, rows: Predictions, positive: int | None) -> Section:
    annotations, sites = observed.annotations, {}
    for name in (name for name, own in evaluation.by.get(SITE, {}).items() if own.labelled):
        is_there = (annotations.parts[SITE] == name)[annotations.labels != UNLABELLED]
        sites[name] = Curve.of_rows(rows.rows(torch.tensor(is_there)), positive)
    order = worst_first({name: curve.scores for name, curve in sites.items()}, rows.logits.shape[1])
    places = {"all labelled rows": [Curve.of_rows(rows, positive)]}
    places |= {f"site {name}": [sites[name]] for name in order[: MOST_PLACES - 1]}
    section = reliability(places, [""], None if positive is None else evaluation.positive)
    if len(sites) >= MOST_PLACES:
        section.paragraphs.append(f"These are the {MOST_PLACES - 1} worst of {len(sites)} sites.")
    return section


def _draw_changes(
    section: Section, contents: Contents, profile: Profile, observed: Observed, evaluation: Evaluation
) -> None:
    section.paragraphs.append(
        "A bar is the largest change in the share of rows below some value, counted up to double if that share was "
        "rare. It is drift if it passes the dashed line, and neither chance nor new class frequencies explain it. "
        "Columns that have drifted are orange."
    )
    sizes: dict[str, float] = {}
    for (block, at), size in profile.differences(observed.predicted.for_drift()).items():
        name = contents.traits.title(at) if block == TRAITS and contents.traits else f"({_MEASURES.get(block, block)})"
        sizes[name] = max(size, sizes.get(name, 0))
    largest = sorted(sizes, key=lambda name: (name not in evaluation.columns, -sizes[name]))[:_MOST_BARS]
    with section.panel("What has changed most", "change (points)", height=1.4 + 0.2 * len(largest)) as axes:
        colours = [ORANGE if name in evaluation.columns else BLUE for name in largest]
        axes.barh(range(len(largest)), [min(100, 100 * sizes[name]) for name in largest], color=colours)
        axes.axvline(100 * LEAST_CHANGE, color=GREY, linewidth=0.8, linestyle="--")
        _name_rows(axes, largest, 30)


def _draw_expected(section: Section, contents: Contents, profile: Profile, observed: Observed) -> None:
    classes = contents.manifest.classes
    before, now = np.array(contents.manifest.priors or profile.expected), observed.predicted.probabilities.mean(0)
    moved = np.sort(np.argsort(-np.abs(now - before), kind="stable")[:_MOST_BARS])
    with section.panel("What the model expects", "mean probability (%)", height=1.7 + 0.25 * len(moved)) as axes:
        for offset, shares, label, colour in ((-0.2, before, "held-out", GREY), (0.2, now, "this data", BLUE)):
            axes.barh(np.arange(len(moved)) + offset, 100 * shares[moved], 0.38, label=label, color=colour)
        _name_rows(axes, [classes[label] for label in moved])


def _parts(evaluation: Evaluation, by: str) -> Section:
    section = Section(f"By {short(by, 40)}", tables=[part_table(evaluation, by, with_intervals=True)])
    if not evaluation.labelled:
        return section
    section.paragraphs = ["Lines are 95% intervals, and the dashed one is all the data. Ticks mark the ECE's floor."]
    parts = evaluation.by[by]
    places = range(len(parts))
    for metric in ("auroc" if "auroc" in evaluation.scores else "accuracy", "ece"):
        values, lows, highs = factor(metric) * np.array([_figures(own, metric) for own in parts.values()]).T
        floors = [100 * own.scores.get(FLOOR, np.nan) if metric == "ece" else np.nan for own in parts.values()]
        label = f"{title(metric)} (%)" if factor(metric) == 100 else title(metric)
        overall = factor(metric) * evaluation.scores[metric]
        if by == MONTH:
            with section.panel(f"{title(metric)} by month", ylabel=label) as axes:
                axes.errorbar(places, values, [values - lows, highs - values], fmt="o-", markersize=3, elinewidth=0.8)
                axes.plot(places, floors, "_", color="black")
                axes.axhline(overall, color=GREY, linewidth=0.8, linestyle="--")
                step = 1 + len(parts) // 13
                axes.set_xticks(places[::step], list(parts)[::step], rotation=60, ha="right", rotation_mode="anchor")
            continue
        with section.panel(f"{title(metric)} by {short(by)}", label, height=1.4 + 0.2 * len(parts)) as axes:
            axes.errorbar(values, places, xerr=[values - lows, highs - values], fmt="o", markersize=3, elinewidth=0.8)
            axes.plot(floors, places, "|", color="black")
            axes.axvline(overall, color=GREY, linewidth=0.8, linestyle="--")
            _name_rows(axes, list(parts))
    return section


def _figures(measured: Measured, metric: str) -> tuple[float, float, float]:
    return measured.scores.get(metric, np.nan), *measured.intervals.get(metric, (np.nan, np.nan))


def _name_rows(axes: Axes, names: list[str], limit: int = 24) -> None:
    axes.set_yticks(range(len(names)), [short(name, limit) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
