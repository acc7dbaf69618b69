"""A bootstrap over sources (examples, source images or groups) that every method and seed shares."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, variance

import torch
from scipy.special import stdtrit
from torch import Tensor

from trainables.metrics.groups import effective_groups
from trainables.metrics.weights import Weights, deal_lots
from trainables.support.seeding import generator


class Resampling:
    """Draws sources with replacement. A source that is drawn brings its rows in all the splits."""

    def __init__(self, sources: Mapping[str, Tensor], draws: int = 500) -> None:
        random = generator("bootstrap")
        self.source_of_row = torch.cat(list(sources.values()))
        """Of all the splits, one after another."""
        self.lot_of_row = deal_lots(self.source_of_row, random)
        self.sources = len(self.source_of_row.unique())
        self.lots = int(self.lot_of_row.max()) + 1
        self.effective = effective_groups(self.lot_of_row)
        """As many lots of one size would give as sure a mean."""
        picks = torch.randint(self.lots, (draws, self.lots), generator=random)
        counts = torch.zeros_like(picks).scatter_add_(1, picks, torch.ones_like(picks)).double()
        by_split = zip(sources, self.lot_of_row.split([len(rows) for rows in sources.values()]), strict=True)
        self.weights = {split: Weights.of(counts, lots) for split, lots in by_split}


@dataclass(frozen=True)
class Interval:
    estimate: float
    margin: float
    """The spread that chance showed in this sample. It decides ties."""
    limit: float = math.inf
    """The largest difference that the metric allows."""
    allowance: float = 0
    """What a claim needs besides, for what the sample hides. Infinite where it has too few sources to say."""

    @property
    def reach(self) -> float:
        """Half the width of the 95% interval."""
        return self.margin + self.allowance

    @property
    def low(self) -> float:
        return max(self.estimate - self.reach, -self.limit)

    @property
    def high(self) -> float:
        return min(self.estimate + self.reach, self.limit)

    @property
    def holds_zero(self) -> bool:
        return not abs(self.estimate) > self.reach


def paired_interval(by_seed: Sequence[float], by_draw: Tensor, lots: int) -> Interval:
    """From each seed's difference, and the same under each bootstrap draw (seeds x draws).

    The draws give the variance due to the examples. The seeds' own spread holds some of that already, so
    only its excess is added, with Student's t for the few seeds. One seed adds nothing.
    """
    seeds = len(by_seed)
    draws = by_draw[:, by_draw.isfinite().all(0)]
    if lots < 2 or draws.shape[1] < 2:
        return Interval(fmean(by_seed), math.inf)
    squared = _t(lots) ** 2 * float(draws.mean(0).var()) * lots / (lots - 1)
    if seeds > 1:
        from_examples = float((draws - draws.mean(1, keepdim=True)).var(0).mean())
        squared += _t(seeds) ** 2 * max(0, variance(by_seed) - from_examples) / seeds
    return Interval(fmean(by_seed), math.sqrt(squared))


def ensemble_by_seed(score: Tensor, luck: Tensor, seeds: int) -> Tensor:
    """An ensemble is one measurement, which another set of seeds would change as it would its members' mean.

    ``luck`` is how far each member lies from its method's mean. The result has the mean ``score``, and that mean's
    standard error.
    """
    members = len(luck)
    spread = (luck - luck.mean(0)) * math.sqrt(seeds * (seeds - 1) / (members * (members - 1)))
    return score + torch.cat([spread, spread.new_zeros(seeds - members, *score.shape)])


def _t(count: int) -> float:
    return float(stdtrit(count - 1, 0.975))
