"""Reads back what the trials predicted, and enters it in the contest. It runs no plug-in code."""

import math
from dataclasses import replace
from functools import cache, cached_property, partial

import torch
from cachetools import LRUCache, cached
from torch import Tensor

from orchestrator.results.outcome import Outcome
from orchestrator.results.ranking import BASELINE_CALIBRATOR, Candidate, Name, Ranking
from orchestrator.store.folder import (
    LABELS,
    LOGITS,
    SOURCES,
    SUBGROUPS,
    SweepFolder,
    calibrator_file,
    trial_file,
)
from orchestrator.store.records import Record
from orchestrator.store.retention import brief_splits
from trainables.calibrators.base import Calibrator, Predictions
from trainables.contest.bootstrap import Interval
from trainables.contest.choosing import choose
from trainables.contest.comparing import Comparisons
from trainables.contest.entrants import INCUMBENT, Entrant, HeldOut
from trainables.contest.objective import BASELINE
from trainables.errors import InputError
from trainables.learners.trial import BLEND, ENSEMBLE
from trainables.metrics.evaluation import Outcomes
from trainables.metrics.names import shift_groups
from trainables.support.tensor_files import from_bytes

_CACHED_BYTES = 1 << 30
_FAVOURITES = (BLEND, f"{BASELINE}+{ENSEMBLE}", BASELINE)
"""The first that can win. A blend was fitted to beat its members on other rows, and an ensemble beats their mean."""
_MEMBER_BYTES = 1e6
"""What running one more model is worth, however small it is."""
_BACKBONE_BYTES = 1e8


class SavedPredictions:
    def __init__(self, folder: SweepFolder) -> None:
        self._folder = folder
        self._read = cached(LRUCache(_CACHED_BYTES, _size))(self._read_file)
        self._exists = cache(folder.store.exists)
        self._comparisons: dict[str, Comparisons] = {}

    @cached_property
    def brief(self) -> list[str]:
        """The splits whose logits may not have been kept."""
        return brief_splits(self._folder.identity().data)

    @cached_property
    def labels(self) -> dict[str, Tensor]:
        return self._read_file(LABELS)

    @cached_property
    def sources(self) -> dict[str, Tensor]:
        """For each row, the source image or group that it belongs to."""
        return self._read_file(SOURCES)

    @cached_property
    def subgroups(self) -> dict[str, Tensor]:
        """For each row of the splits that have them, whether it is in each of the data's subgroups."""
        return self._read_file(SUBGROUPS)

    def splits_of(self, name: str) -> list[str]:
        """``shift`` and ``generated`` stand for the splits that they are the means of."""
        return sorted(shift_groups(self.labels).get(name, [name]))

    def splits(self, record: Record) -> set[str]:
        return set(self._read(trial_file(record.key, LOGITS)))

    @torch.no_grad()
    def logits(self, record: Record, calibrator: str, split: str) -> Tensor:
        raw = self._read(trial_file(record.key, LOGITS))[split]
        if calibrator == "none":
            return raw
        saved = self._read(trial_file(record.key, calibrator_file(calibrator)))
        if f"logits:{split}" in saved:
            return saved[f"logits:{split}"]
        fitted = Calibrator.named(calibrator)(raw.shape[1], 0, **record.calibrations[calibrator].part.options)
        fitted.load_state_dict(_state(saved))
        return fitted(raw)

    def outcomes(self, record: Record, calibrator: str, split: str) -> Outcomes:
        """Unlike logits, these are there for every split."""
        if split in self.brief and self._exists(trial_file(record.key, calibrator_file(calibrator))):
            saved = self._read(trial_file(record.key, calibrator_file(calibrator)))
            if f"outcomes:{split}" in saved:
                return Outcomes(*saved[f"outcomes:{split}"].double())
        return Outcomes.of(self.logits(record, calibrator, split), self.labels[split])

    def predictions(self, record: Record, calibrator: str, split: str) -> Predictions:
        return Predictions(self.logits(record, calibrator, split), self.labels[split], None, self.sources[split])

    def comparisons(self, split: str) -> Comparisons:
        """On one split, or on a group such as ``shift``."""
        if split not in self._comparisons:
            splits = self.splits_of(split)
            self._comparisons[split] = Comparisons(self.sources, dict.fromkeys(splits, 1 / len(splits)))
        return self._comparisons[split]

    def between(self, candidate: Candidate, reference: Candidate, split: str) -> dict[str, Interval]:
        """``candidate`` minus ``reference``, for each metric in ``COMPARED``."""
        return self.comparisons(split).between(self._entrant(candidate), self._entrant(reference))

    def contest(self, ranking: Ranking, is_encoded: bool = False) -> tuple[Name, tuple[Name, ...]]:
        """The winner, and the candidates that are tied with the best. ``is_encoded`` tells of a frozen backbone."""
        eligible = {own.method for own in ranking.candidates if ranking.is_eligible(own)}
        favourite = next((method for method in _FAVOURITES if method in eligible), None)
        entrants = (
            replace(
                self._entrant(own),
                size=_served_bytes(own, is_encoded),
                is_eligible=ranking.is_eligible(own),
                is_baseline=own is ranking.baseline,
                is_favourite=own.method == favourite,
            )
            for own in ranking.candidates
        )
        winner, tied = choose(entrants, self.sources, ranking.objective)
        return winner.name, tuple(entrant.name for entrant in tied)

    def _entrant(self, candidate: Candidate) -> Entrant:
        calibrator = candidate.calibrator
        kind = Calibrator.registered().get(calibrator, Calibrator)  # a plug-in may not be loaded
        seeds = (
            HeldOut(
                record.key,
                record.scores(calibrator),
                partial(self.outcomes, record, calibrator),
                partial(self.predictions, record, calibrator),
            )
            for record in candidate.records
        )
        return Entrant(
            candidate.method,
            calibrator,
            tuple(seeds),
            members=tuple(map(self._entrant, candidate.seed_members)),
            cost=candidate.cost,
            complexity=INCUMBENT if calibrator == BASELINE_CALIBRATOR else kind.complexity,
            keeps_predictions=kind.keeps_predictions,
        )

    def _read_file(self, name: str) -> dict[str, Tensor]:
        if tensors := from_bytes(self._folder.store.read(name)):
            return tensors
        advice = "Delete that trial's folder, and run" if name.startswith("trials/") else "Run"
        raise InputError(f"{self._folder}/{name} is missing or damaged. {advice} the sweep again.")


