"""What a sweep optimises, and on which split."""

import math
from collections.abc import Sequence
from typing import Literal

from trainables.metrics.names import CALIBRATION_ERRORS, Scores
from trainables.parts.options import Strict

BASELINE = "ce"
"""The method that every other is held against."""
PRICE = 0.0015
"""The share of the score that each doubling of what must be served has to gain."""
_ERRATIC_RATIO = 1.5
_ERRATIC_NATS = 0.05


class Objective(Strict):
    """The type of ``split`` is what keeps test data out of every choice."""

    metrics: tuple[str, ...]
    split: Literal["val", "val_shift"]
    accuracy_margin: float
    share: float = 1
    """Of ``split`` in a score. The rest is that of ``val``."""
    clean_margin: float | None = None
    """By what share a winner's NLL may exceed the baseline's, on ``val`` and on ``val_shift``."""

    @property
    def weights(self) -> dict[str, float]:
        return {self.split: 1} if self.share == 1 else {"val": 1 - self.share, self.split: self.share}

    @property
    def guards_accuracy(self) -> bool:
        """A model that predicts the class prior has no calibration error, so accuracy must then be checked."""
        return self.clean_margin is not None or any(metric in CALIBRATION_ERRORS for metric in self.metrics)

    @property
    def where(self) -> str:
        if self.share == 1:
            return self.split
        return "val and val_shift" if self.share == 0.5 else f"val and val_shift ({self.share:.0%})"

    def value(self, scores: Scores, metric: str) -> float:
        return sum(weight * scores[split][metric] for split, weight in self.weights.items())

    def values(self, scores: Scores) -> tuple[float, ...]:
        return tuple(self.value(scores, metric) for metric in self.metrics)

    def costs(self, scores: Scores) -> tuple[float, ...]:
        """The values, signed so that lower is better."""
        pairs = zip(self.metrics, self.values(scores), strict=True)
        return tuple(-value if metric == "accuracy" else value for metric, value in pairs)

    def accuracy_shortfall(self, scores: Scores, baseline: Scores) -> float:
        """Positive for a candidate that the accuracy margin rules out, on clean data or on the objective's."""
        lost = max(
            baseline["val"]["accuracy"] - scores["val"]["accuracy"],
            self.value(baseline, "accuracy") - self.value(scores, "accuracy"),
        )
        return lost - self.accuracy_margin - 1e-12 if self.guards_accuracy else 0.0

    def objection(self, scores: Scores, baseline: Scores) -> str | None:
        """The harm that rules a candidate out, if there is one."""
        if self.accuracy_shortfall(scores, baseline) > 0:
            return f"accuracy more than {self.accuracy_margin:g} below the baseline's"
        if self.clean_margin is not None and scores["val"]["nll"] > (1 + self.clean_margin) * baseline["val"]["nll"]:
            return f"NLL on clean data over {1 + self.clean_margin:g} times the baseline's"
        return None

    def veto(self, scores: Scores, by_seed: Sequence[Scores], baseline: Scores) -> str | None:
        """Why a candidate must not ship as it is, though it may go on to a stage where an extra could mend it."""
        if self.clean_margin is not None and self.weights.get("val_shift"):
            limit = 1 + self.clean_margin
            if scores["val_shift"]["nll"] > limit * baseline["val_shift"]["nll"]:
                return f"NLL on shifted data over {limit:g} times the baseline's"
        if len(by_seed) > 1:
            best, *_, worst = sorted(self.value(own, "nll") for own in by_seed)
            if worst > _ERRATIC_RATIO * best + _ERRATIC_NATS:
                return f"seeds whose NLL ranges from {best:.3f} to {worst:.3f}"
        return None

    def __str__(self) -> str:
        return f"{self.metrics[0]} on {self.where}"


def lower_front(points: Sequence[tuple[float, ...]]) -> list[int]:
    """The indices of the points that no other beats on every coordinate, in order of the first."""
    front: list[int] = []
    for index in sorted(range(len(points)), key=points.__getitem__):
        if not any(all(a <= b for a, b in zip(points[rival], points[index], strict=True)) for rival in front):
            front.append(index)
    return front


def usual_margins(rows: int) -> tuple[float, float]:
    """Of accuracy and of NLL: a small real loss, and what chance adds between equals on so many validation rows."""
    return round(0.005 + 0.5 / math.sqrt(rows), 3), round(0.01 + 1.5 / math.sqrt(rows), 2)
