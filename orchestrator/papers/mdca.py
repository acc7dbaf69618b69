"""The MDCA paper's tables, and its plots of reliability and of confidence on wrong predictions."""

from collections.abc import Iterator
from dataclasses import replace

from orchestrator.papers.official import official_figure, official_label
from orchestrator.papers.side_by_side import SideBySide
from orchestrator.report.drawing import LINES, Section, draw_diagonal, short
from orchestrator.report.reliability import draw_reliability
from orchestrator.report.sections.calibration import class_errors, pooled_outcomes
from orchestrator.report.table import Cell, Figure, Table, best_in_columns
from orchestrator.results.ranking import Candidate
from orchestrator.store.retention import MOST_WHOLE_SHIFTS
from trainables.contest.objective import BASELINE
from trainables.metrics.names import FLOOR

_MAX_CLASSES = 100
_DRAWN = 5


def tables(side: SideBySide) -> Iterator[Table]:
    shifts = side.outcome.shifts
    classes = side.outcome.data.classes
    sites = shifts if 1 < len(shifts) <= MOST_WHOLE_SHIFTS else []
    splits = [*side.outcome.reported, *sites]
    columns = ["SCE", "ECE", "floor", "TE", "NLL", *filter(None, [official_label(side.outcome.data)])]
    header = ["Method", *(f"{split} {name}" for split in splits for name in columns)]
    rows: list[list[Cell]] = [
        [method, *(cell for split in splits for cell in _cells(side, method, split))] for method in side.methods
    ]
    caption = f"The {side.title} with no calibrator: SCE x 1000, NLL in nats, and the rest in %. MDCA's tables."
    yield side.table("mdca", caption, header, best_in_columns(rows))

    calibrators = side.stage.calibrators
    rows = [[m, *(side.figure(m, "test", "sce", used, factor=10) for used in calibrators)] for m in side.methods]
    caption = f"SCE x 1000 of the {side.title} on test, after each calibrator, as in MDCA."
    yield side.table("post-hoc", caption, ["Method", *calibrators], best_in_columns(rows))

    if len(classes) <= _MAX_CLASSES:
        rows = [[method, *_class_cells(side, method)] for method in side.methods]
        caption = f"Each class's ECE on test for the {side.title}, with no calibrator (%), as in MDCA."
        yield side.table("classes", caption, ["Method", *classes], best_in_columns(rows))


def draw(section: Section, side: SideBySide) -> None:
    drawn = {c.method: pooled_outcomes(side.saved, c, "test") for c in _most_telling(side)}
    title = "Confidence on wrong predictions, on test (as in MDCA)"
    with section.panel(title, "confidence", "wrong predictions, of 1,000 in all", name="wrong-confidence") as axes:
        for (method, (confidence, correct, _)), line in zip(drawn.items(), LINES, strict=False):
            wrong = confidence[correct == 0]
            label = short(method, 30) + (f": mean {wrong.mean():.2f}" if len(wrong) else "")
            counts = 1000 * wrong.histc(10, 0, 1) / len(confidence)
            axes.stairs(counts, [edge / 10 for edge in range(11)], linewidth=1.5, linestyle=line, label=label)
        axes.set(xlim=(0, 1))
    with section.panel("Reliability as trained, on test", "confidence (%)", "accuracy (%)", name="reliability") as axes:
        draw_diagonal(axes, 100)
        for index, (method, (confidence, correct, _)) in enumerate(drawn.items()):
            draw_reliability(axes, confidence, correct, short(method, 30), f"C{index}", "osD^v"[index])


def _most_telling(side: SideBySide) -> list[Candidate]:
    """Cross-entropy, the methods with MDCA, and then those with the most components."""
    finished = [candidate for method in side.methods if (candidate := side.finished(method)).records]
    return sorted(finished, key=lambda c: (c.method != BASELINE, "mdca" not in c.active, -len(c.active)))[:_DRAWN]


def _cells(side: SideBySide, method: str, split: str) -> list[Figure]:
    accuracy = side.figure(method, split, "accuracy")
    return [
        side.figure(method, split, "sce", factor=10),
        side.figure(method, split, "ece"),
        side.figure(method, split, FLOOR),
        replace(accuracy, values=[100 - value for value in accuracy.values], direction=-1),
        side.figure(method, split, "nll"),
        *([official_figure(side, method, split)] if official_label(side.outcome.data) else []),
    ]


def _class_cells(side: SideBySide, method: str) -> list[Figure]:
    by_seed = class_errors(side.saved, side.finished(method))
    classes = range(len(side.outcome.data.classes))
    return [Figure([errors[index] for errors in by_seed], 2, side.planned(method), -1) for index in classes]