def settled(saved: SavedPredictions, outcome: Outcome) -> Outcome:
    """With a winner in its plan, unless that has one, and with how sure its differences from the baseline are."""
    plan = outcome.plan
    if outcome.deciding.candidates and not (plan.winner or plan.tied):
        name, tied = saved.contest(outcome.deciding, bool(outcome.data.encoded))
        outcome = replace(outcome, plan=plan.model_copy(update={"winner": name, "tied": tied}))
    winner, baseline = outcome.winner, outcome.baseline
    if winner is None:
        return outcome

    def reaches(candidate: Candidate, reference: Candidate, split: str) -> dict[str, float]:
        intervals = saved.between(candidate, reference, split)
        return {metric: interval.reach for metric, interval in intervals.items() if math.isfinite(interval.reach)}

    margins = {}
    if baseline and winner is not baseline:
        margins = {split: reaches(winner, baseline, split) for split in outcome.reported}
    shipped = outcome.shipped_alone
    harm_margin = reaches(shipped, shipped.under("none"), "test").get("nll")
    changes = {"winner": winner.name, "margins": margins, "harm_margin": harm_margin}
    return replace(outcome, plan=outcome.plan.model_copy(update=changes))


def calibrator_state(folder: SweepFolder, record: Record, calibrator: str) -> dict[str, Tensor]:
    return _state(from_bytes(folder.store.read(trial_file(record.key, calibrator_file(calibrator)))))


def _served_bytes(candidate: Candidate, is_encoded: bool) -> float:
    trials = candidate.spec.trials
    if candidate.is_finetuned:  # each has a backbone of its own, which must count as the frozen one does
        return len(trials) * (_BACKBONE_BYTES + _MEMBER_BYTES)
    has_backbone = is_encoded and any(trial.learner.view == "features" for trial in trials)
    return candidate.size + len(trials) * _MEMBER_BYTES + has_backbone * _BACKBONE_BYTES


def _size(tensors: dict[str, Tensor]) -> int:
    """A file that is larger than the cache takes half of it, since a trial's splits are read one after another."""
    return min(sum(tensor.nbytes for tensor in tensors.values()), _CACHED_BYTES // 2)


def _state(saved: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix("state:"): value for name, value in saved.items() if name.startswith("state:")}
