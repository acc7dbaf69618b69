"""What a sweep, or ``peacock status``, prints at the end."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from shlex import quote
from statistics import fmean

from orchestrator.report.summary import LearnedWeights
from orchestrator.report.table import shown
from orchestrator.report.verdict import verdict_of
from orchestrator.results.outcome import Outcome
from orchestrator.results.ranking import Candidate, Ranking, by_subset
from orchestrator.store.folder import REPORT
from orchestrator.terminal import COLUMNS
from orchestrator.terminal.ending import Ending, SmallTable
from trainables.support.wording import counted

_LEADERS = 4
_CAUSES = 3
_WINNER, _BASELINE = " (winner)", " (baseline)"
_METRICS = {"accuracy": "acc", "nll": "NLL", "ece": "ECE"}
_Rows = Sequence[tuple[str, Candidate]]


def format_outcome(outcome: Outcome, state: str = "") -> str:
    """``state`` goes before the verdict."""
    ending = _ending(outcome)
    return str(replace(ending, verdict=[state, *ending.verdict]))


def format_findings(outcome: Outcome) -> str:
    """For a sweep whose folder is not kept."""
    return str(replace(_ending(outcome), places={}, next_step="", command="", rest="A sweep's report has it in full."))


def _ending(outcome: Outcome) -> Ending:
    verdict, folder = verdict_of(outcome), outcome.folder
    headline = f"{'Warning: ' * bool(outcome.doubts)}{verdict.headline} {verdict.makeup}"
    report = quote(f"{folder}/{REPORT}") if outcome.plan.complete else f"peacock report {quote(str(folder))}"
    return Ending(
        verdict=[headline, *(f"{question} {answer}" for question, answer in verdict.answers.items())],
        warnings=[*(f"Warning: {warning}" for warning in verdict.warnings), *_failures(outcome.failures)],
        tables=[_table(outcome)] if outcome.winner else [],
        places={"Report": report, "Compare runs": f"peacock ui {quote(str(folder))}"},
        next_step=verdict.next_step,
        command=verdict.command,
    )


def _failures(failures: Sequence[str]) -> Iterator[str]:
    """One example of each of the commonest causes."""
    by_cause: dict[str, list[str]] = {}
    for line in failures:
        by_cause.setdefault(re.sub(r"\d+", "", re.sub(r".*?, trial \w+\)", "", line, count=1)), []).append(line)
    causes = sorted(by_cause.values(), key=len, reverse=True)
    for number, (first, *others) in enumerate(causes[:_CAUSES]):
        total = f"{len(failures):,} failed{f', for {len(causes):,} causes' * (len(causes) > _CAUSES)}. " * (not number)
        alike = f" (and {len(others):,} more like it)" * bool(others)
        yield total + textwrap.shorten(first, 3 * COLUMNS // 2, placeholder=" ...") + alike


def _table(outcome: Outcome) -> SmallTable:
    """The one that answers the study's question."""
    study, sweep, objective = outcome.study, outcome.rankings["sweep"], outcome.plan.objective
    if study.compares_weighters and (weighters := _weighters(outcome, sweep)).rows:
        return weighters
    if study.leaves_one_out and (rows := _ablation(sweep)):
        return _scores(outcome, sweep, rows, f"Each left out, ranked by {objective}")
    if outcome.front:
        front = [(candidate.method, candidate) for candidate in outcome.front]
        return _scores(outcome, sweep, front, f"Pareto front of {' and '.join(objective.metrics)}")
    ranking = outcome.deciding
    leaders = ranking.leaders(_LEADERS if study.is_large else None, outcome.winner)
    return _scores(outcome, ranking, [(c.method, c) for c in leaders], f"Ranked by {objective}")


def _scores(outcome: Outcome, ranking: Ranking, rows: _Rows, title: str) -> SmallTable:
    objective = outcome.plan.objective
    splits = outcome.reported[:2]
    header = ["method", "calibrator", *(f"val {metric}" for metric in objective.metrics)]
    header += [f"{f'{split} ' * (metric == 'accuracy')}{name}" for split in splits for metric, name in _METRICS.items()]
    cells = [
        [
            name + _role(outcome, ranking, candidate),
            candidate.calibrator,
            *(f"{value:.4f}" for value in objective.values(candidate.scores)),
            *(shown(candidate.scores[split][metric], metric) for split in splits for metric in _METRICS),
        ]
        for name, candidate in rows
    ]
    if outcome.identity.references:
        best = min(outcome.identity.references, key=lambda reference: reference.nll)
        figures = [shown(getattr(best, metric), metric) for metric in _METRICS]
        row = [best.name, "(reference)", *[""] * len(objective.metrics), *figures]
        cells.append(row + [""] * (len(header) - len(row)))
    is_fresh = ranking is outcome.rankings.get("final")
    seeds = counted(max(len(own.records) for own in ranking.candidates), "fresh seed" if is_fresh else "seed")
    caption = f"{_winner(outcome)} {title}, with {seeds} for each network."
    if (first := rows[0][1]) is outcome.deciding.best and first is not outcome.winner and ranking.is_eligible(first):
        caption += " The first row leads by no more than chance or its size would explain."
    if outcome.winner and outcome.winner.is_network and not outcome.final:
        caption += " No fresh seeds have confirmed it, so luck flatters its val score."
    if outcome.screening_note and not is_fresh:
        caption += f" {outcome.screening_note}"
    if objections := dict.fromkeys(filter(None, (ranking.objection(candidate) for _, candidate in rows))):
        caption += f" Some are barred for: {'; or '.join(list(objections)[:2])}."
    leading = [number for number, row in enumerate(cells) if row[0].endswith((_WINNER, _BASELINE))]
    return SmallTable(caption, header, cells, labels=2, leading=leading)


def _winner(outcome: Outcome) -> str:
    assert outcome.winner is not None
    return f"Winner{' so far' * (not outcome.plan.complete)}: {' with '.join(outcome.winner.name)}."


def _role(outcome: Outcome, ranking: Ranking, candidate: Candidate) -> str:
    if outcome.winner and candidate.name == outcome.winner.name:
        return _WINNER
    return _BASELINE if candidate is ranking.baseline else "" if ranking.is_eligible(candidate) else " (barred)"


def _ablation(ranking: Ranking) -> _Rows:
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


def _weighters(outcome: Outcome, ranking: Ranking) -> SmallTable:
    objective = outcome.plan.objective
    rows = []
    for candidate in ranking.methods():
        learned = LearnedWeights.of(outcome.folder, candidate.records)
        if candidate.is_network and learned.seconds_an_epoch:
            weighter = candidate.learner.recipe.weighter
            rows.append(
                [
                    weighter.name if weighter else candidate.method,
                    ", ".join(f"{term} {fmean(values):.2f}" for term, values in learned.by_term.items()),
                    f"{fmean(learned.seconds_an_epoch):.2f}",
                    f"{objective.values(candidate.scores)[0]:.4f}",
                    shown(candidate.scores["test"]["ece"], "ece"),
                ]
            )
    header = [
        "weighter",
        "mean weights in the last epoch",
        "seconds an epoch",
        f"val {objective.metrics[0]}",
        "test ECE",
    ]
    return SmallTable(f"{_winner(outcome)} The weighters, ranked by {objective}.", header, rows, labels=2)
