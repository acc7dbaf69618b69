"""Which class to name, where some mistakes matter more than others."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from trainables.data.layouts.labels import class_named
from trainables.errors import InputError

ByClass = str | Mapping[Any, float]
"""A number for some of the classes: ``{"fraud": 20}``, or as on the command line, ``fraud=20``."""
_ASSIGNMENT = re.compile(r"(.+?)=([^=,]*)(?:,|$)", re.DOTALL)
"""A class's name may hold either sign, as ``<=50K`` does."""


@dataclass(frozen=True)
class Costs:
    """Naming a class risks missing each of the others, so the least expected cost is the greatest cost at stake."""

    of_missing: np.ndarray

    @classmethod
    def parse(cls, given: ByClass, classes: Sequence[str]) -> Self:
        form = "Write --costs as CLASS=COST, such as fraud=20,refund=2.5 (in Python, costs={'fraud': 20})."
        if isinstance(given, str) and not _ASSIGNMENT.sub("", given).strip():
            pairs = _ASSIGNMENT.findall(given)
        elif hasattr(given, "items"):
            pairs = list(given.items())
        else:
            raise InputError(form)
        costs: dict[int, float] = {}
        for name, value in pairs:
            if (index := class_named(name, classes)) in costs:
                raise InputError(f"--costs names '{classes[index]}' twice. Drop one.")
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
