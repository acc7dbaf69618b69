"""What each component does, and all subsets at a glance."""

from collections.abc import Iterator

import numpy as np

from orchestrator.report.drawing import BLUE, GREY, ORANGE, Section, metric_name, unit
from orchestrator.report.effects import Effects, Subset, components_of, effects
from orchestrator.report.findings import Findings
from orchestrator.report.table import Figure, Table
from orchestrator.results.ranking import Candidate, by_subset
from trainables.metrics.names import METRICS
from trainables.support.escaping import to_csv

_OTHERWISE = {"none": "no calibrator", "temperature": "a temperature"}


class Subsets:
    """The subsets of the largest study that compares them, each under AdaTS or else under ``otherwise``."""

    def __init__(self, found: Findings, otherwise: str) -> None:
        ranking = found.ranking(lambda study: study.compares_subsets)
        self.candidates: dict[Subset, Candidate] = by_subset(ranking.candidates if ranking else [], otherwise)
        self.baseline = ranking.baseline if ranking else None
        self.names = components_of(self.candidates)
        self.otherwise = otherwise
        self._splits = found.splits
        values = {
            subset: np.array([[[scores[split][m] for m in METRICS] for split in found.splits] for scores in c.by_seed])
            for subset, c in self.candidates.items()
        }
        self.effects: Effects = effects(values, self.names)

    def at(self, value: np.ndarray, split: str, metric: str) -> np.ndarray:
        """An effect's value for each seed."""
        return value[:, self._splits.index(split), METRICS.index(metric)]


def sections(found: Findings) -> Iterator[Section]:
    views = [Subsets(found, otherwise) for otherwise in _OTHERWISE]
    if not all(view.effects.single for view in views):
        return
    header = ["component", "with", "without_adats", "kind", "pairs", "split", "metric", "effect", "sd"]
    winner = found.outcome.winner
    section = _effects(found, views)
    section.files["effects.csv"] = to_csv([header, *_rows(found, views)]).encode()
    yield section
    yield _overview(found, views[0] if winner and winner.calibrator == "none" else views[1])


def _effects(found: Findings, views: list[Subsets]) -> Section:
    metric = found.metric
    split = found.split
    first = views[0]
    factor, axis = unit(metric)
    is_exact = all(view.effects.is_exact for view in views)
    kind = (
        "Exact Shapley values: each component's fair share of the whole change from none of them to all."
        if is_exact
        else f"Only {len(first.candidates)} of {2 ** len(first.names)} subsets have finished, so these are not Shapley "
        "values but mean differences between the subsets that differ in that component alone."
    )
    section = Section(f"What each component does to {metric_name(metric)} on {split}")
    section.paragraphs = [
        f"{kind} {'Higher' if metric == 'accuracy' else 'Lower'} is better, and dots are seeds. The second panel "
        "gives every subset without AdaTS a temperature, so it shows what a temperature alone would not do.",
        "An effect is that of switching a component on in Peacock's own way. The first of dual and maxent also brings "
        "a focal base, and the terms' weights sum to one, so a term also weakens those that are already on.",
        "An interaction is how far two components together differ from the sum of their own effects. "
        "tables/effects.csv has every metric and split.",
    ]
    for view in views:
        single = {e.components[0]: factor * view.at(e.value, split, metric) for e in view.effects.single}
        with section.panel(f"Effects, starting from {_OTHERWISE[view.otherwise]}", f"change in {axis}") as axes:
            means = [values.mean() for values in single.values()]
            axes.barh(list(single), means, color=[BLUE if (m > 0) == (metric == "accuracy") else ORANGE for m in means])
            for row, values in enumerate(single.values()):
                axes.plot(values, [row] * len(values), ".", color="black", markersize=4)
            axes.axvline(0, color="black", linewidth=0.8)
            axes.invert_yaxis()
    for view in (view for view in views if view.effects.pairwise):
        _interactions(section, found, view)
    columns = [(split, metric) for split in found.reported for metric in ("accuracy", "ece", "nll")]
    rows = [
        [effect.components[0], _OTHERWISE[view.otherwise]]
        + [Figure((unit(m)[0] * view.at(effect.value, s, m)).tolist(), 3 if m == "nll" else 2) for s, m in columns]
        for view in views
        for effect in view.effects.single
    ]
    header = ["Component", "Starting from", *(f"{split} {unit(metric)[1]}" for split, metric in columns)]
    caption = f"{'Shapley values' if is_exact else 'Paired on/off effects'}, as mean ± deviation over seeds."
    section.tables.append(Table("components", caption, header, rows, 2))
    return section


