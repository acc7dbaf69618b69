"""Made-up samples of two classes, with the kinds of dependence that real held-out data has."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.special import expit, logit, ndtr

from trainables.calibrators.base import Predictions

_ENDLESS = 1_000_000


@dataclass(frozen=True)
class Sample:
    log_odds: np.ndarray
    """The true ones: a model that gives these is perfectly calibrated."""
    is_positive: np.ndarray
    groups: np.ndarray
    originals: np.ndarray
    """For each row, the number of the example that it is a copy of."""

    def predictions(self, log_odds: np.ndarray) -> Predictions:
        logits = torch.from_numpy(np.column_stack([np.zeros_like(log_odds), log_odds]))
        return Predictions(logits, torch.from_numpy(self.is_positive).long(), None, torch.from_numpy(self.groups))


@dataclass(frozen=True)
class Design:
    sizes: np.ndarray
    """Of the groups."""
    correlation: float = 0
    """Within a group, of the scores and of the luck behind the labels. At 1 its rows are copies."""
    centre: float = -0.5
    """Of the log-odds, which sets the share of positives."""

    def sample(self, random: np.random.Generator) -> Sample:
        groups = np.arange(len(self.sizes)).repeat(self.sizes)
        shared, own = random.normal(size=(2, len(self.sizes)))[:, groups], random.normal(size=(2, len(groups)))
        score, luck = self.correlation**0.5 * shared + (1 - self.correlation) ** 0.5 * own
        log_odds = self.centre + 1.8 * score
        originals = groups if self.correlation == 1 else np.arange(len(groups))
        return Sample(log_odds, ndtr(luck) < expit(log_odds), groups, originals)

    @cached_property
    def population(self) -> Sample:
        return Design(np.ones(_ENDLESS, int), 0, self.centre).sample(np.random.default_rng(0))


DESIGNS = {
    "plain": Design(np.ones(500, int)),
    "copies": Design(np.tile([1, 1, 2, 4, 12], 40), 1),
    "unequal groups": Design(np.repeat([20, 2], [15, 85]), 0.5),
    "8 groups": Design(np.full(8, 100), 0.2),
    "3 groups": Design(np.full(3, 200), 0.2),
    "2% positives": Design(np.ones(500, int), centre=float(logit(0.005))),
}


def repeated(run: Callable[[np.random.Generator], dict[str, Any]], runs: int) -> dict[str, np.ndarray]:
    """Each figure of ``run``, over seeded runs."""
    random = np.random.default_rng(1)
    results = [run(random) for _ in range(runs)]
    return {name: np.array([result[name] for result in results], float) for name in results[0]}
