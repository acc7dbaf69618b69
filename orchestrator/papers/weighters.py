"""The Peacock paper's comparison of weighters: Tables 3, 8 and 9, and Figures 5, 7, 8 and 9."""

import math
from collections.abc import Iterator, Mapping
from itertools import combinations, cycle
from statistics import fmean

import numpy as np
import torch
from matplotlib.ticker import MaxNLocator

from orchestrator.papers.side_by_side import SideBySide, largest
from orchestrator.report.drawing import BLUE, GREEN, Section, short
from orchestrator.report.summary import LearnedWeights
from orchestrator.report.table import Cell, Figure, Table, best_in_columns
from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions
from orchestrator.store.folder import SweepFolder
from orchestrator.store.records import Record
from trainables.losses.base import Batch, Loss
from trainables.metrics.names import FLOOR

_OF_LOGITS = ("maxent", "cpc", "acls")
"""The terms that saved logits give. RankMixup's would need the network, to run on mixed inputs."""
_COMPARED = ("equal", "linear", "attention")
_TOY_START = 10
_TOY_STEPS = 1000

Runs = Mapping[str, tuple[Record, ...]]
"""Each weighter's finished seeds."""


def studied(outcome: Outcome, saved: SavedPredictions) -> SideBySide | None:
    side = largest(outcome, saved, "weighters", lambda study: study.compares_weighters)
    return side and side.networks()


def sections(outcome: Outcome, saved: SavedPredictions) -> Iterator[Section]:
    if (side := studied(outcome, saved)) is None:
        return
    section = Section("The loss weighters", tables=[table(side)])
    section.paragraphs = [
        "Curves and points are means over seeds. The last plot is the paper's toy problem, and uses no data: it "
        "descends a parabola with the slope estimated from the last fall in the loss, as the attention weighter does."
    ]
    runs = {name: records for method, name in _weighters(side).items() if (records := side.finished(method).records)}
    if runs:
        terms = list(LearnedWeights.of(outcome.folder, next(iter(runs.values()))).by_term)
        _draw_solutions(section, side, runs, terms)
        if followed := {name: runs[name] for name in _COMPARED if name in runs}:
            _draw_courses(section, outcome.folder, followed, terms)
    _draw_toy(section)
    yield section


def table(side: SideBySide) -> Table:
    learned = [LearnedWeights.of(side.outcome.folder, side.finished(method).records) for method in side.methods]
    terms = list(dict.fromkeys(term for own in learned for term in own.by_term))
    names = _weighters(side)
    rows: list[list[Cell]] = []
    for method, own in zip(side.methods, learned, strict=True):
        weights = [own.by_term.get(term, []) for term in terms]
        rows.append(
            [
                names.get(method, method),
                *(side.figure(method, side.outcome.main_split, metric) for metric in ("accuracy", "ece", FLOOR)),
                Figure(own.seconds_an_epoch, 2),
                *(Figure(values, 2) for values in weights),
                Figure([sum(seed) for seed in zip(*weights, strict=False)], 2),
            ]
        )
    columns = [f"weight/{term}" for term in terms]
    header = ["Weighter", "Accuracy", "ECE", "ECE floor", "Seconds an epoch", *columns, "Sum"]
    caption = (
        f"Peacock under each weighter on {side.outcome.main_split}, with no calibrator, and its final weights. "
        "Peacock's Tables 3, 8 and 9."
    )
    return Table("weighters", caption, header, best_in_columns(rows), 1, side.failures)


def toy_descent(lr: float, estimated: bool) -> list[float]:
    """The path of x as x ** 2 is minimised. The first step has no fall to go by, so it takes the true slope."""
    path = [_TOY_START, _TOY_START * (1 - 2 * lr)]
    while len(path) <= _TOY_STEPS:
        fall = max(0, path[-2] ** 2 - path[-1] ** 2)
        path.append(path[-1] - lr * (math.sqrt(fall / lr) if estimated else 2 * path[-1]))
    return path


def _weighters(side: SideBySide) -> dict[str, str]:
    """By method, for those that have one."""
    return {method: recipe.weighter.name for method, recipe in side.recipes.items() if recipe.weighter}


def _draw_solutions(section: Section, side: SideBySide, runs: Runs, terms: list[str]) -> None:
    values = {
        name: {term: fmean(_term_value(side, record, term) for record in records) for term in terms}
        for name, records in runs.items()
    }
    pairs = list(combinations(terms, 2))
    title = "Each weighter's terms; bottom left is better (Peacock's Figure 5)"
    with section.figure(title, (9, 3.2), "weighter-losses") as figure:
        for axes, pair in zip(figure.subplots(1, len(pairs), squeeze=False)[0], pairs, strict=True):
            for (name, own), shape in zip(values.items(), cycle("osD^vP*")):
                axes.plot(*(own[term] for term in pair), shape, alpha=0.8, label=short(name))
            across, up = (f"{term} on {'test' if term in _OF_LOGITS else 'train'}" for term in pair)
            axes.set(xlabel=across, ylabel=up)
            axes.xaxis.set_major_locator(MaxNLocator(4))


def _term_value(side: SideBySide, record: Record, term: str) -> float:
    if term not in _OF_LOGITS:
        return side.outcome.folder.history(record.key)[-1][f"loss/{term}"]
    counts = torch.tensor(side.outcome.data.class_counts, dtype=torch.float64)
    options = record.spec.learner.recipe.options[term]
    loss = Loss.named(term)(counts / counts.sum(), **options)
    batch = Batch(side.saved.logits(record, "none", "test").double(), side.saved.labels["test"])
    return options["scale"] * float(loss(batch))


def _draw_courses(section: Section, folder: SweepFolder, runs: Runs, terms: list[str]) -> None:
    title = "Weights and terms in training (Peacock's Figures 7 and 8)"
    with section.figure(title, (9, 4.6), "weighter-courses") as figure:
        grid = figure.subplots(2, len(runs), sharex=True, sharey="row", squeeze=False)
        for column, (name, records) in zip(grid.T, runs.items(), strict=True):
            histories = [folder.history(record.key) for record in records]
            for axes, kind in zip(column, ("weight", "loss"), strict=True):
                for term in terms:
                    means = np.mean([[row[f"{kind}/{term}"] for row in history] for history in histories], 0)
                    axes.plot(range(1, len(means) + 1), means, ".-", label=term)
                axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            column[0].set_title(name)
            column[1].set_xlabel("epoch")
        grid[0, 0].set_ylabel("weight")
        grid[1, 0].set_ylabel("term")


def _draw_toy(section: Section) -> None:
    with section.panel("A toy descent (Peacock's Figure 9)", "step", "x", name="toy-descent") as axes:
        for lr, style in ((0.1, "-"), (0.01, "--")):
            for name, colour in (("true slope", BLUE), ("estimate", GREEN)):
                path = toy_descent(lr, estimated=name == "estimate")
                axes.plot(
                    range(1, len(path) + 1),
                    path,
                    style,
                    color=colour,
                    label=f"{name}, rate {lr}, ends at {path[-1]:z.3f}",
                )
        axes.set_xscale("log")
