"""The report's opening: the answer in a sentence, and how sure it is."""

import math
from typing import Any

from orchestrator.analysis.intervals import Interval
from orchestrator.folder.results import count_trials
from orchestrator.report.drawing import Section
from orchestrator.report.findings import COMPARED, Findings
from orchestrator.report.table import Cell, Figure, Table
from orchestrator.selection import Candidate
from orchestrator.terminal.outcome import failure_lines, screening_note
from trainables.scores import FLOOR


def headline(found: Findings) -> str:
    winner, baseline, split = found.verdict.winner, found.verdict.baseline, found.reported[-1]
    if winner is None:
        return "No method has finished all its seeds yet, so there is no verdict."
    advice = "Keep cross-entropy" if winner.is_cross_entropy else f"Train with {winner.method}"
    advice += " and use no calibrator" if winner.calibrator == "none" else f" and calibrate with {winner.calibrator}"
    advice = advice if found.plan.complete else f"So far, {advice[0].lower()}{advice[1:]}"
    own = f"its {'shifted' if split == 'shift' else 'test'} ECE is {winner.scores[split]['ece']:.1%}"
    if baseline is None:
        return f"{advice}: {own}. Cross-entropy with temperature has no result to compare it with."
    if winner is baseline:
        return f"{advice}: {own}, and on validation data nothing is clearly better."
    difference = found.comparisons[split].between(winner, baseline)["ece"]
    sure = "which could be chance" if difference.holds_zero else "a real gain" if difference.high < 0 else "a real loss"
    return (
        f"{advice}: {own} against {baseline.scores[split]['ece']:.1%} for cross-entropy with temperature, {sure}, "
        f"at {winner.scores['test']['accuracy']:.1%} test accuracy against {baseline.scores['test']['accuracy']:.1%}."
    )


def caveats(found: Findings) -> list[str]:
    counts, winner = count_trials(found.plan, found.records), found.verdict.winner
    lines = []
    if not found.plan.complete:
        lines.append(f"This sweep is unfinished: {counts['finished']} of {counts['total']} trials are done.")
    if winner and (baseline := found.verdict.baseline) and found.shifts:
        own, plain = (candidate.scores["test"]["ece"] for candidate in (winner, baseline))
        if found.comparisons["test"].between(winner, baseline)["ece"].low > 0:
            lines.append(
                f"On unshifted data the winner is worse calibrated than the baseline: ECE {own:.1%} against "
                f"{plain:.1%}. If you expect no shift, run the sweep again with --select-on val."
            )
    if note := screening_note(found.plan, found.records):
        lines.append(f"{note} The leaders are no fair sample of the subsets, so they give no component effects.")
    if winner and not found.verdict.final:
        lines.append("The winner was not confirmed on fresh seeds, so its scores are flattered by luck.")
    if winner and len(winner.records) == 1:
        lines.append(
            "With one seed, how much a result changes from one training to the next cannot be known. Intervals and "
            "ties cover only the choice of examples, so they are too narrow. Use --finalists, or --seeds 3."
        )
    return lines + [f"Failed: {line.strip()}" for line in failure_lines(found.plan, found.records)]


def finalists(found: Findings) -> Section | None:
    winner, baseline, objective = found.verdict.winner, found.verdict.baseline, found.objective
    if winner is None:
        return None
    seeds = f"{len(winner.records)} {'fresh ' * bool(found.verdict.final)}seed{'s' * (len(winner.records) > 1)}"
    guard = f", among those within {100 * objective.accuracy_margin:g} point(s) of the baseline's accuracy"
    section = Section("How sure is that?")
    section.paragraphs = [
        f"The best candidate has the best {objective} over {seeds}{guard * objective.guards_accuracy}. Another is tied "
        "with it if the 95% interval of their paired difference holds zero, and the simplest of the tied wins. "
        "The test and shift splits play no part in that.",
        "An ECE's floor is what a perfectly calibrated model with the same confidences would score by chance on this "
        "many examples. Smooth ECE needs no bins.",
    ]
    if options := winner.records[0].spec.recipe.options:
        parts = (name + (f" ({_settings(values)})" if values else "") for name, values in options.items())
        section.paragraphs.append(f"The winner trains with {'; '.join(parts)}.")
    rows: list[list[Cell]] = [
        [*c.name, _standing(found, c), Figure.of(c, objective.split, objective.metrics[0], 1, 4)]
        for c in found.contenders
    ]
    header = ["Method", "Calibrator", "Standing", str(objective)]
    section.tables.append(Table("verdict", f"The choice, as mean ± deviation over {seeds}.", header, rows, 3))
    rows = [
        [split, *c.name, *(Figure.of(c, split, metric) for metric in ("accuracy", "ece", FLOOR, "smece"))]
        for split in found.reported
        for c in found.contenders
    ]
    header = ["Split", "Method", "Calibrator", "Accuracy", "ECE", "Its floor", "Smooth ECE"]
    section.tables.append(Table("results", "Their results (%).", header, rows, 3))
    if baseline and (rivals := [c for c in found.contenders if c is not baseline]):
        section.tables.append(_differences(found, rivals, baseline))
    return section


def _differences(found: Findings, rivals: list[Candidate], baseline: Candidate) -> Table:
    rows: list[list[Cell]] = []
    for split, comparisons in found.comparisons.items():
        for rival in rivals:
            intervals = comparisons.between(rival, baseline)
            rows.append([split, *rival.name, *(_interval(intervals[metric], metric) for metric in COMPARED)])
    sources = " and ".join(f"{c.resampling.sources:,} on {split}" for split, c in found.comparisons.items())
    caption = (
        "Each minus cross-entropy with temperature, with its paired 95% interval over seeds and over independent "
        f"examples, source images or groups ({sources}). * marks an interval that excludes zero."
    )
    header = ["Split", "Method", "Calibrator", "Accuracy (points)", "ECE (points)", "NLL"]
    return Table("intervals", caption, header, rows, 3)


def _interval(interval: Interval, metric: str) -> str:
    factor, digits = (1, 3) if metric == "nll" else (100, 1)
    mid, low, high = (f"{factor * value:z.{digits}f}" for value in (interval.estimate, interval.low, interval.high))
    bounds = f"[{low}, {high}]" if math.isfinite(interval.margin) else "[unknown]"
    return f"{mid} {bounds}{' *' * (not interval.holds_zero)}"


def _settings(options: dict[str, Any]) -> str:
    shown = {name: f"{v:.3g}" if isinstance(v, float) else v for name, v in options.items() if v is not None}
    return ", ".join(f"{name} {value}" for name, value in shown.items())


def _standing(found: Findings, candidate: Candidate) -> str:
    verdict = found.verdict
    marks = {
        "winner": candidate is verdict.winner,
        "best": candidate is verdict.deciding.best,
        "tied": candidate.name in verdict.tied and candidate is not verdict.deciding.best,
        "baseline": candidate is verdict.baseline,
        "too inaccurate": not verdict.deciding.is_eligible(candidate),
    }
    return ", ".join(mark for mark, holds in marks.items() if holds)
