"""95% intervals for the paired difference between two candidates, over seeds and over examples."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, variance
from typing import Self

import torch
from scipy.special import stdtrit
from torch import Tensor

from orchestrator.results.predictions import SavedPredictions
from orchestrator.results.ranking import Candidate
from orchestrator.store.records import Record
from trainables.calibrators.base import Calibrator
from trainables.contest.bootstrap import Resampling
from trainables.contest.comparing import _chance_ece
from trainables.metrics.bounds import FEWEST_GROUPS, Estimate
from trainables.metrics.evaluation import Scorer
from trainables.metrics.names import NEED_LOGITS

COMPARED = ("accuracy", "ece", "nll")
_LARGEST_VALUES = {"nll": math.inf, "brier": 2}
"""The other metrics are shares."""
_ROW_VALUES = {"accuracy": "correct", "nll": "nll"}
"""The metrics that are means, and which of a row's ``Outcomes`` they average."""


@dataclass(frozen=True)
class Interval:
    estimate: float
    margin: float
    """The spread that chance showed in this sample. It is enough for a choice, and decides ties."""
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


class Comparisons:
    """Paired differences in a weighted mean over splits."""

    def __init__(self, saved: SavedPredictions, weights: Mapping[str, float], metrics: Sequence[str]) -> None:
        self._saved = saved
        self._weights = weights
        self._metrics = metrics
        self.resampling = Resampling({name: saved.sources[name] for name in weights})
        self._known: dict[tuple[str, ...], Tensor] = {}
        self._chance_ece: dict[tuple[str, str], float] = defaultdict(float)

    @classmethod
    def on(cls, saved: SavedPredictions, split: str, metrics: Sequence[str]) -> Self:
        """One split, or a group such as ``shift``."""
        splits = saved.splits_of(split)
        return cls(saved, dict.fromkeys(splits, 1 / len(splits)), metrics)

    def between(self, candidate: Candidate, reference: Candidate) -> dict[str, Interval]:
        """``candidate`` minus ``reference``, which share their seeds."""
        seeds = max(len(own.members or own.records) for own in (candidate, reference))
        differences = self._by_seed(candidate, seeds) - self._by_seed(reference, seeds)
        intervals = {}
        for metric, own in zip(self._metrics, differences.unbind(1), strict=True):
            by_seed, by_draw = own[:, 0].tolist(), own[:, 1:]
            interval = paired_interval(by_seed, by_draw, self.resampling.lots)
            reach = self._reach(metric, by_seed, by_draw, (candidate, reference))
            allowance = reach - interval.margin if math.isfinite(reach) else reach
            intervals[metric] = replace(interval, limit=_LARGEST_VALUES.get(metric, 1), allowance=allowance)
        return intervals

    def _reach(
        self, metric: str, by_seed: Sequence[float], by_draw: Tensor, pair: tuple[Candidate, Candidate]
    ) -> float:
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
            return margin + max(fmean(self._chance_ece[r.key, own.calibrator] for r in own.records) for own in pair)
        return margin

    def _for_rare_rows(self, metric: str, candidate: Candidate, reference: Candidate) -> float:
        """How far one more extreme example would move a bound."""
        rows = (self._rows(candidate, metric) - self._rows(reference, metric)).numpy()
        mean = Estimate.mean_of_rows(rows, self.resampling.lot_of_row.numpy())
        is_unseen = metric == "accuracy" and not rows.any()
        low, high = mean.bounds(*((-1, 1) if is_unseen else (rows.min(), rows.max())))
        return max(0, float(max(mean.value - low, high - mean.value) - mean.margin()))

    def _rows(self, candidate: Candidate, metric: str) -> Tensor:
        """Each row's value, as the mean over the seeds."""
        key = (*(record.key for record in candidate.records), candidate.calibrator, metric)
        if key not in self._known:
            by_seed = (
                torch.cat(
                    [
                        getattr(self._saved.outcomes(record, candidate.calibrator, name), _ROW_VALUES[metric])
                        for name in self._weights
                    ]
                )
                for record in candidate.records
            )
            self._known[key] = torch.stack(list(by_seed)).mean(0)
        return self._known[key]

    def _by_seed(self, candidate: Candidate, seeds: int) -> Tensor:
        """Seeds x metrics x (the score itself, and then each draw's)."""
        own = torch.stack([self._scores(record, candidate.calibrator) for record in candidate.records])
        if not candidate.members:
            return own
        each = [self._by_seed(member, seeds) for member in candidate.members]
        return ensemble_by_seed(
            own[0], torch.stack([rows[seed] - rows.mean(0) for seed, rows in enumerate(each)]), seeds
        )

    def _scores(self, record: Record, calibrator: str) -> Tensor:
        if (record.key, calibrator) not in self._known:
            splits = []
            for name, weight in self._weights.items():
                resampled = self._resampled(record, calibrator, name)
                scores = torch.tensor(
                    [[record.scores(calibrator)[name][m]] for m in self._metrics], dtype=torch.float64
                )
                splits.append(weight * torch.cat([scores, torch.stack(list(map(resampled.score, self._metrics)))], 1))
                if "ece" in self._metrics:
                    self._chance_ece[record.key, calibrator] += weight * _chance_ece(
                        resampled.shares_of_ece, self.resampling.effective
                    )
            self._known[record.key, calibrator] = torch.stack(splits).sum(0)
        return self._known[record.key, calibrator]

    def _resampled(self, record: Record, calibrator: str, split: str) -> Scorer:
        if NEED_LOGITS.isdisjoint(self._metrics):
            return Scorer(self._saved.outcomes(record, calibrator, split), self.resampling.weights[split])
        return Scorer.of(
            self._saved.logits(record, calibrator, split),
            self._saved.labels[split],
            self._metrics,
            self.resampling.weights[split],
        )


def ensemble_by_seed(score: Tensor, luck: Tensor, seeds: int) -> Tensor:
    """An ensemble is one measurement, which another set of seeds would change as it would its members' mean.

    ``luck`` is how far each member lies from its method's mean. The result has the mean ``score``, and that mean's
    standard error.
    """
    members = len(luck)
    spread = (luck - luck.mean(0)) * math.sqrt(seeds * (seeds - 1) / (members * (members - 1)))
    return score + torch.cat([spread, spread.new_zeros(seeds - members, *score.shape)])


def _predict_alike(first: Candidate, second: Candidate) -> bool:
    """Whether they name the same class for every possible input."""
    kinds = (Calibrator.registered().get(own.calibrator) for own in (first, second))
    is_same = [record.key for record in first.records] == [record.key for record in second.records]
    return is_same and all(kind and kind.keeps_predictions for kind in kinds)


def _t(count: int) -> float:
    return float(stdtrit(count - 1, 0.975))
