"""The sweep stage of a study that samples: it invents its trials as it goes."""

import math
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import optuna
from optuna.trial import TrialState

from orchestrator.executors.base import Job
from orchestrator.run.preflight import check_network
from orchestrator.run.training.pruning import Pruner
from orchestrator.run.training.queue import TrialQueue
from orchestrator.run.training.session import Session
from orchestrator.store.records import Failure, Record
from orchestrator.tracking.optuna_view import STATES, directions, split_point
from search_spaces.methods import distinct
from search_spaces.space import Domain, Point, Space
from trainables.contest.objective import BASELINE, Objective
from trainables.criterion.composition import compose
from trainables.errors import InputError
from trainables.learners.base import Learner
from trainables.learners.network import NetworkLearner
from trainables.learners.setup import Setup
from trainables.parts.options import Choice
from trainables.support.seeding import derive

_PREFIX = "search-"
_ASKED_TOGETHER = 4
"""Where trials can be packed. More would leave the sampler fewer results to learn from."""
_GUIDED_TRIES = 5
_RANDOM_TRIES = 300


class SearchQueue(TrialQueue):
    def __init__(self, session: Session, starters: Mapping[str, NetworkLearner]) -> None:
        plan = session.plan
        settings = plan.settings
        self._space = Space(settings, plan.setup.model, plan.extras)
        self._pruner = Pruner(settings, plan.objective) if settings.search.prune else None
        self.watch = self._pruner.watch if self._pruner else None
        self._starters = set(starters.values())
        self._rejected: set[str] = set()
        self._unjudged: list[Record] = []
        self._budget = settings.search.trials - settings.search.trials % settings.seeds
        self._deadline = time.monotonic() + (settings.search.minutes or math.inf) * 60

        records = session.records
        earlier = trained_networks(records.values(), plan.setup)
        self._learner_of: dict[str, Learner] = dict(earlier)
        self._tried = {*earlier.values(), *self._starters}
        own = [
            (_name(learner, records[key].method), learner)
            for key, learner in earlier.items()
            if records[key].study == plan.study.name
        ]
        super().__init__(session, "sweep", distinct([*starters.items(), *own]))

        self._proposer = Proposer(self._space, plan.objective, derive(settings.search.seed, len(earlier)) % 2**32)
        for key in earlier:
            if self._pruner:
                self._pruner.rejects(key, session.folder.history(key))
            if key not in self.due:
                self._observe(records[key])
        others = (
            own for key, own in earlier.items() if key not in self.roster.method_of and records[key].scores("none")
        )
        if count := sum(own not in self._starters and bool(self._space.locate(own)) for own in others):
            session.progress.say(f"{count} finished trials of other studies inform the sampler.")

    @property
    def size(self) -> int:
        return max(len(self.roster), self._budget)

    def add(self, method: str, learner: Learner) -> None:
        super().add(method, learner)
        self._learner_of |= dict.fromkeys(self.roster.keys[method], learner)

    def is_settled(self, record: Record) -> bool:
        return record.status == "pruned" or super().is_settled(record)

    def point(self, learner: Learner) -> Point:
        return self._space.locate(learner) or super().point(learner)

    def take(self) -> Job | None:
        job = super().take()
        if job or len(self.roster) >= self._budget:
            return job
        for _ in range(min(_ASKED_TOGETHER, self.session.plan.pack_size)):
            if len(self.roster) < self._budget:
                self._add_proposal()
        self.publish()
        return super().take()

    def advanced(self, job: Job, epoch: int) -> None:
        super().advanced(job, epoch)
        key = job.records[0].key  # trials that can be pruned run alone
        if self._is_rejected(key) and (record := self.session.folder.record(key)) and record.status == "started":
            # The worker sees this after its epoch and stops by itself, which frees its resources cleanly.
            self.session.save(record.model_copy(update={"status": "pruned"}))

    def ended(self, job: Job, failure: Failure | None) -> None:
        """A trial that fell at a rung is pruned, even if it reached its end before it was told."""
        key = job.records[0].key
        if self._is_rejected(key) and (record := self.session.folder.record(key)):
            self.session.save(record.model_copy(update={"status": "pruned", "calibrations": {}}))
        super().ended(job, failure)

    def settled(self, record: Record) -> None:
        super().settled(record)
        self._observe(record)

    def _add_proposal(self) -> None:
        in_time = time.monotonic() < self._deadline
        if learner := in_time and self._proposer.propose(self._is_new):
            self._tried.add(learner)
            self.add(_name(learner), learner)
        else:
            reason = "The search space has no untried setting left" if in_time else "The time budget is spent"
            self.session.progress.say(f"{reason}: the search ends at {len(self.roster)} trials.")
            self._budget = len(self.roster)

    def _is_rejected(self, key: str) -> bool:
        falls = self._pruner and self._pruner.rejects(key, self.session.folder.history(key))
        if falls and self._learner_of[key] not in self._starters:
            self._rejected.add(key)
        return key in self._rejected

    def _observe(self, record: Record) -> None:
        """Accuracy is judged against the baseline's, so the sampler hears of nothing until that has ended."""
        if record.status in STATES:
            self._unjudged.append(record)
        first = self.roster.keys[BASELINE][0]
        if first in self.due:
            return
        baseline = self.session.records[first].scores("temperature")
        for own in self._unjudged:
            scores = self.roster.scores(own)
            shortfall = self.session.plan.objective.accuracy_shortfall(scores, baseline) if scores and baseline else 0
            self._proposer.observe(self._learner_of[own.key], STATES[own.status], self.roster.values(own), shortfall)
        self._unjudged.clear()

    def _is_new(self, learner: NetworkLearner) -> bool:
        if learner in self._tried:
            return False
        try:
            check_network(learner, self.session.plan.setup)
        except InputError:  # such as MaxEnt's joint form on two classes
            return False
        return True


