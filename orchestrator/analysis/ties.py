"""Finds the candidates that the validation data cannot tell from the best."""

from dataclasses import replace

from orchestrator.analysis.intervals import Comparisons
from orchestrator.analysis.predictions import SavedPredictions
from orchestrator.selection import Ranking, Verdict
from search_spaces.objective import Objective

_CONTENDERS = 30


def with_ties(saved: SavedPredictions, verdict: Verdict, objective: Objective) -> Verdict:
    return replace(verdict, tied=tied_with_best(saved, verdict.deciding, objective))


def tied_with_best(saved: SavedPredictions, ranking: Ranking, objective: Objective) -> tuple[tuple[str, str], ...]:
    """Each as its method and calibrator, the best included. The leaders and the baseline are tested."""
    best, metric = ranking.best, objective.metrics[0]
    if best is None:
        return ()
    comparisons = Comparisons(saved, objective.split, [metric])
    return tuple(
        candidate.name
        for rank, candidate in enumerate(ranking.candidates)
        if (rank < _CONTENDERS or candidate is ranking.baseline)
        and (
            candidate is best
            or (ranking.is_eligible(candidate) and comparisons.between(candidate, best)[metric].holds_zero)
        )
    )
