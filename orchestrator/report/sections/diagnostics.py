"""How the sweep went: what the losses learned, whether selection worked, and which settings mattered in a search."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import cycle
from statistics import fmean
from typing import Any

import optuna
from matplotlib import colormaps
from scipy.stats import spearmanr

from orchestrator.report.drawing import BLUE, GREEN, GREY, LINES, ORANGE, Section, draw_course, short
from orchestrator.report.names import joined, part_name
from orchestrator.report.summary import LearnedWeights, logged
from orchestrator.report.table import Cell, Figure, Table, metric_label, metric_name, scale
from orchestrator.results.outcome import Outcome
from orchestrator.results.ranking import Candidate
from orchestrator.tracking.optuna_view import split_point
from search_spaces.space import Domain
from trainables.contest.objective import Objective, lower_front
from trainables.criterion.recipe import PEACOCK
from trainables.metrics.names import FLOOR
from trainables.parts.options import Choice, Range
from trainables.support.wording import counted

_IMPORTANCES = 15
_MIN_TRIALS = 8


def sections(outcome: Outcome) -> Iterator[Section]:
    """What the weighter learned in the paper's own combination, and in the winner."""
    single = _trained(outcome)
    whole = next((c for c in single if c.learner.recipe.components == PEACOCK and c.learner.recipe.weighter), None)
    winner = outcome.winner
    own = (c for c in (winner.members or [winner] if winner else ()) if c.learner.recipe.weighter)
    best = next(own, None) or whole or next((c for c in single if c.learner.recipe.weighter), None)
    section = Section("What the weighter learned")
    drawn = section.fold("The weights, epoch by epoch")
    for method in {c.method: c for c in (whole, best) if c}.values():
        weighter, learned = method.learner.recipe.weighter, LearnedWeights.of(outcome.folder, method.records)
        if not (weighter and learned.by_term):
            continue
        weights = [f"{fmean(values):.2f} for {part_name(term)}" for term, values in learned.by_term.items()]
        name = f"Peacock's five losses together ({method.method})" if method is whole else method.method
        section.paragraphs.append(
            f"With {name}, the {weighter.name} weighter ended on weights of {joined(weights)} "
            f"({counted(len(method.records), 'seed')}). Equal weights would be {1 / len(weights):.2f} each."
        )
        with drawn.panel(f"Weights of {short(method.method, 44)}", "epoch", "mean weight (a line a seed)") as axes:
            for history in filter(None, (outcome.folder.history(record.key) for record in method.records)):
                for index, (term, line) in enumerate(zip(logged(history, "weight"), cycle(LINES))):
                    draw_course(axes, history, f"weight/{term}", f".{line}", color=f"C{index}", label=part_name(term))
    if section.paragraphs:
        yield section


def details(outcome: Outcome) -> Iterator[Section]:
    yield from _gammas(outcome)
    yield from _selection(outcome)
    if ranking := outcome.ranking_of(lambda study: study.samples):
        yield _search([method for method in ranking.methods() if method.is_network], outcome.plan.objective)


def _trained(outcome: Outcome) -> list[Candidate]:
    """Those that are no ensembles, beginning with the winner and then the best."""
    candidates = [c for c in (*outcome.contenders, *outcome.rankings["sweep"].candidates) if not c.members]
    return sorted(candidates, key=lambda candidate: candidate is not outcome.winner)


def _gammas(outcome: Outcome) -> Iterator[Section]:
    adapted = next((c for c in _trained(outcome) if "adafocal" in c.learner.recipe.components), None)
    section = Section("The gammas that AdaFocal learned", ["Of the winner, or else of the best method that has them."])
    if adapted and (history := outcome.folder.history(adapted.records[0].key)):
        with section.panel(f"Gammas of {short(adapted.method, 44)}", "epoch", "gamma (first seed)") as axes:
            bins = logged(history, "gamma")
            for index, name in enumerate(bins):
                label = {0: "least confident bin", len(bins) - 1: "most confident bin"}.get(index)
                colour = colormaps["viridis"](0.9 * index / len(bins))
                draw_course(axes, history, f"gamma/{name}", "-", color=colour, label=label)
        yield section


