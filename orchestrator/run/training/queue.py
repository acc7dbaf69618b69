"""Hands out a stage's unfinished trials, and passes each outcome on to those that it concerns."""

import math
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import TypeVar

from orchestrator.errors import disk_full
from orchestrator.executors.base import Job, Watch
from orchestrator.results.ranking import Ranking
from orchestrator.run.training.packing import Packer
from orchestrator.run.training.retries import Retries
from orchestrator.run.training.session import Roster, Session
from orchestrator.store.folder import WEIGHTS, trial_file
from orchestrator.store.records import Failure, Record, Stage
from orchestrator.store.retention import trim_weights
from orchestrator.tracking.optuna_view import STATES, ended_trial
from search_spaces.space import SWITCH, Point
from trainables.contest.objective import BASELINE
from trainables.learners.base import Learner
from trainables.learners.network import FineTuning
from trainables.support.wording import counted


class TrialQueue:
    """A fixed list of learners, in order. Subclasses add to the list, or stop trials early."""

    watch: Watch | None = None

    def __init__(self, session: Session, stage: Stage, learners: Mapping[str, Learner]) -> None:
        self.session = session
        self.roster = Roster(session, stage)
        self.due: set[str] = set()
        self._packer = Packer(session, self.roster)
        self._retries = Retries(session)
        self._waiting: deque[str] = deque()
        self._again: deque[str] = deque()
        self._leaders: list[str] = []
        self._new_bytes = 0
        study = session.plan.study.name
        self._study_name = study if stage == "sweep" else f"{study}-{stage}"
        session.tracker.begin_study(self._study_name, session.plan.objective)
        for method, learner in learners.items():
            self.add(method, learner)
        self.publish()

    @property
    def size(self) -> int:
        return len(self.roster)

    @property
    def has_work(self) -> bool:
        return bool(self.due) or len(self.roster) < self.size

    def add(self, method: str, learner: Learner) -> None:
        for record in self.roster.enrol(method, learner):
            if self.is_settled(record):
                self._tell_optuna(record)
                if record.status == "failed":
                    self._retries.failed[record.key] = record.failures[-1]
            else:
                self.due.add(record.key)
                self._waiting.append(record.key)

    def publish(self) -> None:
        self.roster.publish(self.size)
        self._show(self.roster.ranking())

    def is_settled(self, record: Record) -> bool:
        """Whether running it again would change nothing."""
        return record.has_diverged or self.roster.is_complete(record)

    def point(self, learner: Learner) -> Point:
        """The learner as Optuna's parameters."""
        active = learner.recipe.components
        return {name: (name in active, SWITCH) for name in (*self.session.plan.settings.training_components, *active)}

    def take(self) -> Job | None:
        session = self.session
        if time.monotonic() > session.plan.deadlines.get(self.roster.stage, math.inf):
            self._give_up_unstarted()
        if not (keys := self._again or self._waiting):
            return None
        first = keys.popleft()
        pack = self._packer.pack_of(self.roster.record(first), set(keys))
        mates = [key for key in pack if key in keys]
        for key in mates:
            keys.remove(key)
        records = [self._started(self.roster.record(key), pack) for key in (first, *mates)]
        trials = tuple(trial for key in pack for trial in self.roster.record(key).spec.trials)
        trial = records[0].spec
        head = None
        if isinstance(trial.learner, FineTuning):
            head = session.key_of(session.plan.setup.trial(trial.learner.head, trial.seed))
        calibrators = self.roster.calibrators(records[0])
        return Job(records=tuple(records), pack=trials, calibrators=calibrators, watch=self.watch, head=head)

    def advanced(self, job: Job, epoch: int) -> None:
        for record in job.records:
            if not job.pack:  # a pack writes its histories at its end
                self.session.tracker.update(self.session.records[record.key])
            self.session.progress.running(record.key, epoch / record.spec.learner.epochs)

    def ended(self, job: Job, failure: Failure | None) -> None:
        if failure and failure.cause == "disk":
            raise disk_full(failure.message)
        for record in job.records:
            self._trial_ended(record.key, failure, was_packed=bool(job.pack))
        if self._retries.are_all_alike and self.has_work and not self._has_any_scores():
            raise self._retries.as_error()

    def settled(self, record: Record) -> None:
        """Called once a trial has its outcome."""
        session = self.session
        self._tell_optuna(record)
        self._new_bytes += session.folder.store.sizes(f"trials/{record.key}").get(trial_file(record.key, WEIGHTS), 0)
        if self._new_bytes > session.plan.settings.run.keep_weights_mb * 1e6:
            self.trim_weights(self.due)
        session.progress.running(record.key, 0)
        # Against the leader and the baseline alone, so that a trial costs no more in a large sweep than in a small one.
        self._show(self.roster.ranking([*self._leaders, self.roster.method_of[record.key]]))

    def trim_weights(self, unfinished: Iterable[str] = ()) -> None:
        """To ``run.keep_weights_mb``. It is done each time that another allowance's worth has arrived."""
        session = self.session
        ranking = self.roster.ranking()
        leaders = (candidate for candidate in (ranking.best, ranking.baseline) if candidate)
        spare = [*unfinished, *(record.key for candidate in leaders for record in candidate.records)]
        megabytes = session.plan.settings.run.keep_weights_mb
        trim_weights(session.folder, session.records, session.plan.objective, megabytes, spare)
        self._new_bytes = 0

    def _started(self, record: Record, pack: tuple[str, ...]) -> Record:
        """A finished trial stays finished while it gets another calibrator."""
        return record if record.status == "finished" else self.session.restart(record, self.roster.stage, pack)

    def _trial_ended(self, key: str, failure: Failure | None, was_packed: bool) -> None:
        session = self.session
        record = session.folder.record(key) or session.records[key]
        if self.is_settled(record):
            session.remember(record)
            if record.has_diverged:
                self._retries.give_up(record)
            for warning in record.warnings:
                session.progress.say_once(f"Note: {warning}")
        else:
            failure = failure or Failure(cause="crash", message="The worker ended without a result.")
            record = self._retries.note(record, failure, was_packed)
            if key not in self._retries.failed:
                self._again.append(key)
                return
        self.due.remove(key)
        self.settled(record)

    def _tell_optuna(self, record: Record) -> None:
        if record.status in STATES:
            learner = self.roster.learners[self.roster.method_of[record.key]]
            trial = ended_trial(record, self.point(learner), self.roster.values(record))
            self.session.tracker.add_to_study(self._study_name, trial)

    def _has_any_scores(self) -> bool:
        records = self.session.records
        return any(key in records and records[key].calibrations for key in self.roster.method_of)

    def _give_up_unstarted(self) -> None:
        """The baseline always trains, so that there is something to ship."""
        waiting = set(self._waiting)
        names = [name for name, keys in self.roster.keys.items() if name != BASELINE and waiting.issuperset(keys)]
        for name in names:
            for key in self.roster.withdraw(name):
                self._waiting.remove(key)
                self.due.remove(key)
        if names:
            self.session.progress.say(
                f"Time is short: the {self.roster.stage} stage leaves out {counted(len(names), 'method')}."
            )
            self.publish()

    def _show(self, ranking: Ranking) -> None:
        best = ranking.best
        objective = self.session.plan.objective
        self._leaders = [candidate.method for candidate in (best, ranking.baseline) if candidate]
        note = f"best {objective.metrics[0]} {objective.values(best.scores)[0]:.4f} {best.method}" if best else ""
        self.session.progress.stage(self.roster.stage, len(self.roster) - len(self.due), self.size, note)


Result = TypeVar("Result")
Steps = Generator[TrialQueue, None, Result]
"""Yields a queue, and goes on once that has been drained."""


class Queues:
    """One after another, as one queue. So Ray keeps its actors from stage to stage, and each imports only once."""

    def __init__(self, queues: Iterator[TrialQueue]) -> None:
        self._later = (queue for queue in queues if queue.has_work)
        self._current = next(self._later, None)
        self._running = 0

    @property
    def has_work(self) -> bool:
        return self._current is not None

    def take(self) -> Job | None:
        while self._current:
            if (job := self._current.take()) or self._running:
                self._running += bool(job)
                return job
            self._current.trim_weights()
            self._current = next(self._later, None)
        return None

    def advanced(self, job: Job, epoch: int) -> None:
        assert self._current is not None
        self._current.advanced(job, epoch)

    def ended(self, job: Job, failure: Failure | None) -> None:
        assert self._current is not None
        self._running -= 1
        self._current.ended(job, failure)
