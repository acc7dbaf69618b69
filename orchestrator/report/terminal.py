"""The tables and the verdict that a sweep, or ``peacock status``, prints."""

import textwrap
from collections.abc import Sequence
from shlex import quote
from statistics import fmean

from orchestrator.report.summary import LearnedWeights
from orchestrator.report.verdict import DEFINITIONS, QUOTED, advice, evidence, shown
from orchestrator.results.outcome import Outcome
from orchestrator.results.ranking import LEADERS, Candidate, Ranking, by_subset
from orchestrator.results.warnings import beside_reference, weakness
from orchestrator.store.folder import BEST, REPORT, RESULTS, SweepFolder
from orchestrator.terminal import format_table
from trainables.contest.objective import Objective
from trainables.support.wording import counted

_LISTED_FAILURES = 10
_WIDTH = 120


def format_outcome(outcome: Outcome) -> str:
    return "\n\n".join(filter(None, [format_findings(outcome), _next_steps(outcome)]))


def format_findings(outcome: Outcome) -> str:
    folder = outcome.folder
    plan = outcome.plan
    study = outcome.study
    objective = plan.objective
    sweep = outcome.rankings["sweep"]
    final = outcome.rankings.get("final")
    warnings = [f"Warning: {warning}" for warning in outcome.warnings]
    blocks = list(warnings)
    if sweep.candidates:
        blocks.append(_wrapped(DEFINITIONS))
    if outcome.screening_note:
        blocks.append(outcome.screening_note)
    if sweep.candidates:
        rows = _ablation(sweep) if study.leaves_one_out else _leaders(sweep, study.is_large, outcome.winner)
        title = f"Sweep: {len(sweep.candidates)} candidates on {_seeds(sweep)}, ranked by {objective}"
        blocks.append(f"{title}\n{_table(rows, sweep, objective)}")
    if study.compares_weighters and sweep.candidates:
        blocks.append(_weighters(folder, sweep))
    if outcome.front:
        front = [(candidate.method, candidate) for candidate in outcome.front]
        blocks.append(f"Pareto front of {' and '.join(objective.metrics)}\n{_table(front, sweep, objective)}")
    if final and final.candidates:
        table = _table([(c.method, c) for c in outcome.contenders], final, objective)
        blocks.append(f"Final: trained again on {_seeds(final, 'fresh ')}; quote these\n{table}")
    if failures := outcome.failures:
        blocks.append("\n  ".join([f"{len(failures)} failed:", *failures[:_LISTED_FAILURES]]))
    if outcome.winner:
        title = f"Winner: {outcome.winner.method} with {outcome.winner.calibrator}"
        blocks.append("\n".join([title, *map(_wrapped, [advice(outcome), *evidence(outcome)])]))
        if (own := outcome.quoted) and (comparison := beside_reference(outcome.identity, own)):
            blocks.append("\n".join(filter(None, [comparison, weakness(outcome.identity, own)])))
        if warnings:
            blocks.append("Read the warnings above before you rely on that.")
    return "\n\n".join(blocks)


def _next_steps(outcome: Outcome) -> str:
    folder, plan = outcome.folder, outcome.plan
    name = quote(str(folder))
    steps = [f"Report:        {folder}/{REPORT}" if plan.complete else f"Report:        peacock report {name}"]
    steps += [f"Every score:   {folder}/{RESULTS}", f"Compare runs:  peacock ui {name}"]
    if outcome.has_bundle:
        steps.append(f"Use the model: peacock predict {quote(f'{folder}/{BEST}')} INPUT")
    return "\n".join(steps)


def _leaders(ranking: Ranking, only_best: bool, winner: Candidate | None) -> list[tuple[str, Candidate]]:
    return [(c.method, c) for c in ranking.leaders(LEADERS if only_best else None, winner)]


def _ablation(ranking: Ranking) -> list[tuple[str, Candidate]]:
    """The full set and each leave-one-out, with no calibrator but one that is a component, and other learners."""
    subsets = by_subset(ranking.candidates, otherwise="none")
    everything = frozenset().union(*subsets)
    others = [candidate for candidate in ranking.methods() if not candidate.is_network]
    rows = []
    for candidate in ranking.candidates:
        missing = everything - set(candidate.active)
        if candidate is ranking.baseline or candidate in others:
            rows.append((candidate.method, candidate))
        elif len(missing) <= 1 and candidate is subsets.get(frozenset(candidate.active)):
            rows.append((f"without {min(missing)}" if missing else "all", candidate))
    return rows


def _table(rows: Sequence[tuple[str, Candidate]], ranking: Ranking, objective: Objective) -> str:
    reported = [split for split in ("test", "shift") if split in rows[0][1].scores]
    header = ["method", "calibrator", *(f"val {metric}" for metric in objective.metrics)]
    header += [name for split in reported for name in (f"{split} acc", "NLL", "ECE")]
    lines = []
    for name, candidate in rows:
        line = [name if ranking.is_eligible(candidate) else f"{name} *", candidate.calibrator]
        line += [f"{value:.4f}" for value in objective.values(candidate.scores)]
        for split in reported:
            line += [shown(candidate.scores[split][metric], metric) for metric in QUOTED]
        lines.append(line)
    table = format_table(header, lines, left=2)
    objections = dict.fromkeys(filter(None, (ranking.objection(candidate) for _, candidate in rows)))
    return f"{table}\n* cannot win: {'; or '.join(objections)}" if objections else table


def _weighters(folder: SweepFolder, ranking: Ranking) -> str:
    rows = []
    for candidate in ranking.methods():
        learned = LearnedWeights.of(folder, candidate.records)
        if candidate.is_network and learned.seconds_an_epoch:
            weights = (f"{term} {fmean(values):.2f}" for term, values in learned.by_term.items())
            weighter = candidate.learner.recipe.weighter
            seconds = f"{fmean(learned.seconds_an_epoch):.2f}"
            rows.append([weighter.name if weighter else candidate.method, ", ".join(weights), seconds])
    return format_table(["weighter", "mean weights in the last epoch", "seconds an epoch"], rows, left=2)


def _wrapped(text: str) -> str:
    return textwrap.fill(text, _WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)


def _seeds(ranking: Ranking, adjective: str = "") -> str:
    return counted(max(len(candidate.records) for candidate in ranking.candidates), f"{adjective}seed")
