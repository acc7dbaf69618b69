"""What each component contributes: Shapley values and interactions, or on/off effects if subsets are missing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import comb

from orchestrator.report.drawing import BLUE, GREY, ORANGE, Section
from orchestrator.report.names import calibrator_name, capitalised, joined, part_name, place
from orchestrator.report.table import Figure, Table, metric_label, metric_name, scale
from orchestrator.results.outcome import Outcome
from orchestrator.results.ranking import Ranking, by_subset
from trainables.contest.calibrating import is_for_fitting
from trainables.criterion.recipe import COMPONENTS
from trainables.errors import unknown
from trainables.metrics.names import COMPARED, METRICS
from trainables.metrics.smooth import Floats
from trainables.support.wording import counted, to_csv

Subset = frozenset[str]


@dataclass(frozen=True)
class Effect:
    """Of one component, or the interaction of two, from ``pairs`` paired differences."""

    components: tuple[str, ...]
    value: Floats
    pairs: int


@dataclass(frozen=True)
class Effects:
    is_exact: bool
    """With every subset the values are Shapley's. Otherwise they are plain means of the differences at hand."""
    single: list[Effect]
    pairwise: list[Effect]


def effects(values: Mapping[Subset, Floats], components: Sequence[str]) -> Effects:
    """Each value is an array of one shape, such as seeds x splits x metrics, and so is each effect."""
    is_exact = len(values) == 2 ** len(components)
    n = len(components)

    def effect(group: tuple[str, ...]) -> Effect | None:
        corners = [frozenset(part) for size in range(len(group) + 1) for part in combinations(group, size)]
        bases = [s for s in values if s.isdisjoint(group) and all(s | corner in values for corner in corners)]
        if not bases:
            return None
        differences = [sum((-1) ** (len(group) - len(c)) * values[s | c] for c in corners) for s in bases]
        weights = [1 / comb(n - len(group), len(s)) if is_exact else 1 for s in bases]
        return Effect(group, np.average(differences, 0, weights), len(bases))

    single, pairwise = (list(filter(None, map(effect, combinations(components, size)))) for size in (1, 2))
    return Effects(is_exact, single, pairwise)


class _Subsets:
    """A study's subsets, each under AdaTS or else under ``otherwise``. Other learners are no part of them."""

    def __init__(self, ranking: Ranking, otherwise: str, splits: Sequence[str]) -> None:
        self.candidates = by_subset(ranking.candidates, otherwise)
        self.baseline = ranking.baseline
        self.otherwise = otherwise
        self.splits = splits
        names = frozenset[str]().union(*self.candidates)
        self.names = [name for name in COMPONENTS if name in names] + sorted(names.difference(COMPONENTS))
        values = {
            subset: np.array([[[scores[split][m] for m in METRICS] for split in splits] for scores in c.by_seed])
            for subset, c in self.candidates.items()
        }
        self.effects = effects(values, self.names)
        self.seeds = min(map(len, values.values()), default=0)

    def at(self, effect: Effect, split: str, metric: str) -> Floats:
        """Its value for each seed, in the units that are shown."""
        return scale(metric)[0] * effect.value[:, self.splits.index(split), METRICS.index(metric)]


def check_view(outcome: Outcome, metric: str, split: str) -> None:
    for what, name, known in (("metric", metric, METRICS), ("split", split, _splits(outcome))):
        if name not in known:
            raise unknown(what, name, known)


