"""Finds the candidates that the validation data cannot tell from the best."""

import math
from dataclasses import replace

from orchestrator.results.comparisons import COMPARED, Comparisons
from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions
from orchestrator.results.ranking import Candidate, Ranking
from trainables.contest.objective import Objective

_CONTENDERS = 30
_LEADERS = 3
_NEGLIGIBLE = 0.005
"""As a share of the score. A smaller gain is not worth a more complex model, however sure it is."""


def with_ties(saved: SavedPredictions, outcome: Outcome) -> Outcome:
    """Settles the winner, unless the plan has one, and how sure its differences from the baseline are."""
    tied = outcome.plan.tied or tied_with_best(saved, outcome.verdict.deciding, outcome.plan.objective)
    verdict = replace(outcome.verdict, tied=tied)
    decided = replace(outcome, verdict=verdict)
    margins = {}
    if verdict.winner and verdict.baseline and verdict.winner is not verdict.baseline:
        for split in outcome.reported:
            intervals = Comparisons.on(saved, split, COMPARED).between(verdict.winner, verdict.baseline)
            margins[split] = {name: own.reach for name, own in intervals.items() if math.isfinite(own.reach)}
    harm = harm_margin(saved, decided.shipped_alone) if verdict.winner else None
    settled = {"winner": verdict.winner and verdict.winner.name, "tied": tied, "margins": margins, "harm_margin": harm}
    return replace(decided, plan=outcome.plan.model_copy(update=settled))


def harm_margin(saved: SavedPredictions, shipped: Candidate) -> float | None:
    reach = Comparisons.on(saved, "test", ["nll"]).between(shipped, shipped.under("none"))["nll"].reach
    return reach if math.isfinite(reach) else None


def tied_with_best(saved: SavedPredictions, ranking: Ranking, objective: Objective) -> tuple[tuple[str, str], ...]:
    """Each as its method and calibrator, the best included. The leaders and the baseline's forms are tested.

    Noise alone makes a tie, so one that scores worse than the baseline must also be tied through the baseline.
    """
    best = ranking.best
    metric = objective.metrics[0]
    if best is None:
        return ()
    comparisons = Comparisons(saved, objective.weights, [metric])
    candidates = ranking.candidates
    baseline = ranking.baseline
    ranks = {candidate.name: rank for rank, candidate in enumerate(candidates)}

    negligible = _NEGLIGIBLE * objective.values(best.scores)[0]
    # A best whose seeds differ much is tied with anything, so the next methods are asked too.
    leaders = ranking.methods()[:_LEADERS]

    def is_tied(rank: int, candidate: Candidate) -> bool:
        pairs = [(candidate, leader) for leader in leaders if ranks[leader.name] < rank]
        if baseline and rank > ranks[baseline.name]:
            pairs += [(candidate, baseline), (baseline, best)]
        intervals = (comparisons.between(*pair)[metric] for pair in pairs)
        return ranking.is_eligible(candidate) and all(abs(own.estimate) <= own.margin + negligible for own in intervals)

    def is_tested(rank: int, candidate: Candidate) -> bool:
        return rank < _CONTENDERS or candidate is baseline or candidate.is_cross_entropy

    tested = (pair for pair in enumerate(candidates) if is_tested(*pair))
    return tuple(candidate.name for rank, candidate in tested if candidate is best or is_tied(rank, candidate))