def _interactions(section: Section, found: Findings, view: Subsets) -> None:
    names = view.names
    factor = unit(found.metric)[0]
    grid = np.full((len(names) - 1, len(names) - 1), np.nan)
    with section.panel(f"Interactions, starting from {_OTHERWISE[view.otherwise]}") as axes:
        for effect in view.effects.pairwise:
            column, row = (names.index(name) for name in effect.components)
            grid[row - 1, column] = value = factor * view.at(effect.value, found.split, found.metric).mean()
            axes.text(column + 0.5, row - 0.5, f"{value:z.{1 if factor > 1 else 3}f}", ha="center", va="center", size=8)
        reach = 1.6 * np.nanmax(np.abs(grid)) or 1
        axes.pcolormesh(grid, cmap="RdBu" if found.metric == "accuracy" else "RdBu_r", vmin=-reach, vmax=reach)
        axes.set_xticks(np.arange(len(grid)) + 0.5, names[:-1], rotation=35, ha="right")
        axes.set_yticks(np.arange(len(grid)) + 0.5, names[1:])
        axes.invert_yaxis()


def _overview(found: Findings, view: Subsets) -> Section:
    factor, axis = unit(found.metric)
    metric = found.metric
    split = found.split
    order = sorted(
        view.candidates, key=lambda s: view.candidates[s].scores[split][metric], reverse=metric == "accuracy"
    )
    section = Section("All subsets at a glance")
    section.paragraphs = [
        "Best on the left, with a filled square for each component that is on. Subsets without AdaTS have "
        f"{_OTHERWISE[view.otherwise]}. This order uses the reported split, so it is no way to choose."
    ]
    with section.figure(f"{len(order)} subsets, by {metric_name(metric)} on {split}", (9, 4)) as figure:
        top, grid = figure.subplots(2, sharex=True, height_ratios=(2, 1))
        values = np.array([[factor * scores[split][metric] for scores in view.candidates[s].by_seed] for s in order])
        top.vlines(range(len(order)), values.min(1), values.max(1), color=GREY, linewidth=1, label="range over seeds")
        top.plot(values.mean(1), "o", markersize=3, color=BLUE)
        if view.baseline:
            top.axhline(
                factor * view.baseline.scores[split][metric], color=ORANGE, label="cross-entropy with temperature"
            )
        top.set(ylabel=axis, xticks=[], xlim=(-0.5, len(order) - 0.5))
        top.legend()
        grid.imshow(
            [[n in s for s in order] for n in view.names],
            "Greys",
            vmin=0,
            vmax=1.4,
            aspect="auto",
            interpolation="none",
        )
        grid.set_yticks(range(len(view.names)), view.names)
    return section


def _rows(found: Findings, views: list[Subsets]) -> Iterator[list[object]]:
    for view in views:
        kind = "shapley" if view.effects.is_exact else "on/off"
        for effect in [*view.effects.single, *view.effects.pairwise]:
            head = [*(*effect.components, "")[:2], view.otherwise, kind, effect.pairs]
            means = effect.value.mean(0)
            seeds = len(effect.value)
            deviations = effect.value.std(0, ddof=1) if seeds > 1 else np.full(means.shape, "")
            for (row, column), mean in np.ndenumerate(means):
                yield [*head, found.splits[row], METRICS[column], mean, deviations[row, column]]
