"""95% intervals for the paired difference between two entrants, over seeds and over examples."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trainables.contest.bootstrap import Interval, Resampling, ensemble_by_seed, paired_interval
from trainables.contest.entrants import Entrant, HeldOut
from trainables.metrics.bounds import FEWEST_GROUPS, Estimate, chance_excess
from trainables.metrics.evaluation import Scorer
from trainables.metrics.names import COMPARED, NEED_LOGITS

_LARGEST_VALUES = {"nll": math.inf, "brier": 2}
"""The other metrics are shares."""
_ROW_VALUES = {"accuracy": "correct", "nll": "nll"}
"""The metrics that are means, and which of a row's ``Outcomes`` they average."""


class _Resampled(NamedTuple):
    scores: Tensor
    """Metrics x (the score itself, and then each draw's)."""
    chance_ece: float
    """What chance may add to the ECE."""


class Comparisons:
    """Differences in a mean over the splits in ``shares``. ``sources`` gives the group of each of their rows."""

    def __init__(
        self, sources: Mapping[str, Tensor], shares: Mapping[str, float], metrics: Sequence[str] = COMPARED
    ) -> None:
        self._shares = shares
        self._metrics = metrics
        self.resampling = Resampling({split: sources[split] for split in shares})
        self._resampled: dict[Hashable, _Resampled] = {}
        self._row_values: dict[Hashable, list[Tensor]] = {}

    def errors(self, entrant: Entrant, reference: Entrant) -> dict[str, float]:
        """The standard error of the difference between these very models, so only the examples count as chance."""
        own, other = (torch.stack([seed.scores for seed in self._of_seeds(e)]).mean(0) for e in (entrant, reference))
        draws = (own - other)[:, 1:].numpy()
        return dict(zip(self._metrics, np.nanstd(draws, 1).tolist(), strict=True))

    def margins(self, entrant: Entrant, reference: Entrant) -> dict[str, Interval]:
        """``entrant`` minus ``reference``, which share their seeds, with only the margin that decides a tie."""
        return {
            metric: paired_interval(by_seed, by_draw, self.resampling.lots)
            for metric, (by_seed, by_draw) in self._differences(entrant, reference).items()
        }

    def between(self, entrant: Entrant, reference: Entrant) -> dict[str, Interval]:
        """The same with the allowance that a claim needs."""
        intervals = {}
        for metric, (by_seed, by_draw) in self._differences(entrant, reference).items():
            interval = paired_interval(by_seed, by_draw, self.resampling.lots)
            reach = self._reach(metric, by_seed, by_draw, (entrant, reference))
            allowance = reach - interval.margin if math.isfinite(reach) else reach
            intervals[metric] = replace(interval, limit=_LARGEST_VALUES.get(metric, 1), allowance=allowance)
        return intervals

    def row_nll(self, entrant: Entrant) -> Tensor:
        """For the rows of all the splits, scaled so that their plain mean gives each split its share."""
        splits = self._rows(entrant, "nll")
        total = sum(map(len, splits))
        return torch.cat(
            [nll * (share * total / len(nll)) for nll, share in zip(splits, self._shares.values(), strict=True)]
        )

    def _differences(self, entrant: Entrant, reference: Entrant) -> dict[str, tuple[list[float], Tensor]]:
        """By metric: each seed's difference, and the same under each draw."""
        seeds = max(len(own.members or own.seeds) for own in (entrant, reference))
        differences = (self._by_seed(entrant, seeds) - self._by_seed(reference, seeds)).unbind(1)
        return {
            metric: (own[:, 0].tolist(), own[:, 1:]) for metric, own in zip(self._metrics, differences, strict=True)
        }

    def _reach(self, metric: str, by_seed: Sequence[float], by_draw: Tensor, pair: tuple[Entrant, Entrant]) -> float:
        """The margin as unequal sources leave it, and more where a few rows decide, or where chance raises an ECE."""
        lots = self.resampling.effective
        if metric == "accuracy" and _predict_alike(*pair):
            return 0
        if lots < FEWEST_GROUPS:
            return math.inf
        # A few seeds can agree by luck, so a claim puts none of their spread down to the examples.
        margin = paired_interval(by_seed, by_draw.mean(0).expand_as(by_draw), lots).margin
        if metric in _ROW_VALUES:
            return margin + self._for_rare_rows(metric, *pair)
        if metric == "ece":
            return margin + max(fmean(each.chance_ece for each in self._of_seeds(own)) for own in pair)
        return margin

    def _for_rare_rows(self, metric: str, entrant: Entrant, reference: Entrant) -> float:
        """How far one more extreme example would move a bound."""
        rows = (torch.cat(self._rows(entrant, metric)) - torch.cat(self._rows(reference, metric))).numpy()
        mean = Estimate.mean_of_rows(rows, self.resampling.lot_of_row.numpy())
        is_unseen = metric == "accuracy" and not rows.any()
        low, high = mean.bounds(*((-1, 1) if is_unseen else (rows.min(), rows.max())))
        return max(0, float(max(mean.value - low, high - mean.value) - mean.margin()))

    def _rows(self, entrant: Entrant, metric: str) -> list[Tensor]:
        """For each split, each row's value as the mean over the seeds."""
        key = (*(seed.model for seed in entrant.seeds), entrant.calibrator, metric)
        if key not in self._row_values:
            self._row_values[key] = [
                torch.stack([getattr(seed.outcomes(split), _ROW_VALUES[metric]) for seed in entrant.seeds]).mean(0)
                for split in self._shares
            ]
        return self._row_values[key]

    def _by_seed(self, entrant: Entrant, seeds: int) -> Tensor:
        """Seeds x metrics x (the score itself, and then each draw's)."""
        own = torch.stack([each.scores for each in self._of_seeds(entrant)])
        if not entrant.members:
            return own
        members = [self._by_seed(member, seeds) for member in entrant.members]
        luck = torch.stack([rows[seed] - rows.mean(0) for seed, rows in enumerate(members)])
        return ensemble_by_seed(own[0], luck, seeds)

    def _of_seeds(self, entrant: Entrant) -> list[_Resampled]:
        for seed in entrant.seeds:
            if (seed.model, entrant.calibrator) not in self._resampled:
                self._resampled[seed.model, entrant.calibrator] = self._resample(seed)
        return [self._resampled[seed.model, entrant.calibrator] for seed in entrant.seeds]

    def _resample(self, held_out: HeldOut) -> _Resampled:
        splits = []
        chance_ece = 0.0
        for split, share in self._shares.items():
            scorer = self._scorer(held_out, split)
            scores = torch.tensor([[held_out.scores[split][metric]] for metric in self._metrics], dtype=torch.float64)
            splits.append(share * torch.cat([scores, torch.stack(list(map(scorer.score, self._metrics)))], 1))
            if "ece" in self._metrics:
                chance_ece += share * _chance_ece(scorer.shares_of_ece, self.resampling.effective)
        return _Resampled(torch.stack(splits).sum(0), chance_ece)

    def _scorer(self, held_out: HeldOut, split: str) -> Scorer:
        weights = self.resampling.weights[split]
        if NEED_LOGITS.isdisjoint(self._metrics):
            return Scorer(held_out.outcomes(split), weights)
        assert held_out.predictions is not None
        predictions = held_out.predictions(split)
        return Scorer.of(predictions.logits, predictions.labels, self._metrics, weights)


def _chance_ece(shares: Tensor, lots: int) -> float:
    """From each draw's shares of the ECE. The draws of few ``lots`` understate their spread."""
    errors = shares.std(0) * lots / max(1, lots - 2)
    return chance_excess(shares.mean(0).numpy(), errors.numpy(), caution=1)


def _predict_alike(first: Entrant, second: Entrant) -> bool:
    """Whether they name the same class for every possible input."""
    is_same = [seed.model for seed in first.seeds] == [seed.model for seed in second.seeds]
    return is_same and first.keeps_predictions and second.keeps_predictions
