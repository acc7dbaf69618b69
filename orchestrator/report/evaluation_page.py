"""The page of ``peacock evaluate``."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from orchestrator.report.drawing import BLUE, GREY, MIN_BIN, ORANGE, Section, draw_reliability, reliability_panel, short
from orchestrator.report.evaluation import factor, overall_tables, part_table, shown_parts, title
from orchestrator.report.page import render
from orchestrator.report.sections.shipped import two_classes_section
from trainables.metrics.evaluation import Outcomes
from trainables.metrics.names import FLOOR
from trainables.shipping.contents import Contents
from trainables.shipping.evaluation.annotations import MONTH
from trainables.shipping.evaluation.evaluating import held_out_scores, labelled_rows
from trainables.shipping.evaluation.new_data import Observed
from trainables.shipping.evaluation.result import Evaluation, Measured
from trainables.shipping.evidence.drift import CLASSES, CONFIDENCE, DIRECTIONS, DISTANCE, LEAST_CHANGE, TRAITS

TITLE = "evaluation of"
"""By which a page is known as one that may be replaced."""
_MOST_BARS = 12
_MEASURES = {
    DISTANCE: "distance from training data",
    DIRECTIONS: "the model's features",
    CONFIDENCE: "confidence",
    CLASSES: "predictions",
}


def evaluation_page(contents: Contents, observed: Observed, evaluation: Evaluation, bundle: str, data: str) -> bytes:
    sections = [*_drift(contents, observed, evaluation), *_scores(contents, observed, evaluation)]
    sections += [_parts(evaluation, by) for by in shown_parts(evaluation)]
    sections.append(Section("The next step", [evaluation.next_step]))
    remarks = evaluation.notes[len(evaluation.problems) :]
    about = f"The bundle {bundle}, on {data}."
    return render(f"{TITLE} {bundle}", [evaluation.verdict, *remarks], evaluation.problems, about, sections)


def _drift(contents: Contents, observed: Observed, evaluation: Evaluation) -> Iterator[Section]:
    if (profile := contents.profile) is None:
        return
    section = Section("The inputs, against the held-out examples")
    section.paragraphs = [
        "A bar is the largest change in the share of rows below some value, counted up to double if that share was "
        "rare. It is drift if it passes the dashed line, and neither chance nor new class frequencies explain it. "
        "Columns that have drifted are orange."
    ]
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

    classes = contents.manifest.classes
    before, now = np.array(contents.manifest.priors or profile.expected), observed.predicted.probabilities.mean(0)
    shown = np.sort(np.argsort(-np.abs(now - before), kind="stable")[:_MOST_BARS])
    with section.panel("What the model expects", "mean probability (%)", height=1.7 + 0.25 * len(shown)) as axes:
        for offset, shares, label, colour in ((-0.2, before, "held-out", GREY), (0.2, now, "this data", BLUE)):
            axes.barh(np.arange(len(shown)) + offset, 100 * shares[shown], 0.38, label=label, color=colour)
        _name_rows(axes, [classes[label] for label in shown])
        axes.figure.legend(loc="outside lower center", ncols=2)
    yield section


def _scores(contents: Contents, observed: Observed, evaluation: Evaluation) -> Iterator[Section]:
    if not evaluation.labelled:
        return
    rows = labelled_rows(observed)
    section = Section("Scores and guarantees")
    section.paragraphs = [
        "A calibrated model lies on the diagonal, and an overconfident one below it. A bin with under "
        f"{MIN_BIN} predictions has no point."
    ]
    with reliability_panel(section, "Reliability") as axes:
        draw_reliability(axes, Outcomes.of(rows.logits, rows.labels), "this data", BLUE)
    section.tables += overall_tables(evaluation, held_out_scores(contents.manifest))
    yield section
    if len(contents.manifest.classes) == 2 and "auroc" in evaluation.scores:
        yield two_classes_section({"this data": rows}, contents.manifest.classes, evaluation.positive)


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