def trained_networks(records: Iterable[Record], setup: Setup) -> dict[str, NetworkLearner]:
    """By key, the sweep stage's stored trials that today's data, model and plug-ins would train in the same way."""
    found = {}
    for record in records:
        stored = record.spec.learner
        if record.stage == "sweep" and isinstance(stored, NetworkLearner):
            with suppress(InputError):  # it used a plug-in that is gone, or one whose options have changed
                weighter = stored.recipe.weighter.name if stored.recipe.weighter else "equal"
                recipe = compose(stored.recipe.components, weighter, stored.recipe.options)
                learner = stored.changed(model=setup.model, recipe=recipe)
                if setup.trial(learner, record.spec.seed) == record.spec:
                    found[record.key] = learner
    return found


def _name(learner: Learner, stored: str = "") -> str:
    """A setting that the search found is named after its content, once."""
    return stored if stored.startswith(_PREFIX) else f"{_PREFIX}{learner.identity[:6]}"


class Proposer:
    """Samples in a study of its own, so that repeats and other studies' trials stay out of the stored one."""

    def __init__(self, space: Space, objective: Objective, seed: int) -> None:
        self._space = space
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, group=True)
        self._study = optuna.create_study(directions=directions(objective), sampler=sampler)
        self._fallback = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
        self._open: dict[Learner, optuna.Trial] = {}

    def observe(self, learner: Learner, state: TrialState, values: Sequence[float] | None, shortfall: float) -> None:
        """Learn from a trial of any study. ``shortfall`` is positive where accuracy rules it out."""
        trial = self._open.pop(learner, None)
        if trial is None:
            point = self._space.locate(learner)
            if point is None:
                return
            params, distributions = split_point(point)
            self._study.enqueue_trial(params)
            trial = self._study.ask(distributions)
        trial.set_constraint("accuracy", shortfall)
        self._study.tell(trial, values, state)

    def propose(self, is_new: Callable[[NetworkLearner], bool]) -> NetworkLearner | None:
        """``None`` when the space seems to hold nothing new. TPE repeats itself, so chance takes over from it."""
        for attempt in range(_GUIDED_TRIES + _RANDOM_TRIES):
            study = self._study if attempt < _GUIDED_TRIES else self._fallback
            trial = study.ask()
            learner = self._space.build(partial(_suggest, trial))
            if is_new(learner):
                if study is self._study:
                    self._open[learner] = trial
                return learner
            study.tell(trial, state=TrialState.FAIL)
        return None


def _suggest(trial: optuna.Trial, name: str, domain: Domain) -> Any:
    if isinstance(domain, Choice):
        return trial.suggest_categorical(name, domain.values)
    if domain.whole:
        return trial.suggest_int(name, int(domain.low), int(domain.high), log=domain.log)
    return trial.suggest_float(name, domain.low, domain.high, log=domain.log)
