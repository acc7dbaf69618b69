"""Which class to name, where some mistakes matter more than others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from trainables.data.layouts.labels import ByClass, by_class
from trainables.errors import InputError


@dataclass(frozen=True)
class Costs:
    """Naming a class risks missing each of the others, so the least expected cost is the greatest cost at stake."""

    of_missing: np.ndarray

    @classmethod
    def parse(cls, given: ByClass, classes: Sequence[str]) -> Self:
        form = "Write --costs as CLASS=COST, such as fraud=20,refund=2.5 (in Python, costs={'fraud': 20})."
        costs: dict[int, float] = {}
        for index, value in by_class(given, classes, "--costs", form).items():
            try:
                costs[index] = float(value)
            except (TypeError, ValueError):
                costs[index] = math.nan
            if not 0 < costs[index] < math.inf:
                raise InputError(f"The cost of missing '{classes[index]}' must be above 0, and is '{value}'. {form}")
        return cls(np.array([costs.get(index, 1.0) for index in range(len(classes))]))

    def choose(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities * self.of_missing).argmax(1)

    @property
    def overruled_up_to(self) -> float:
        """Above this confidence, it names the likeliest class."""
        least, most = self.of_missing.min(), self.of_missing.max()
        return 0.0 if least == most else float(most / (most + least))


@dataclass(frozen=True)
class Threshold:
    """The positive class where its probability reaches ``least``, and otherwise the likeliest of the others."""

    positive: int
    least: float

    def choose(self, probabilities: np.ndarray) -> np.ndarray:
        others = np.where(np.arange(probabilities.shape[1]) == self.positive, -1, probabilities)
        return np.where(probabilities[:, self.positive] >= self.least, self.positive, others.argmax(1))

    @property
    def overruled_up_to(self) -> float:
        return max(self.least, 1 - self.least)


Rule = Costs | Threshold
