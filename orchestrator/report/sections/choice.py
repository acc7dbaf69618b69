"""Why the winner won: how sure that is, and how it stands beside scikit-learn."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.report.drawing import Section
from orchestrator.report.evidence import DEFINITIONS, QUOTED, evidence, seeds_behind
from orchestrator.report.names import capitalised
from orchestrator.report.table import Cell, Figure, Table, best_in_columns, scale
from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions
from orchestrator.results.ranking import Candidate
from orchestrator.results.warnings import weakness
from trainables.contest.bootstrap import Interval
from trainables.contest.objective import PRICE
from trainables.metrics.bounds import FEWEST_GROUPS
from trainables.metrics.names import COMPARED, FLOOR


def sections(outcome: Outcome, saved: SavedPredictions) -> Iterator[Section]:
    if winner := outcome.winner:
        yield _finalists(outcome, saved, winner)
        yield from _references(outcome)


def _finalists(outcome: Outcome, saved: SavedPredictions, winner: Candidate) -> Section:
    objective = outcome.plan.objective
    seeds = seeds_behind(outcome, winner)
    guard = ""
    if objective.guards_accuracy:
        guard = f", among those whose accuracy is within {objective.accuracy_margin:g} of the baseline's"
    if objective.clean_margin is not None:
        guard += f" and whose NLL on each split is at most {1 + objective.clean_margin:g} times its own"
    section = Section("How sure is the verdict?", [*evidence(outcome)])
    section.fold("What the scores mean", DEFINITIONS)
    choice = section.fold(
        "How the winner was chosen, and the finalists",
        f"The tables call the winner {winner.method}, with the calibrator {winner.calibrator}.",
        f"The best candidate has the best {objective} over {seeds}{guard}. Another is tied "
        "with it if their paired difference is negligible, or within the spread that chance shows. The winner has the "
        "best expected score: a lead counts only beyond its standard error, and each doubling in size costs "
        f"{PRICE:.2%} of the score. The test and shift splits play no part in that.",
        "Smooth ECE is an ECE that needs no bins. An ensemble is one measurement, so it has no deviation; its "
        "intervals take the spread between seeds from its members.",
    )
    if len({member.method for member in winner.members}) < 2 and (options := winner.learner.recipe.options):
        parts = (name + (f" ({_settings(values)})" if values else "") for name, values in options.items())
        choice.paragraphs.append(f"The winner trains with {'; '.join(parts)}.")
    choice.tables = [_standings(outcome, seeds), _results(outcome)]
    if outcome.has_bundle and len(winner.records) > 1:
        choice.tables.append(_shipped(outcome, winner))
    if (baseline := outcome.baseline) and (rivals := [c for c in outcome.contenders if c is not baseline]):
        choice.tables.append(_differences(outcome, saved, rivals, baseline))
    return section


def _standings(outcome: Outcome, seeds: str) -> Table:
    objective = outcome.plan.objective
    rows: list[list[Cell]] = [
        [*c.name, _standing(outcome, c), Figure([objective.values(scores)[0] for scores in c.by_seed], 4)]
        for c in outcome.contenders
    ]
    objections = ((c, outcome.deciding.objection(c)) for c in outcome.contenders)
    notes = [f"{c.method} with {c.calibrator} cannot win: {objection}." for c, objection in objections if objection]
    header = ["Method", "Calibrator", "Standing", str(objective)]
    return Table("verdict", f"The choice, as mean ± deviation over {seeds}.", header, rows, 3, notes)


def _results(outcome: Outcome) -> Table:
    metrics = ("accuracy", "ece", FLOOR, "smece", "nll")
    rows: list[list[Cell]] = []
    for split in outcome.reported:
        rows += best_in_columns(
            [[split, *c.name, *(Figure.of(c, split, m) for m in metrics)] for c in outcome.contenders]
        )
    header = ["Split", "Method", "Calibrator", "Accuracy", "ECE", "Its floor", "Smooth ECE", "NLL"]
    return Table("results", "The results of the finalists, in % except for NLL.", header, rows, 3)


def _shipped(outcome: Outcome, winner: Candidate) -> Table:
    own = outcome.shipped_alone
    rows: list[list[Cell]] = [
        [split, *(Figure.of(c, split, metric) for metric in COMPARED for c in (own, winner))]
        for split in [*outcome.reported, *outcome.shifts]
    ]
    header = ["Split", "Accuracy (%)", "Mean accuracy", "ECE (%)", "Mean ECE", "NLL", "Mean NLL"]
    caption = f"The model in best/, seed {own.spec.seed}, beside the mean ± deviation of its method's seeds."
    return Table("shipped", caption, header, rows, 1)


def _differences(outcome: Outcome, saved: SavedPredictions, rivals: list[Candidate], baseline: Candidate) -> Table:
    rows: list[list[Cell]] = [
        [split, *rival.name, *interval_cells(saved.between(rival, baseline, split))]
        for split in outcome.reported
        for rival in rivals
    ]
    sources = " and ".join(f"{saved.comparisons(split).resampling.sources:,} on {split}" for split in outcome.reported)
    caption = (
        "Each minus cross-entropy with temperature, with its paired 95% interval over seeds and over independent "
        f"examples, source images or groups ({sources}). * marks an interval that excludes zero. One is "
        f"unknown if those are worth fewer than {FEWEST_GROUPS} of equal size."
    )
    header = ["Split", "Method", "Calibrator", "Accuracy (%)", "ECE (%)", "NLL"]
    return Table("intervals", caption, header, rows, 3)


def interval_cells(intervals: Mapping[str, Interval]) -> list[str]:
    return [_interval_text(intervals[metric], metric) for metric in COMPARED]


def _interval_text(interval: Interval, metric: str) -> str:
    factor, digits = scale(metric)
    mid, low, high = (f"{factor * value:z.{digits}f}" for value in (interval.estimate, interval.low, interval.high))
    bounds = f"[{low}, {high}]" if math.isfinite(interval.reach) else "[unknown]"
    return f"{mid} {bounds}" if interval.holds_zero else f"{mid} {bounds} *"


def _settings(options: dict[str, Any]) -> str:
    shown = {name: f"{v:.3g}" if isinstance(v, float) else v for name, v in options.items() if v is not None}
    return ", ".join(f"{name} {value}" for name, value in shown.items())


def _standing(outcome: Outcome, candidate: Candidate) -> str:
    marks = {
        "winner": candidate is outcome.winner,
        "best": candidate is outcome.deciding.best,
        "tied": candidate.name in outcome.plan.tied and candidate is not outcome.deciding.best,
        "baseline": candidate is outcome.baseline,
        "baseline that saw shift": candidate is outcome.deciding.fair_baseline,
        "cannot win": not outcome.deciding.is_eligible(candidate),
    }
    return ", ".join(mark for mark, holds in marks.items() if holds)


def _references(outcome: Outcome) -> Iterator[Section]:
    identity = outcome.identity
    winner = outcome.quoted
    if winner is None or not identity.references:
        return
    models = [(f"The winner: {winner.method} with {winner.calibrator}", winner.scores["test"])]
    models += [(capitalised(model.name), model.model_dump()) for model in identity.references]
    rows: list[list[Cell]] = [[name, *(Figure.scaled(m, scores[m]) for m in QUOTED)] for name, scores in models]
    kind = "network" if winner.is_network else "model"
    section = Section(f"Is the {kind} good enough?")
    section.paragraphs = [
        f"No calibration method makes up for a weak {kind}. These scikit-learn models were fitted on train, calib and "
        "val, and played no part in the choice.",
        weakness(identity, winner) or "None of them is much better than the winner.",
    ]
    section.tables = [
        Table("references", "Scores on test.", ["Model", "Accuracy (%)", "NLL", "ECE (%)"], best_in_columns(rows))
    ]
    yield section