def sections(outcome: Outcome, metric: str, split: str) -> Iterator[Section]:
    if (ranking := outcome.ranking_of(lambda study: study.compares_subsets)) is None:
        return
    views = [_Subsets(ranking, otherwise, _splits(outcome)) for otherwise in ("none", "temperature")]
    if not all(view.effects.single for view in views):
        return
    is_exact = all(view.effects.is_exact for view in views)
    section = Section("Which of Peacock's components helped")
    unit = ", in points" * (scale(metric)[0] == 100)
    opening = (
        f"This is what each did to the {metric_name(metric)} of the sweep's networks {place(outcome, split)}{unit}."
    )
    if views[0].seeds == 1:
        opening += " These effects are from one seed, so any of them may be chance; --seeds 3 would tell."
    section.paragraphs = [opening, *(_finding(view, metric, split) for view in views)]
    for view in views:
        _draw_effects(section, view, metric, split)
    kind = (
        "Exact Shapley values: each component's fair share of the whole change from none of them to all."
        if is_exact
        else f"Only {len(views[0].candidates)} of {2 ** len(views[0].names)} subsets have finished, so these are not "
        "Shapley values but mean differences between the subsets that differ in that component alone."
    )
    more = section.fold(
        f"What each component does to {metric_name(metric)} on {split}, and each pair",
        f"{kind} Starting from temperature scaling, every subset without AdaTS has a temperature, so a component is "
        "credited only with what a temperature alone would not do.",
        "An effect is that of switching a component on in Peacock's own way. The first of dual and maxent also brings "
        "a focal base, and the terms' weights sum to one, so a term also weakens those that are already on.",
        "An interaction is how far two components together differ from the sum of their own effects. "
        "tables/effects.csv has every metric and split.",
    )
    for view in (view for view in views if view.effects.pairwise):
        _interactions(more, view, metric, split)
    more.tables.append(_table(views, outcome.reported))
    header = ["component", "with", "without_adats", "kind", "pairs", "split", "metric", "effect", "sd"]
    more.files["effects.csv"] = to_csv([header, *_rows(views)]).encode()
    plain = outcome.winner and outcome.winner.calibrator == "none"
    section.folded.append(_overview(views[0] if plain else views[1], metric, split))
    yield section


def _splits(outcome: Outcome) -> list[str]:
    """Those that have scores."""
    return [name for name in outcome.data.sizes if name != "train" and not is_for_fitting(name)] + outcome.reported[1:]


def _finding(view: _Subsets, metric: str, split: str) -> str:
    """A component helped or harmed only if it did so in every seed, and by enough to show."""
    digits = scale(metric)[1]
    sign = 1 if metric == "accuracy" else -1
    single = {effect.components[0]: view.at(effect, split, metric) for effect in view.effects.single}
    helped: list[str] = []
    harmed: list[str] = []
    others = []
    for name, values in sorted(single.items(), key=lambda item: -abs(item[1].mean())):
        if round(values.mean(), digits) and len(set(np.sign(values))) == 1:
            (helped if sign * values[0] > 0 else harmed).append(f"{part_name(name)} ({values.mean():+.{digits}f})")
        else:
            others.append(part_name(name))
    always = f" in each of {view.seeds} seeds" * (view.seeds > 1)
    text = f"Starting from {calibrator_name(view.otherwise)}, {joined(helped) or 'no component'} helped{always}."
    text += f" {capitalised(joined(harmed))} did harm{always}." * bool(harmed)
    return text + f" {capitalised(joined(others))} made no {'steady ' * (view.seeds > 1)}difference." * bool(others)


def _draw_effects(section: Section, view: _Subsets, metric: str, split: str) -> None:
    single = {part_name(effect.components[0]): view.at(effect, split, metric) for effect in view.effects.single}
    title = f"Starting from {calibrator_name(view.otherwise)} ({counted(view.seeds, 'seed')})"
    axis = f"change in {metric_label(metric)}; {'right' if metric == 'accuracy' else 'left'} is better"
    with section.panel(title, axis, height=1.2 + 0.2 * len(single)) as axes:
        means = [values.mean() for values in single.values()]
        colours = [BLUE if (mean > 0) == (metric == "accuracy") else ORANGE for mean in means]
        axes.barh(range(len(single)), means, color=colours, tick_label=list(single))
        for row, values in enumerate(single.values() if view.seeds > 1 else ()):
            axes.plot(values, [row] * len(values), ".", color="black", markersize=4, label="a seed")
        axes.axvline(0, color="black", linewidth=0.8)
        axes.invert_yaxis()


