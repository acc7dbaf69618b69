"""The one rule by which a sweep, ``calibrate`` and a new site choose: the simplest that no leader clearly beats.

What counts as clearly depends on what the leader costs more. Another way of training is one of many tried, and is
dearer to train or to serve, so it must win by a 95% margin. Another calibrator of the same model is free, so a
standard error will do. The incumbent counts as the simplest: the baseline's temperature in a sweep, a bundle's own
calibrator at a new site, and otherwise the scores as they were given.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

from torch import Tensor

from trainables.contest.bootstrap import Interval
from trainables.contest.comparing import Comparisons
from trainables.contest.entrants import Entrant
from trainables.contest.objective import Objective
from trainables.metrics.bounds import Estimate

_CONTENDERS = 30
_LEADERS = 3
_NEGLIGIBLE = 0.005
"""As a share of the score. A smaller gain is not worth a more complex model, however sure it is."""
_ONE_STANDARD_ERROR = 0.8413
_MIN_GAIN = 3.0
"""In nats over all independent held-out rows, so the labels must be 20 times as likely. A standard error alone is
fooled by a few rows that hold none of the model's rare mistakes."""


def choose(
    entrants: Iterable[Entrant], sources: Mapping[str, Tensor], objective: Objective
) -> tuple[Entrant, list[Entrant]]:
    """The winner, and the entrants that are tied with the best. ``sources`` gives each row's group, by split.

    The cheapest of the tied gives the way of training. Nats measure only an NLL, so under any other objective it gives
    the calibrator too.
    """
    metric = objective.metrics[0]
    ranked = sorted(entrants, key=lambda entrant: (not entrant.is_eligible, objective.costs(entrant.scores)))
    comparisons = Comparisons(sources, objective.weights, [metric])
    negligible = _NEGLIGIBLE * objective.values(ranked[0].scores)[0]
    tied = tied_with_best(ranked, lambda *pair: comparisons.margins(*pair)[metric], negligible)
    cheapest = min(tied, key=lambda entrant: entrant.cost)
    if metric != "nll" or not cheapest.is_eligible:
        return cheapest, tied

    calibrated = [entrant for entrant in ranked if entrant.method == cheapest.method and entrant.is_eligible]
    best = comparisons.row_nll(calibrated[0])
    groups = comparisons.resampling.source_of_row
    unbeaten = (own for own in calibrated if not is_clearly_worse(comparisons.row_nll(own), best, groups))
    return min(unbeaten, key=lambda entrant: (entrant.complexity, entrant.calibrator)), tied


def tied_with_best(
    ranked: Sequence[Entrant], difference: Callable[[Entrant, Entrant], Interval], negligible: float
) -> list[Entrant]:
    """Of entrants that are ``ranked`` best first. The leaders and the baseline's forms are tested.

    Noise alone makes a tie. So the next two methods are asked too, in case the best one's seeds differ much, and an
    entrant that scores worse than the baseline must also be tied through the baseline.
    """
    best = ranked[0]

    def is_tied(entrant: Entrant, above: Sequence[Entrant]) -> bool:
        leaders: dict[str, Entrant] = {}
        for rival in above:
            leaders.setdefault(rival.method, rival)
        pairs = [(entrant, leader) for leader in list(leaders.values())[:_LEADERS]]
        if baseline := next((rival for rival in above if rival.is_baseline), None):
            pairs += [(entrant, baseline), (baseline, best)]
        return all(abs(own.estimate) <= own.margin + negligible for own in (difference(*pair) for pair in pairs))

    return [best] + [
        entrant
        for rank, entrant in enumerate(ranked[1:], 1)
        if entrant.is_eligible and (rank < _CONTENDERS or entrant.is_plain) and is_tied(entrant, ranked[:rank])
    ]


def is_clearly_worse(nll: Tensor, other: Tensor, groups: Tensor) -> bool:
    """By enough to choose: a standard error, or a little more where it is from few groups."""
    excess = Estimate.mean_of_rows((nll - other).numpy(), groups.numpy())
    return bool(excess.value * excess.examples > _MIN_GAIN and excess.value > excess.margin(_ONE_STANDARD_ERROR))


def is_surely_worse(nll: Tensor, other: Tensor, groups: Tensor) -> bool:
    """By enough to claim: the 95% interval of the difference lies above zero."""
    excess = (nll - other).numpy()
    low, _ = Estimate.mean_of_rows(excess, groups.numpy()).bounds(excess.min(), excess.max())
    return bool(low > 0) and is_clearly_worse(nll, other, groups)
