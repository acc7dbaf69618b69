"""The Peacock paper's comparison of methods: Tables 1, 2, 5, 6, 7 and 10, and Figures 1 and 4."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from matplotlib.axes import Axes

from orchestrator.papers.official import official_figure, official_label
from orchestrator.papers.side_by_side import SideBySide, largest
from orchestrator.report.drawing import Section, short
from orchestrator.report.summary import LearnedWeights
from orchestrator.report.table import Cell, Figure, Table, best_among, best_in_columns
from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions, calibrator_state
from orchestrator.store.folder import SweepFolder
from orchestrator.store.records import Record
from trainables.criterion.recipe import PEACOCK, POST_HOC_COMPONENT
from trainables.metrics.names import FLOOR

_METRICS = {
    "accuracy": "Accuracy",
    "ece": "ECE",
    FLOOR: "ECE floor",
    "smece": "Smooth ECE",
    "sce": "CECE",
    "kse": "KSE",
    "adaece": "AdaECE",
    "oe": "OE",
    "nll": "NLL",
}


def scores(side: SideBySide) -> Table:
    rows: list[list[Cell]] = []
    for split in side.outcome.reported:
        for metric, label in _METRICS.items():
            rows.append([split, label, *side.row(split, metric)])
            if metric == "accuracy" and (official := official_label(side.outcome.data)):
                rows.append([split, official, *(official_figure(side, method, split) for method in side.methods)])
    caption = (
        f"The {side.title} as trained, with no calibrator: NLL in nats, and the rest in %. Peacock's Tables 1, 5 and 6."
    )
    return side.table("scores", caption, ["Split", "Metric", *side.methods], [*map(best_among, rows)], 2)


def before_and_after(side: SideBySide) -> Table:
    rows: list[list[Cell]] = []
    for split in side.outcome.reported:
        before = side.row(split, "ece")
        rows.append([split, "Before", *before])
        for calibrator in side.stage.calibrators[1:]:
            after = side.row(split, "ece", calibrator)
            rows.append([split, f"After {calibrator}", *after])
            rows.append([split, "Its floor", *side.row(split, FLOOR, calibrator)])
            if calibrator == side.post_hoc:
                rows.append([split, f"Mean of before and {calibrator}", *map(_mean_of, before, after)])
    temperature = partial(_temperature, side.outcome.folder)
    rows.append(["calib", "Temperature", *(side.each(m, temperature, "temperature", 2) for m in side.methods)])
    caption = f"ECE of the {side.title} before and after each calibrator (%). Peacock's Tables 2 and 7."
    return side.table("calibrators", caption, ["Split", "ECE", *side.methods], [*map(best_among, rows)], 2)


def ablation(outcome: Outcome, saved: SavedPredictions) -> Iterator[Table]:
    side = largest(outcome, saved, "ablation", lambda study: study.leaves_one_out)
    side = side or largest(outcome, saved, "ablation", lambda study: study.compares_subsets)
    if side is None:
        return
    subsets = {frozenset(recipe.components): method for method, recipe in side.recipes.items()}
    full = frozenset().union(*subsets)
    if full not in subsets or not full:
        return
    order = sorted(full, key=lambda name: (name not in PEACOCK, name))
    lines = [("All components", subsets[full], "none")]
    lines += [(f"Without {name}", subsets[full - {name}], "none") for name in order if full - {name} in subsets]
    if POST_HOC_COMPONENT in side.stage.calibrators:
        lines.append((f"All, then {POST_HOC_COMPONENT}", subsets[full], POST_HOC_COMPONENT))
    metrics = {"ece": "ECE", FLOOR: "floor", "nll": "NLL", "kse": "KSE"}
    rows: list[list[Cell]] = [
        [label, *(side.figure(method, split, metric, used) for split in side.outcome.reported for metric in metrics)]
        for label, method, used in lines
    ]
    header = ["Recipe", *(f"{split} {name}" for split in side.outcome.reported for name in metrics.values())]
    caption = "Each component left out in turn, with no calibrator: NLL in nats, and the rest in %. Peacock's Table 10."
    yield Table(
        "ablation", caption, header, best_in_columns(rows), 1, side.only(method for _, method, _ in lines).failures
    )


def draw_calibration(section: Section, side: SideBySide, title: str, name: str) -> None:
    with section.panel(title, "100 - ECE (%), with no calibrator", height=_height(side), name=name) as axes:
        for split, marker in zip(side.outcome.reported, "osD", strict=False):
            figures = [Figure([100 - value for value in error.values]) for error in side.row(split, "ece")]
            _dots(axes, side, figures, marker, split)


def draw_times(section: Section, side: SideBySide) -> None:
    learned = (LearnedWeights.of(side.outcome.folder, side.finished(method).records) for method in side.methods)
    figures = [Figure(own.seconds_an_epoch) for own in learned]
    title = "Training time (Peacock's Figure 4)"
    with section.panel(title, "seconds an epoch", height=_height(side), name="time-per-epoch") as axes:
        _dots(axes, side, figures, "o", "")
        axes.set_xlim(0, 1.1 * axes.get_xlim()[1])


def _dots(axes: Axes, side: SideBySide, figures: list[Figure], marker: str, label: str) -> None:
    """A row for each method, with its mean and deviation."""
    rows = [row for row, figure in enumerate(figures) if figure.values]
    means = [figures[row].mean or 0 for row in rows]
    axes.errorbar(means, rows, xerr=[figures[row].deviation or 0 for row in rows], fmt=marker, ms=4, label=label)
    axes.set_yticks(range(len(figures)), [short(name, 30) for name in side.methods])
    axes.set_ylim(len(figures) - 0.5, -0.5)
    axes.grid(axis="y", alpha=0.25)


def _height(side: SideBySide) -> float:
    return 1.5 + 0.2 * len(side.methods)


def _temperature(folder: SweepFolder, record: Record) -> float | None:
    state = calibrator_state(folder, record, "temperature")
    return float(state["temperature"]) if state else None


def _mean_of(before: Figure, after: Figure) -> Figure:
    paired = len(before.values) == len(after.values)
    return replace(after, values=[(a + b) / 2 for a, b in zip(before.values, after.values, strict=False) if paired])
