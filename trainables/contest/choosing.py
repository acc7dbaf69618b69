"""The one rule by which a sweep, ``calibrate`` and a new site choose: the best expected score, at a price for size.

A held-out score is partly luck, so what one would use without a contest starts ahead of each rival, by about as much
as chance shows between the two. Among one model's calibrators that is the incumbent, and then the simpler one. Among
methods it is the favourite. None of this claims that the winner is better, which takes an interval that excludes zero.
"""

import math
from collections.abc import Iterable, Mapping, Sequence

from torch import Tensor

from trainables.contest.comparing import Comparisons
from trainables.contest.entrants import Entrant
from trainables.contest.objective import PRICE, Objective
from trainables.metrics.bounds import Estimate

HEAD_START = 1.0
"""The favourite's, in standard errors of a rival's paired difference from it."""
_LONGEST_START = 0.1
"""As a share of the NLL. A few huge losses of the favourite's own swell the standard error as much as its score."""
_METHODS = 10
_TESTED_FOR_TIES = 30
_NEGLIGIBLE = 0.005
"""As a share of the score. A smaller difference is a tie, however sure it is."""
_ONE_STANDARD_ERROR = 0.8413
_MIN_GAIN = 3.0
"""In nats over all independent held-out rows, so the labels must be 20 times as likely. A standard error alone is
fooled by a few rows that hold none of the model's rare mistakes."""
_WORST_ROW = 20.0
"""In nats. One far greater loss swells the standard error as much as the mean, and would hide all other evidence."""


def choose(
    entrants: Iterable[Entrant], sources: Mapping[str, Tensor], objective: Objective
) -> tuple[Entrant, list[Entrant]]:
    """The winner, and the entrants that are tied with the best. ``sources`` gives each row's group, by split.

    An entrant that is not eligible wins only if none is.
    """
    ranked = sorted(entrants, key=lambda entrant: objective.costs(entrant.scores))
    eligible = [entrant for entrant in ranked if entrant.is_eligible]
    if not eligible:
        return ranked[0], ranked[:1]
    comparisons = Comparisons(sources, objective.weights, objective.metrics[:1])
    leaders = list(dict.fromkeys(entrant.method for entrant in eligible))[:_METHODS]
    contenders = [entrant for entrant in eligible if entrant.method in leaders or entrant.is_favourite]
    if objective.metrics[0] == "nll":  # nats measure no other score
        methods = dict.fromkeys(entrant.method for entrant in contenders)
        contenders = [_calibrated([own for own in eligible if own.method == name], comparisons) for name in methods]
    return _best_expected(contenders, comparisons, objective), _tied(eligible, comparisons, objective)


def is_clearly_worse(nll: Tensor, other: Tensor, groups: Tensor) -> bool:
    """By enough to choose: a standard error, or a little more where it is from few groups."""
    differences = (nll - other).numpy()
    excesses = (Estimate.mean_of_rows(rows, groups.numpy()) for rows in (differences, differences.clip(max=_WORST_ROW)))
    return any(own.value * own.examples > _MIN_GAIN and own.value > own.margin(_ONE_STANDARD_ERROR) for own in excesses)


def is_surely_worse(nll: Tensor, other: Tensor, groups: Tensor) -> bool:
    """By enough to claim: the 95% interval of the difference lies above zero."""
    excess = (nll - other).numpy()
    low, _ = Estimate.mean_of_rows(excess, groups.numpy()).bounds(excess.min(), excess.max())
    return bool(low > 0) and is_clearly_worse(nll, other, groups)


def _calibrated(forms: Sequence[Entrant], comparisons: Comparisons) -> Entrant:
    """Of one method's calibrators, best first: the simplest that the best does not clearly beat."""
    best = comparisons.row_nll(forms[0])
    groups = comparisons.resampling.source_of_row
    simplest_first = sorted(forms, key=lambda entrant: (entrant.complexity, entrant.calibrator))
    return next(own for own in simplest_first if not is_clearly_worse(comparisons.row_nll(own), best, groups))


def _best_expected(contenders: Sequence[Entrant], comparisons: Comparisons, objective: Objective) -> Entrant:
    metric = objective.metrics[0]
    favourite = min(contenders, key=lambda entrant: (not entrant.is_favourite, entrant.cost))

    def expected(entrant: Entrant) -> float:
        score = objective.costs(entrant.scores)[0]
        if entrant is favourite:
            return score
        handicap = HEAD_START * comparisons.errors(entrant, favourite)[metric]
        if metric == "nll":
            handicap = min(handicap, _LONGEST_START * score)
        doublings = math.log2(entrant.size / favourite.size) + (entrant.cost > favourite.cost)
        return score + handicap + PRICE * abs(score) * doublings

    return min(contenders, key=lambda entrant: (expected(entrant), entrant.cost))


def _tied(ranked: Sequence[Entrant], comparisons: Comparisons, objective: Objective) -> list[Entrant]:
    """The best, and those of the leaders and the baseline that are behind it by no more than their 95% margin."""
    best, *others = ranked
    negligible = _NEGLIGIBLE * objective.values(best.scores)[0]
    tested = (own for rank, own in enumerate(others, 1) if rank < _TESTED_FOR_TIES or own.is_baseline)
    differences = ((own, comparisons.margins(own, best)[objective.metrics[0]]) for own in tested)
    return [best, *(own for own, behind in differences if abs(behind.estimate) <= behind.margin + negligible)]
