"""What a finished sweep leads with in MLflow: the winner, the baseline and the other contenders, by a few metrics."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from orchestrator.results.outcome import Outcome
from orchestrator.results.ranking import Candidate
from trainables.metrics.names import COMPARED, DETECTION, Scores
from trainables.support.cache import digest

_LONGEST_NAME = 80


@dataclass(frozen=True)
class Row:
    """One trial's place in the comparison."""

    calibrator: str
    metrics: dict[str, float]
    is_winner: bool
    is_baseline: bool


@dataclass(frozen=True)
class Comparison:
    rows: dict[str, Row]
    """By trial: the shipped one, the baseline's seeds, and then the other contenders' by rank."""
    of_winner: dict[str, float]
    of_baseline: dict[str, float]
    """The means over its seeds."""
    tags: dict[str, str]
    """The parent's."""

    @classmethod
    def of(cls, outcome: Outcome) -> "Comparison":
        winner, baseline = outcome.winner, outcome.baseline
        tags = {"winner": _named(winner), "baseline": _named(baseline)}
        if winner is None:
            return cls({}, {}, {}, tags)
        names = {split: split for split in outcome.reported}
        names |= {split: f"shift/{name}" for split, name in _legal(outcome.shifts, "shift/").items()}
        baseline_keys = [record.key for record in baseline.records] if baseline else []
        rows: dict[str, Row] = {}
        for candidate in filter(None, [outcome.shipped_alone, baseline, winner, *outcome.contenders]):
            for record, scores in zip(candidate.records, candidate.by_seed, strict=True):
                row = Row(candidate.calibrator, _metrics(scores, names), not rows, record.key in baseline_keys)
                rows.setdefault(record.key, row)
        of_winner = _metrics(outcome.shipped_alone.scores, names)
        for rare, name in _legal(outcome.plan.detection).items():
            where = {split: f"{place}/{name}" for split, place in names.items()}
            of_winner |= _metrics(outcome.plan.detection[rare], where, DETECTION)
        return cls(rows, of_winner, _metrics(baseline.scores, names) if baseline else {}, tags)


def _named(candidate: Candidate | None) -> str:
    return " with ".join(candidate.name) if candidate else ""


def _metrics(scores: Scores, names: Mapping[str, str], metrics: Collection[str] = COMPARED) -> dict[str, float]:
    """``names`` has what MLflow calls each split."""
    return {
        f"{name}/{metric}": scores[split][metric]
        for split, name in names.items()
        for metric in metrics
        if metric in scores.get(split, {})
    }


def _legal(names: Iterable[str], prefix: str = "") -> dict[str, str]:
    """The user's names in the characters that MLflow allows. Those that would then be confused get a suffix."""
    legal: dict[str, str] = {}
    taken = set()
    for name in names:
        own = re.sub(r"[^\w.\- ]|^\.*$", "_", name.removeprefix(prefix))[:_LONGEST_NAME]
        legal[name] = f"{own}-{digest(name)[:6]}" if own.casefold() in taken else own
        taken.add(own.casefold())
    return legal
