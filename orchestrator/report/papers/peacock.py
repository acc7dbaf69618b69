"""The Peacock paper's comparison of methods: Tables 1, 2, 5, 6, 7 and 10, and Figures 1 and 4."""

from collections.abc import Iterator
from functools import partial

from matplotlib.axes import Axes

from orchestrator.report.drawing import Section, short
from orchestrator.report.findings import Findings
from orchestrator.report.learned_weights import LearnedWeights
from orchestrator.report.papers.lineup import Lineup
from orchestrator.report.papers.official import official_figure, official_label
from orchestrator.report.table import Cell, Figure, Table
from orchestrator.results.predictions import calibrator_state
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


def scores(found: Findings, lineup: Lineup) -> Table:
    rows: list[list[Cell]] = []
    for split in found.reported:
        for metric, label in _METRICS.items():
            rows.append([split, label, *(method.percent(split, metric) for method in lineup.methods)])
            if metric == "accuracy" and (official := official_label(found)):
                rows.append([split, official, *(official_figure(found, method, split) for method in lineup.methods)])
    caption = f"The {lineup.title} as trained, with no calibrator (all x 100). Peacock's Tables 1, 5 and 6."
    return lineup.table("scores", caption, ["Split", "Metric", *lineup.names], rows, 2)


def before_and_after(found: Findings, lineup: Lineup) -> Table:
    methods = lineup.methods
    rows: list[list[Cell]] = []
    for split in found.reported:
        before = [method.percent(split, "ece") for method in methods]
        rows.append([split, "Before", *before])
        for calibrator in lineup.calibrators[1:]:
            after = [method.percent(split, "ece", calibrator) for method in methods]
            rows.append([split, f"After {calibrator}", *after])
            rows.append([split, "Its floor", *(method.percent(split, FLOOR, calibrator) for method in methods)])
            if calibrator == lineup.post_hoc:
                rows.append([split, f"Mean of before and {calibrator}", *map(_mean_of, before, after)])
    rows.append(["calib", "Temperature", *(m.each(partial(_temperature, found), "temperature", 2) for m in methods)])
    caption = f"ECE of the {lineup.title} before and after each calibrator (%). Peacock's Tables 2 and 7."
    return lineup.table("calibrators", caption, ["Split", "ECE", *lineup.names], rows, 2)


def ablation(found: Findings, lineup: Lineup) -> Iterator[Table]:
    subsets = {frozenset(method.recipe.components): method for method in lineup.methods if method.recipe}
    full = frozenset().union(*subsets)
    if full not in subsets or not full:
        return
    order = sorted(full, key=lambda name: (name not in PEACOCK, name))
    lines = [("All components", subsets[full], "none")]
    lines += [(f"Without {name}", subsets[full - {name}], "none") for name in order if full - {name} in subsets]
    if POST_HOC_COMPONENT in lineup.calibrators:
        lines.append((f"All, then {POST_HOC_COMPONENT}", subsets[full], POST_HOC_COMPONENT))
    metrics = {"ece": "ECE", FLOOR: "floor", "nll": "NLL", "kse": "KSE"}
    rows: list[list[Cell]] = [
        [label, *(method.percent(split, metric, used) for split in found.reported for metric in metrics)]
        for label, method, used in lines
    ]
    header = ["Recipe", *(f"{split} {name}" for split in found.reported for name in metrics.values())]
    caption = "Each component left out in turn, with no calibrator (all x 100). Peacock's Table 10."
    yield Table("ablation", caption, header, rows, 1, Lineup("", [method for _, method, _ in lines], ()).failures)


def draw_calibration(section: Section, found: Findings, lineup: Lineup, title: str, name: str) -> None:
    with section.panel(title, "100 - ECE (%), with no calibrator", height=_height(lineup), name=name) as axes:
        for split, marker in zip(found.reported, "osD", strict=False):
            errors = (method.percent(split, "ece") for method in lineup.methods)
            figures = [Figure([100 - value for value in error.values]) for error in errors]
            _dots(axes, lineup, figures, marker, split)
        axes.figure.legend(loc="outside lower center", ncols=3)


def draw_times(section: Section, found: Findings, lineup: Lineup) -> None:
    figures = [Figure(LearnedWeights.of(found.folder, method.records).seconds_an_epoch) for method in lineup.methods]
    title = "Training time (Peacock's Figure 4)"
    with section.panel(title, "seconds an epoch", height=_height(lineup), name="time-per-epoch") as axes:
        _dots(axes, lineup, figures, "o", "")
        axes.set_xlim(0, 1.1 * axes.get_xlim()[1])


def _dots(axes: Axes, lineup: Lineup, figures: list[Figure], marker: str, label: str) -> None:
    """A row for each method, with its mean and deviation."""
    rows = [row for row, figure in enumerate(figures) if figure.values]
    means = [figures[row].mean or 0 for row in rows]
    axes.errorbar(means, rows, xerr=[figures[row].deviation or 0 for row in rows], fmt=marker, ms=4, label=label)
    axes.set_yticks(range(len(figures)), [short(name, 30) for name in lineup.names])
    axes.set_ylim(len(figures) - 0.5, -0.5)
    axes.grid(axis="y", alpha=0.25)


def _height(lineup: Lineup) -> float:
    return 1.5 + 0.2 * len(lineup.methods)


def _temperature(found: Findings, record: Record) -> float | None:
    state = calibrator_state(found.folder, record, "temperature")
    return float(state["temperature"]) if state else None


def _mean_of(before: Figure, after: Figure) -> Figure:
    paired = len(before.values) == len(after.values)
    return Figure([(a + b) / 2 for a, b in zip(before.values, after.values, strict=False) if paired], 1, before.planned)
