"""The sweep stage of a study that samples: it invents its trials as it goes."""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import optuna
from optuna.trial import TrialState

from orchestrator.executors.base import Job
from orchestrator.run.preflight import check_variant
from orchestrator.run.training.pruning import Pruner
from orchestrator.run.training.queue import TrialQueue
from orchestrator.run.training.session import Workspace
from orchestrator.store.records import Failure, Record
from orchestrator.tracking.optuna_view import STATES, directions, split_point
from search_spaces.methods import Variant
from search_spaces.space import Domain, Point, Space, trained_variants
from trainables.contest.objective import BASELINE, Objective
from trainables.errors import InputError
from trainables.parts.options import Choice
from trainables.support.seeding import derive


class SearchQueue(TrialQueue):
    def __init__(self, work: Workspace, starters: Sequence[Variant]) -> None:
        settings = work.settings
        search = work.settings.search
        self._space = Space(settings, work.launch.extras)
        self._pruner = Pruner(settings, work.plan.objective) if search.prune else None
        self.watch = self._pruner.watch if self._pruner else None
        self._starters = {variant.identity for variant in starters}
        self._rejected: set[str] = set()
        self._unjudged: list[Record] = []
        self._budget = search.trials - search.trials % settings.seeds
        self._deadline = time.monotonic() + (search.minutes or math.inf) * 60

        earlier = trained_variants((r.spec for r in work.records.values() if r.stage == "sweep"), work.launch.setup)
        self._tried = {variant.identity for variant in earlier.values()} | self._starters
        own = {v.identity: v for key, v in earlier.items() if work.records[key].study == work.plan.study}
        super().__init__(work, "sweep", [*starters, *(v for name, v in own.items() if name not in self._starters)])

        self._proposer = Proposer(self._space, work.plan.objective, derive(search.seed, len(earlier)) % 2**32)
        for key in earlier:
            if self._pruner:
                self._pruner.rejects(key, work.folder.history(key))
            if key not in self.due:
                self._observe(work.records[key])
        others = (
            v for key, v in earlier.items() if v.name not in self.roster.variants and work.records[key].scores("none")
        )
        if count := sum(v.identity not in self._starters and bool(self._space.locate(v)) for v in others):
            work.progress.say(f"{count} finished trials of other studies inform the sampler.")

    @property
    def size(self) -> int:
        return max(len(self.roster), self._budget)

    def is_settled(self, record: Record) -> bool:
        return record.status == "pruned" or super().is_settled(record)

    def point(self, variant: Variant) -> Point:
        return self._space.locate(variant) or super().point(variant)

    def take(self) -> Job | None:
        job = super().take()
        if job or len(self.roster) >= self._budget:
            return job
        in_time = time.monotonic() < self._deadline
        if variant := in_time and self._proposer.propose(self._is_new):
            self._tried.add(variant.identity)
            self.add(variant)
        else:
            reason = "The search space has no untried setting left" if in_time else "The time budget is spent"
            self.work.progress.say(f"{reason}: the search ends at {len(self.roster)} trials.")
            self._budget = len(self.roster)
        self.publish()
        return super().take()

    def advanced(self, key: str, epoch: int) -> None:
        super().advanced(key, epoch)
        if self._is_rejected(key) and (record := self.work.folder.record(key)) and record.status == "started":
            # The worker sees this after its epoch and stops by itself, which frees its resources cleanly.
            self.work.save(record.model_copy(update={"status": "pruned"}))

    def ended(self, key: str, failure: Failure | None) -> None:
        """A trial that fell at a rung is pruned, even if it reached its end before it was told."""
        if self._is_rejected(key) and (record := self.work.folder.record(key)):
            self.work.save(record.model_copy(update={"status": "pruned", "calibrations": {}}))
        super().ended(key, failure)

    def settled(self, record: Record) -> None:
        super().settled(record)
        self._observe(record)

    def _is_rejected(self, key: str) -> bool:
        falls = self._pruner and self._pruner.rejects(key, self.work.folder.history(key))
        if falls and self.roster.variant_of(key).identity not in self._starters:
            self._rejected.add(key)
        return key in self._rejected

    def _observe(self, record: Record) -> None:
        """Accuracy is judged against the baseline's, so the sampler hears of nothing until that has ended."""
        if record.status in STATES:
            self._unjudged.append(record)
        first = self.work.plan.stages["sweep"].trials[BASELINE][0]
        if first in self.due:
            return
        baseline = self.work.records[first].scores("temperature")
        for own in self._unjudged:
            scores = self.roster.scores(own)
            shortfall = self.work.plan.objective.accuracy_shortfall(scores, baseline) if scores and baseline else 0
            self._proposer.observe(_variant(own), STATES[own.status], self.roster.values(own), shortfall)
        self._unjudged.clear()

    def _is_new(self, variant: Variant) -> bool:
        if variant.identity in self._tried:
            return False
        try:
            check_variant(variant, self.work.launch.setup)
        except InputError:  # such as MaxEnt's joint form on two classes
            return False
        return True


def _variant(record: Record) -> Variant:
    return Variant(record.method, record.spec.recipe, record.spec.training)


_GUIDED_TRIES = 5
_RANDOM_TRIES = 300


class Proposer:
    """Samples in a study of its own, so that repeats and other studies' trials stay out of the stored one."""

    def __init__(self, space: Space, objective: Objective, seed: int) -> None:
        self._space = space
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, group=True)
        self._study = optuna.create_study(directions=directions(objective), sampler=sampler)
        self._fallback = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
        self._open: dict[str, optuna.Trial] = {}

    def observe(self, variant: Variant, state: TrialState, values: Sequence[float] | None, shortfall: float) -> None:
        """Learn from a trial of any study. ``shortfall`` is positive where accuracy rules it out."""
        trial = self._open.pop(variant.identity, None)
        if trial is None:
            point = self._space.locate(variant)
            if point is None:
                return
            params, distributions = split_point(point)
            self._study.enqueue_trial(params)
            trial = self._study.ask(distributions)
        trial.set_constraint("accuracy", shortfall)
        self._study.tell(trial, values, state)

    def propose(self, is_new: Callable[[Variant], bool]) -> Variant | None:
        """``None`` when the space seems to hold nothing new. TPE repeats itself, so chance takes over from it."""
        for attempt in range(_GUIDED_TRIES + _RANDOM_TRIES):
            study = self._study if attempt < _GUIDED_TRIES else self._fallback
            trial = study.ask()
            variant = self._space.build(partial(_suggest, trial))
            if is_new(variant):
                if study is self._study:
                    self._open[variant.identity] = trial
                return variant
            study.tell(trial, state=TrialState.FAIL)
        return None


def _suggest(trial: optuna.Trial, name: str, domain: Domain) -> Any:
    if isinstance(domain, Choice):
        return trial.suggest_categorical(name, domain.values)
    if domain.whole:
        return trial.suggest_int(name, int(domain.low), int(domain.high), log=domain.log)
    return trial.suggest_float(name, domain.low, domain.high, log=domain.log)
