"""The candidates among which the winner was chosen, and how sure their differences are."""

import math
from collections.abc import Iterator
from typing import Any

from orchestrator.report.drawing import Section
from orchestrator.report.findings import Findings
from orchestrator.report.table import Cell, Figure, Table
from orchestrator.results.ranking import Candidate
from trainables.contest.bootstrap import Interval
from trainables.metrics.bounds import FEWEST_GROUPS
from trainables.metrics.names import COMPARED, FLOOR
from trainables.support.wording import counted


def sections(found: Findings) -> Iterator[Section]:
    winner = found.outcome.winner
    baseline = found.outcome.baseline
    objective = found.objective
    if winner is None:
        return
    seeds = counted(len(winner.members or winner.records), "fresh seed" if found.outcome.final else "seed")
    guard = ""
    if objective.guards_accuracy:
        guard = f", among those whose accuracy is within {objective.accuracy_margin:g} of the baseline's"
    if objective.clean_margin is not None:
        guard += f" and whose NLL on clean data is at most {1 + objective.clean_margin:g} times its own"
    section = Section("How sure is that?")
    section.paragraphs = [
        f"The best candidate has the best {objective} over {seeds}{guard}. Another is tied "
        "with it if their paired difference is negligible, or within the spread that chance shows. The simplest of the "
        "tied wins. The test and shift splits play no part in that.",
        "Smooth ECE is an ECE that needs no bins. An ensemble is one measurement, so it has no deviation; its "
        "intervals take the spread between seeds from its members.",
    ]
    if len({member.method for member in winner.members}) < 2 and (options := winner.spec.learner.recipe.options):
        parts = (name + (f" ({_settings(values)})" if values else "") for name, values in options.items())
        section.paragraphs.append(f"The winner trains with {'; '.join(parts)}.")
    rows: list[list[Cell]] = [
        [*c.name, _standing(found, c), Figure([objective.values(scores)[0] for scores in c.by_seed], 4)]
        for c in found.contenders
    ]
    objections = ((c, found.outcome.deciding.objection(c)) for c in found.contenders)
    notes = [f"{c.method} with {c.calibrator} cannot win: {objection}." for c, objection in objections if objection]
    header = ["Method", "Calibrator", "Standing", str(objective)]
    section.tables.append(Table("verdict", f"The choice, as mean ± deviation over {seeds}.", header, rows, 3, notes))
    rows = [
        [
            split,
            *c.name,
            *(Figure.of(c, split, metric) for metric in ("accuracy", "ece", FLOOR, "smece")),
            Figure.of(c, split, "nll", 1, 3),
        ]
        for split in found.reported
        for c in found.contenders
    ]
    header = ["Split", "Method", "Calibrator", "Accuracy", "ECE", "Its floor", "Smooth ECE", "NLL"]
    section.tables.append(Table("results", "Their results, in % except for NLL.", header, rows, 3))
    if found.outcome.has_bundle and len(winner.records) > 1:
        section.tables.append(_shipped(found, winner))
    if baseline and (rivals := [c for c in found.contenders if c is not baseline]):
        section.tables.append(_differences(found, rivals, baseline))
    yield section


def _shipped(found: Findings, winner: Candidate) -> Table:
    own = found.outcome.shipped_alone
    rows: list[list[Cell]] = [
        [
            split,
            *(Figure.of(c, split, metric) for metric in ("accuracy", "ece") for c in (own, winner)),
            *(Figure.of(c, split, "nll", 1, 3) for c in (own, winner)),
        ]
        for split in [*found.reported, *found.shifts]
    ]
    header = ["Split", "Accuracy (%)", "Mean accuracy", "ECE (%)", "Mean ECE", "NLL", "Mean NLL"]
    caption = f"The model in best/, seed {own.spec.seed}, beside the mean ± deviation of its method's seeds."
    return Table("shipped", caption, header, rows, 1)


def _differences(found: Findings, rivals: list[Candidate], baseline: Candidate) -> Table:
    rows: list[list[Cell]] = []
    for split in found.reported:
        for rival in rivals:
            intervals = found.saved.between(rival, baseline, split)
            rows.append([split, *rival.name, *(interval_text(intervals[metric], metric) for metric in COMPARED)])
    sources = " and ".join(f"{found.saved.comparisons(name).resampling.sources:,} on {name}" for name in found.reported)
    caption = (
        "Each minus cross-entropy with temperature, with its paired 95% interval over seeds and over independent "
        f"examples, source images or groups ({sources}). * marks an interval that excludes zero. One is "
        f"unknown if those are worth fewer than {FEWEST_GROUPS} of equal size."
    )
    header = ["Split", "Method", "Calibrator", "Accuracy (%)", "ECE (%)", "NLL"]
    return Table("intervals", caption, header, rows, 3)


def interval_text(interval: Interval, metric: str) -> str:
    factor, digits = (1, 3) if metric == "nll" else (100, 1)
    mid, low, high = (f"{factor * value:z.{digits}f}" for value in (interval.estimate, interval.low, interval.high))
    bounds = f"[{low}, {high}]" if math.isfinite(interval.reach) else "[unknown]"
    return f"{mid} {bounds}" if interval.holds_zero else f"{mid} {bounds} *"


def _settings(options: dict[str, Any]) -> str:
    shown = {name: f"{v:.3g}" if isinstance(v, float) else v for name, v in options.items() if v is not None}
    return ", ".join(f"{name} {value}" for name, value in shown.items())


def _standing(found: Findings, candidate: Candidate) -> str:
    outcome = found.outcome
    marks = {
        "winner": candidate is outcome.winner,
        "best": candidate is outcome.deciding.best,
        "tied": candidate.name in outcome.plan.tied and candidate is not outcome.deciding.best,
        "baseline": candidate is outcome.baseline,
        "baseline that saw shift": candidate is outcome.deciding.fair_baseline,
        "cannot win": not outcome.deciding.is_eligible(candidate),
    }
    return ", ".join(mark for mark, holds in marks.items() if holds)