def _table(views: list[_Subsets], splits: Sequence[str]) -> Table:
    is_exact = all(view.effects.is_exact for view in views)
    columns = [(split, metric) for split in splits for metric in COMPARED]
    rows = [
        [effect.components[0], "no calibrator" if view.otherwise == "none" else "a temperature"]
        + [Figure(view.at(effect, s, m).tolist(), 3 if m == "nll" else 2) for s, m in columns]
        for view in views
        for effect in view.effects.single
    ]
    header = ["Component", "Starting from", *(f"{split} {metric_label(metric)}" for split, metric in columns)]
    seeds = "as mean ± deviation over seeds" if views[0].seeds > 1 else "from one seed"
    caption = f"{'Shapley values' if is_exact else 'Paired on/off effects'}, {seeds}."
    return Table("components", caption, header, rows, 2)


def _interactions(section: Section, view: _Subsets, metric: str, split: str) -> None:
    names = view.names
    digits = scale(metric)[1]
    grid = np.full((len(names) - 1, len(names) - 1), np.nan)
    with section.panel(f"Interactions, starting from {calibrator_name(view.otherwise)}") as axes:
        for effect in view.effects.pairwise:
            column, row = (names.index(name) for name in effect.components)
            grid[row - 1, column] = value = view.at(effect, split, metric).mean()
            axes.text(column + 0.5, row - 0.5, f"{value:z.{digits}f}", ha="center", va="center", size=8)
        reach = 1.6 * np.nanmax(np.abs(grid)) or 1
        axes.pcolormesh(grid, cmap="RdBu" if metric == "accuracy" else "RdBu_r", vmin=-reach, vmax=reach)
        axes.set_xticks(np.arange(len(grid)) + 0.5, names[:-1], rotation=35, ha="right")
        axes.set_yticks(np.arange(len(grid)) + 0.5, names[1:])
        axes.invert_yaxis()


def _overview(view: _Subsets, metric: str, split: str) -> Section:
    order = sorted(
        view.candidates, key=lambda s: view.candidates[s].scores[split][metric], reverse=metric == "accuracy"
    )
    section = Section("All subsets at a glance")
    section.paragraphs = [
        "Best on the left, with a filled square for each component that is on. Subsets without AdaTS have "
        f"{calibrator_name(view.otherwise)}. This order uses the reported split, so it is no way to choose."
    ]
    with section.figure(f"{len(order)} subsets, by {metric_name(metric)} on {split}", (9, 4)) as figure:
        top, grid = figure.subplots(2, sharex=True, height_ratios=(2, 1))
        values = np.array([Figure.of(view.candidates[s], split, metric).values for s in order])
        top.vlines(range(len(order)), values.min(1), values.max(1), color=GREY, linewidth=1, label="range over seeds")
        top.plot(values.mean(1), "o", markersize=3, color=BLUE)
        if view.baseline:
            level = scale(metric)[0] * view.baseline.scores[split][metric]
            top.axhline(level, color=ORANGE, label="cross-entropy with temperature")
        top.set(ylabel=metric_label(metric), xticks=[], xlim=(-0.5, len(order) - 0.5))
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


def _rows(views: list[_Subsets]) -> Iterator[list[object]]:
    for view in views:
        kind = "shapley" if view.effects.is_exact else "on/off"
        for effect in [*view.effects.single, *view.effects.pairwise]:
            head = [*(*effect.components, "")[:2], view.otherwise, kind, effect.pairs]
            means = effect.value.mean(0)
            seeds = len(effect.value)
            deviations = effect.value.std(0, ddof=1) if seeds > 1 else np.full(means.shape, "")
            for (row, column), mean in np.ndenumerate(means):
                yield [*head, view.splits[row], METRICS[column], mean, deviations[row, column]]
