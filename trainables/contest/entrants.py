"""What takes part in a contest: a way to get a model, with a calibrator, known only by its held-out predictions."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from trainables.calibrators.base import Predictions
from trainables.metrics.evaluation import Outcomes, Scorer
from trainables.metrics.names import METRICS, Scores, mean_scores

INCUMBENT = -2
"""The complexity of the calibrator that one would use without a contest. It comes first, and stays unless beaten."""


@dataclass(frozen=True)
class HeldOut:
    """One model's calibrated predictions. A split is read only when it is asked for, since a sweep has hundreds."""

    model: Hashable
    """The same for every calibrator of this model."""
    scores: Scores
    outcomes: Callable[[str], Outcomes]
    predictions: Callable[[str], Predictions] | None = None
    """Only for comparing by a metric in ``NEED_LOGITS``."""

    @classmethod
    def of(cls, model: Hashable, splits: Mapping[str, Predictions], metrics: Sequence[str] = METRICS) -> Self:
        """From predictions in memory."""
        scorers = {name: Scorer.of(own.logits, own.labels, metrics) for name, own in splits.items()}
        scores = {name: {metric: float(own.score(metric)) for metric in metrics} for name, own in scorers.items()}
        outcomes = {name: own.outcomes for name, own in scorers.items()}
        return cls(model, scores, outcomes.__getitem__, splits.__getitem__)


@dataclass(frozen=True, eq=False)
class Entrant:
    method: str
    calibrator: str
    seeds: tuple[HeldOut, ...]
    """An ensemble has one in all."""
    members: tuple["Entrant", ...] = ()
    """Of an ensemble: for each seed, the entrant whose model of that seed it holds."""
    cost: tuple[int, ...] = ()
    """Of training it, lowest first. To cost more than the favourite has the price of one doubling in size."""
    size: float = 1
    """Of what must be served, in any unit."""
    complexity: int = 0
    """Of its calibrator."""
    keeps_predictions: bool = False
    """Whether its calibrator never changes the likeliest class."""
    is_eligible: bool = True
    is_baseline: bool = False
    is_favourite: bool = False
    """Whether its method is the one to expect most of before any row is seen. Without one, the simplest is."""

    @property
    def name(self) -> tuple[str, str]:
        return self.method, self.calibrator

    @cached_property
    def scores(self) -> Scores:
        """The means over the seeds."""
        return mean_scores([seed.scores for seed in self.seeds])
