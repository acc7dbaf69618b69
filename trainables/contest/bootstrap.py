"""A bootstrap over sources (examples, source images or groups) that every method and seed shares."""

from collections.abc import Mapping
from functools import cached_property

import torch
from torch import Tensor

from trainables.metrics.bounds import chance_excess
from trainables.metrics.evaluation import BINS, equal_mass_edges, equal_width_edges, grid_cell
from trainables.metrics.groups import effective_groups
from trainables.metrics.outcomes import Outcomes
from trainables.metrics.smooth import GRID, smooth_ece, smoothed_error
from trainables.support.seeding import generator

NEED_LOGITS = {"brier", "sce"}
_KSE_STEPS = 200
_MAX_LOTS = 1000
"""More sources than this are dealt into lots at random, which keeps the variance and bounds the work."""


class Resampling:
    """Draws sources with replacement. A source that is drawn brings its rows in all the splits."""

    def __init__(self, sources: Mapping[str, Tensor], draws: int = 500) -> None:
        random = generator("bootstrap")
        distinct, index = torch.cat(list(sources.values())).unique(return_inverse=True)
        self.sources = len(distinct)
        self.lots = min(len(distinct), _MAX_LOTS)
        lot = (torch.randperm(self.sources, generator=random) % self.lots)[index]
        self._lots = dict(zip(sources, lot.split([len(rows) for rows in sources.values()]), strict=True))
        self.effective = effective_groups(lot)
        """As many lots of one size would give as sure a mean."""
        self.lot_of_row = lot
        """Of all the splits, one after another."""
        picks = torch.randint(self.lots, (draws, self.lots), generator=random)
        self._counts = torch.zeros_like(picks).scatter_add_(1, picks, torch.ones_like(picks)).double()

    def of(self, split: str, logits: Tensor, labels: Tensor) -> "Resampled":
        return _ByClass(self._counts, self._lots[split], logits, labels)

    def of_outcomes(self, split: str, outcomes: Outcomes) -> "Resampled":
        """For every metric but those in ``NEED_LOGITS``."""
        return Resampled(self._counts, self._lots[split], outcomes)


class Resampled:
    """One model's metrics under each draw. Each is a function of sums over rows, so a draw is a matrix product."""

    def __init__(self, counts: Tensor, lots: Tensor, outcomes: Outcomes) -> None:
        self._counts = counts
        self._lots = lots
        self._confidence, self._correct, self._surprise = outcomes
        self._residual = self._confidence - self._correct

    def metric(self, name: str) -> Tensor:
        return getattr(self, f"_{name}")()

    def chance_ece(self, lots: int) -> float:
        """What chance may add to the ECE. The draws of few ``lots`` understate it."""
        errors = self._shares_of_ece.std(0) * lots / max(1, lots - 2)
        return chance_excess(self._shares_of_ece.mean(0).numpy(), errors.numpy(), caution=1)

    def _accuracy(self) -> Tensor:
        return self._means(self._correct)[:, 0]

    def _nll(self) -> Tensor:
        return self._means(self._surprise)[:, 0]

    def _ece(self) -> Tensor:
        return self._shares_of_ece.abs().sum(1)

    def _adaece(self) -> Tensor:
        return self._means(self._residual, self._quantile(BINS), BINS).abs().sum(1)

    def _oe(self) -> Tensor:
        confidence = self._means(self._confidence, self._bin, BINS)
        return (confidence * self._gaps().relu()).sum(1)

    def _mce(self) -> Tensor:
        return self._gaps().abs().amax(1)

    def _kse(self) -> Tensor:
        return self._means(self._residual, self._quantile(_KSE_STEPS), _KSE_STEPS).cumsum(1).abs().amax(1)

    def _smece(self) -> Tensor:
        cells = grid_cell(self._confidence)
        bandwidth = smooth_ece(cells.bincount(self._residual, GRID).numpy() / len(cells))
        return torch.from_numpy(smoothed_error(self._means(self._residual, cells, GRID).numpy(), bandwidth))

    @cached_property
    def _bin(self) -> Tensor:
        return torch.bucketize(self._confidence, equal_width_edges(BINS)[1:-1])

    @cached_property
    def _shares_of_ece(self) -> Tensor:
        return self._means(self._residual, self._bin, BINS)

    def _quantile(self, count: int) -> Tensor:
        return torch.bucketize(self._confidence, equal_mass_edges(self._confidence.sort().values, count)[1:-1])

    def _gaps(self) -> Tensor:
        shares = self._means(torch.ones_like(self._residual), self._bin, BINS)
        return self._shares_of_ece / shares.clamp(min=1e-300)

    def _means(self, values: Tensor, cells: Tensor | int = 0, size: int = 1) -> Tensor:
        """Draws x ``size``: each cell's sum of ``values`` over the drawn rows, divided by the number of those rows."""
        lots = self._counts.shape[1]
        sums = (self._lots * size + cells).bincount(values, lots * size).view(lots, size)
        return self._counts @ sums / self._rows

    @cached_property
    def _rows(self) -> Tensor:
        return self._counts @ self._lots.bincount(minlength=self._counts.shape[1]).double()[:, None]


class _ByClass(Resampled):
    def __init__(self, counts: Tensor, lots: Tensor, logits: Tensor, labels: Tensor) -> None:
        super().__init__(counts, lots, Outcomes.of(logits, labels))
        self._probs = logits.double().log_softmax(1).exp()
        self._errors = self._probs.scatter_add(1, labels[:, None], -torch.ones_like(self._residual)[:, None])

    def _brier(self) -> Tensor:
        return self._means(self._errors.square().sum(1))[:, 0]

    def _sce(self) -> Tensor:
        bins = torch.bucketize(self._probs, equal_width_edges(BINS)[1:-1])
        by_class = [self._means(*pair, BINS).abs().sum(1) for pair in zip(self._errors.T, bins.T, strict=True)]
        return torch.stack(by_class).mean(0)