def _selection(outcome: Outcome) -> Iterator[Section]:
    ranking = outcome.rankings["sweep"]
    objective = outcome.plan.objective
    split = outcome.main_split
    candidates = ranking.candidates
    metric = objective.metrics[0]
    scores = [scale(metric)[0] * objective.values(c.scores)[0] for c in candidates]
    clean, reported = ([100 * c.scores[name]["ece"] for c in candidates] for name in ("test", split))
    if min(len(set(scores)), len(set(reported))) < 3:
        return
    correlation = spearmanr(scores, reported).statistic
    section = Section("Did the selection score predict the result?")
    section.paragraphs = [
        f"Over the sweep stage's {len(candidates)} candidates, the rank correlation of {metric_name(metric)} on "
        f"{objective.where} with ECE on {split} is {correlation:.2f}."
        + " Hollow points could not win."
        * objective.guards_accuracy
    ]
    names = [candidate.name for candidate in candidates]
    winner = outcome.winner
    marked = {"the baseline": (ranking.baseline, ORANGE, "s"), "the winner": (winner, BLUE, "D")}
    faces = [GREY if ranking.is_eligible(candidate) else "none" for candidate in candidates]
    front = lower_front(list(zip(clean, reported, strict=True)))
    panels = [("Selection score against result", f"{metric_label(metric)} on {objective.where}", scores)]
    if split == "shift":
        panels.append(("Clean against shifted calibration", "ECE (%) on test", clean))
    for title, label, across in panels:
        with section.panel(title, label, f"ECE (%) on {split}") as axes:
            axes.scatter(across, reported, 10, facecolors=faces, edgecolors=GREY, linewidths=0.7)
            if across is clean:
                points = [clean[i] for i in front], [reported[i] for i in front]
                axes.step(*points, ".-", where="post", color=GREEN, label="front")
            for name, (candidate, colour, shape) in marked.items():
                if candidate and candidate.name in names:
                    index = names.index(candidate.name)
                    axes.plot(across[index], reported[index], shape, color=colour, markeredgecolor="white", label=name)
    if split == "shift":
        section.tables.append(_front([candidates[index] for index in front], outcome.reported))
    yield section


def _front(candidates: Sequence[Candidate], splits: Sequence[str]) -> Table:
    metrics = {"ece": "ECE", FLOOR: "floor", "accuracy": "accuracy"}
    rows: list[list[Cell]] = [
        [*c.name, *(Figure.of(c, split, metric) for split in splits for metric in metrics)] for c in candidates
    ]
    header = ["Method", "Calibrator", *(f"{split} {name}" for split in splits for name in metrics.values())]
    caption = "The front (%): none is better calibrated on both. It uses test data, so do not choose from it."
    return Table("front", caption, header, rows, 2)


def _search(methods: Sequence[Candidate], objective: Objective) -> Section:
    section = Section("What mattered in the search")
    shares = dict(list(_importances(methods, objective).items())[:_IMPORTANCES])
    if not shares:
        section.paragraphs = [f"{len(methods)} finished settings are too few to say."]
        return section
    section.paragraphs = [
        f"PED-ANOVA over {len(methods)} finished settings: how far each parameter's values among the best quarter, by "
        f"{objective}, differ from its values among all. With few trials these shares are rough."
    ]
    with section.panel("Parameter importances", "share", height=1.2 + 0.22 * len(shares)) as axes:
        axes.barh(range(len(shares)), list(shares.values()), tick_label=list(shares))
        axes.invert_yaxis()
    return section


def _importances(methods: Sequence[Candidate], objective: Objective) -> dict[str, float]:
    """By Optuna's PED-ANOVA, largest first. The ranges are those that the records show, so no plug-in is needed."""
    switches = {name for method in methods for name in method.learner.recipe.components}
    points = [_settings(method, switches) for method in methods]
    seen: dict[str, list[Any]] = {}
    for name, value in (item for point in points for item in point.items()):
        seen.setdefault(name, []).append(value)
    domains = {name: _domain(values) for name, values in seen.items() if len(set(values)) > 1}
    if len(methods) < _MIN_TRIALS or not domains:
        return {}
    study = optuna.create_study()
    for method, point in zip(methods, points, strict=True):
        params, distributions = split_point({name: (point[name], domains[name]) for name in point if name in domains})
        cost = objective.costs(method.scores)[0]
        study.add_trial(optuna.trial.create_trial(value=cost, params=params, distributions=distributions))
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
        return optuna.importance.get_param_importances(study, evaluator=evaluator, params=sorted(domains))


def _settings(method: Candidate, switches: set[str]) -> dict[str, Any]:
    learner = method.learner
    point: dict[str, Any] = {name: name in learner.recipe.components for name in switches}
    point |= {"weighter": learner.recipe.weighter.name} if learner.recipe.weighter else {}
    for section, options in learner.settings.items():
        point |= {f"{section}.{name}": v if type(v) is float else str(v) for name, v in options.items()}
    return point


def _domain(values: list[Any]) -> Domain:
    if all(type(value) is float for value in values):
        return Range(min(values), max(values), log=0 < 20 * min(values) < max(values))
    return Choice(tuple(dict.fromkeys(values)))
