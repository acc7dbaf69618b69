"""Hands out a stage's unfinished trials, and passes each outcome on to those that it concerns."""

import math
import time
from collections import deque
from collections.abc import Sequence

from orchestrator.errors import disk_full
from orchestrator.executors.base import Job, Watch
from orchestrator.results.ranking import Ranking
from orchestrator.run.training.retries import Setbacks
from orchestrator.run.training.roster import Roster
from orchestrator.run.training.session import Workspace
from orchestrator.run.training.weight_budget import WeightBudget
from orchestrator.store.records import Failure, Record, Stage
from orchestrator.tracking.optuna_view import StoredStudy
from search_spaces.methods import Variant
from search_spaces.space import SWITCH, Point
from trainables.contest.objective import BASELINE
from trainables.support.wording import counted


class TrialQueue:
    """A fixed list of variants, in order. Subclasses add to the list, or hold trials back."""

    watch: Watch | None = None

    def __init__(self, work: Workspace, stage: Stage, variants: Sequence[Variant]) -> None:
        self.work = work
        self.roster = Roster(work, stage)
        self.setbacks = Setbacks(work)
        self.weights = WeightBudget(work, self.roster)
        self.due: dict[str, Record] = {}
        self._waiting: deque[str] = deque()
        self._retries: deque[str] = deque()
        self._leaders: list[str] = []
        name = work.plan.study if stage == "sweep" else f"{work.plan.study}-{stage}"
        self._stored_study = StoredStudy(work.folder.local_files(), name, work.plan.objective)
        for variant in variants:
            self.add(variant)
        self.publish()

    @property
    def size(self) -> int:
        return len(self.roster)

    @property
    def has_work(self) -> bool:
        return bool(self.due) or len(self.roster) < self.size

    def add(self, variant: Variant) -> None:
        for record in self.roster.enrol(variant):
            if self.is_settled(record):
                self._stored_study.add(record, self.point(variant), self.roster.values(record))
                if record.status == "failed":
                    self.setbacks.failed[record.key] = record.failures[-1]
            else:
                self.due[record.key] = record
                self._waiting.append(record.key)

    def publish(self) -> None:
        self.roster.publish(self.size)
        self._show(self.roster.ranking())

    def is_settled(self, record: Record) -> bool:
        """Whether running it again would change nothing. Only divergence is sure to repeat."""
        has_diverged = record.status == "failed" and record.failures[-1].cause == "diverged"
        return has_diverged or self.roster.is_complete(record)

    def point(self, variant: Variant) -> Point:
        """The variant as Optuna's parameters."""
        names = dict.fromkeys([*self.work.settings.training_components, *variant.recipe.components])
        return {name: (name in variant.recipe.components, SWITCH) for name in names}

    def claim(self, record: Record) -> bool:
        """Whether a waiting trial may start now. If so, it does."""
        return True

    def take(self) -> Job | None:
        if time.monotonic() > self.work.launch.deadlines.get(self.roster.stage, math.inf):
            self._give_up_unstarted()
        key = self._retries.popleft() if self._retries else self._next_waiting()
        if key is None:
            return None
        record = self.due[key]
        if record.status != "finished":  # a finished trial stays finished while it gets another calibrator
            record = record.model_copy(update={"status": "started"})
            self.work.save(record)
        return Job(record=record, calibrators=self.roster.calibrators, watch=self.watch)

    def advanced(self, key: str, epoch: int) -> None:
        record = self.work.records[key]
        self.work.tracker.update(record)
        self.work.progress.running(key, epoch / record.spec.training.epochs)

    def ended(self, key: str, failure: Failure | None) -> None:
        work = self.work
        if failure and failure.cause == "disk":
            raise disk_full(failure.message)
        record = work.folder.record(key) or work.records[key]
        if record.status == "pruned" or self.roster.is_complete(record):
            work.remember(record)
            for warning in record.warnings:
                work.progress.say_once(f"Note: {warning}")
        else:
            failure = failure or Failure(cause="crash", message="The worker ended without a result.")
            record = self.setbacks.note(record, failure)
            if key not in self.setbacks.failed:
                self.due[key] = record
                self._retries.append(key)
                return
        del self.due[key]
        self.settled(record)
        if self.setbacks.are_all_alike and self.has_work and not self.roster.ranking().best:
            raise self.setbacks.as_error()

    def settled(self, record: Record) -> None:
        """Called once a trial has its outcome."""
        variant = self.roster.variant_of(record.key)
        self._stored_study.add(record, self.point(variant), self.roster.values(record))
        self.weights.count(record.key, self.due)
        self.work.progress.running(record.key, 0)
        # Against the leader and the baseline alone, so that a trial costs no more in a large sweep than in a small one.
        self._show(self.roster.ranking([*self._leaders, variant.name]))

    def _give_up_unstarted(self) -> None:
        """The baseline always trains, so that there is something to ship."""
        waiting = set(self._waiting)
        names = [name for name, keys in self.roster.keys.items() if name != BASELINE and waiting.issuperset(keys)]
        for name in names:
            for key in self.roster.withdraw(name):
                self._waiting.remove(key)
                del self.due[key]
        if names:
            self.work.progress.say(
                f"Time is short: the {self.roster.stage} stage leaves out {counted(len(names), 'method')}."
            )
            self.publish()

    def _next_waiting(self) -> str | None:
        if key := next((key for key in self._waiting if self.claim(self.due[key])), None):
            self._waiting.remove(key)
        return key

    def _show(self, ranking: Ranking) -> None:
        best = ranking.best
        objective = self.roster.objective
        self._leaders = [candidate.method for candidate in (best, ranking.baseline) if candidate]
        note = f"best {objective.metrics[0]} {objective.values(best.scores)[0]:.4f} {best.method}" if best else ""
        self.work.progress.stage(self.roster.stage, len(self.roster) - len(self.due), self.size, note)
