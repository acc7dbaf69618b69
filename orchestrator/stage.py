"""One stage of a sweep: hands out its unfinished trials, and decides what follows each outcome."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Sequence

from orchestrator.errors import SweepStopped, disk_full
from orchestrator.execution.failures import RETRIED
from orchestrator.execution.job import Job, Watch
from orchestrator.folder.records import Failure, Record, Stage, StagePlan
from orchestrator.folder.retention import trim_weights
from orchestrator.folder.sweep_folder import RECORD, WEIGHTS, trial_file
from orchestrator.selection import Ranking, best_scores
from orchestrator.tracking.optuna_view import StoredStudy
from orchestrator.workspace import Workspace
from search_spaces.methods import BASELINE, Variant
from search_spaces.objective import Objective
from search_spaces.space import SWITCH, Point
from trainables.scores import Scores

_FAILURES_TO_STOP = 3
_FAILURES_KEPT = 10


class TrialQueue:
    watch: Watch | None = None
    branch = 0

    def __init__(self, work: Workspace, stage: Stage, variants: Sequence[Variant]) -> None:
        self.work, self.stage = work, stage
        self.variants: dict[str, Variant] = {}
        self.failed: dict[str, Failure] = {}
        self._calibrators = work.settings.calibrator_parts(stage)
        self._keys: dict[str, tuple[str, ...]] = {}
        self._method_of: dict[str, str] = {}
        self._leaders: list[str] = []
        self.due: dict[str, Record] = {}
        self._waiting: deque[str] = deque()
        self._retries: deque[str] = deque()
        self._strikes: Counter[tuple[str, int]] = Counter()
        self._weight_bytes = 0
        name = work.plan.study if stage == "sweep" else f"{work.plan.study}-{stage}"
        self._study = StoredStudy(work.folder.local_files(), name, work.plan.objective)
        for variant in variants:
            self.add(variant)
        self.publish()

    @property
    def objective(self) -> Objective:
        return self.work.plan.objective

    @property
    def size(self) -> int:
        return self.planned

    @property
    def planned(self) -> int:
        return sum(map(len, self._keys.values()))

    @property
    def has_work(self) -> bool:
        return bool(self.due) or self.planned < self.size

    def ranking(self, methods: Iterable[str] | None = None) -> Ranking:
        stage = self.work.plan.stages[self.stage]
        if methods is not None:
            stage = stage.model_copy(update={"trials": {name: stage.trials[name] for name in methods}})
        return Ranking(stage, self.work.records, self.objective)

    def shortlist(self, count: int) -> list[Variant]:
        """The baseline and the ``count`` best other methods, for the next stage."""
        return [self.variants[name] for name in dict.fromkeys([BASELINE, *self.ranking().finalists(count)])]

    def add(self, variant: Variant) -> None:
        work = self.work
        specs = [
            variant.spec(work.settings, work.data, seed, self.branch) for seed in work.settings.seeds_of(self.stage)
        ]
        keys = tuple(spec.key() for spec in specs)
        self.variants[variant.name], self._keys[variant.name] = variant, keys
        for key, spec in zip(keys, specs, strict=True):
            self._method_of[key] = variant.name
            new = Record(key=key, study=work.plan.study, stage=self.stage, method=variant.name, spec=spec)
            record = work.records.get(key, new)
            if self.is_settled(record):
                self._study.add(record, self.point(variant), self.values(record))
                if record.status == "failed":
                    self.failed[key] = record.failures[-1]
            else:
                self.due[key] = record
                self._waiting.append(key)

    def publish(self) -> None:
        """Write the plan, for `peacock status`, and bring the progress bar up to date."""
        calibrators = tuple(part.name for part in self._calibrators)
        self.work.set_stage(self.stage, StagePlan(calibrators=calibrators, trials=self._keys, size=self.size))
        self._show(self.ranking())

    def is_settled(self, record: Record) -> bool:
        """Whether running it again would change nothing. Only divergence is sure to repeat."""
        if record.status == "finished":
            return not record.lacking(self._calibrators)
        return record.status == "failed" and record.failures[-1].cause == "diverged"

    def point(self, variant: Variant) -> Point:
        """The variant as Optuna's parameters."""
        names = dict.fromkeys([*self.work.settings.training_components, *variant.recipe.components])
        return {name: (name in variant.recipe.components, SWITCH) for name in names}

    def scores(self, record: Record) -> Scores:
        return best_scores(record, self.objective, (part.name for part in self._calibrators))

    def values(self, record: Record) -> tuple[float, ...] | None:
        scores = self.scores(record)
        return self.objective.values(scores) if scores else None

    def claim(self, record: Record) -> bool:
        """Whether a waiting trial may start now. If so, it does."""
        return True

    def take(self) -> Job | None:
        key = self._retries.popleft() if self._retries else self._next_waiting()
        if key is None:
            return None
        record = self.due[key]
        if record.status != "finished":  # a finished trial stays finished while it gets another calibrator
            record = record.model_copy(update={"status": "started"})
            self.work.save(record)
        return Job(context=self.work.context, record=record, calibrators=self._calibrators, watch=self.watch)

    def advanced(self, key: str, epoch: int) -> None:
        record = self.work.records[key]
        self.work.tracker.update(record)
        self.work.progress.running(key, epoch / record.spec.training.epochs)

    def ended(self, key: str, failure: Failure | None) -> None:
        work = self.work
        if failure and failure.cause == "disk":
            raise disk_full(failure.message)
        record = work.folder.record(key) or work.records[key]
        if record.status == "pruned" or (record.status == "finished" and not record.lacking(self._calibrators)):
            work.remember(record)
            for warning in record.warnings:
                work.progress.say_once(f"Note: {warning}")
        else:
            failure = failure or Failure(cause="crash", message="The worker ended without a result.")
            retry = self._earns_retry(key, failure)
            status = "finished" if record.status == "finished" else "started" if retry else "failed"
            record = record.model_copy(
                update={"status": status, "failures": (*record.failures, failure)[-_FAILURES_KEPT:]}
            )
            work.save(record)
            outcome = "will be tried again" if retry else "failed"
            work.progress.say(f"{record.method} (seed {record.spec.seed}) {outcome}: {failure.message}")
            if retry:
                self.due[key] = record
                self._retries.append(key)
                return
            self.failed[key] = failure
        del self.due[key]
        self._study.add(record, self.point(self.variants[self._method_of[key]]), self.values(record))
        self.settled(record)
        work.progress.running(key, 0)
        # Against the leader and the baseline alone, so that a trial costs no more in a large sweep than in a small one.
        self._show(self.ranking([*self._leaders, self._method_of[key]]))
        self._stop_if_hopeless()

    def settled(self, record: Record) -> None:
        """Called once a trial has its outcome. Trims weights each time another allowance's worth has arrived."""
        work, allowance = self.work, self.work.settings.run.keep_weights_mb
        self._weight_bytes += work.folder.store.sizes(f"trials/{record.key}").get(trial_file(record.key, WEIGHTS), 0)
        if self._weight_bytes > allowance * 1e6:
            self.trim()

    def trim(self) -> None:
        work, ranking = self.work, self.ranking()
        spare = [*self.due, *(record.key for c in (ranking.best, ranking.baseline) if c for record in c.records)]
        trim_weights(work.folder, work.records, work.plan.objective, work.settings.run.keep_weights_mb, spare)
        self._weight_bytes = 0

    def _next_waiting(self) -> str | None:
        if key := next((key for key in self._waiting if self.claim(self.due[key])), None):
            self._waiting.remove(key)
        return key

    def _earns_retry(self, key: str, failure: Failure) -> bool:
        """Retries are counted for each checkpoint, so a long trial survives many pre-emptions but no loop."""
        place = key, len(self.work.folder.history(key))
        self._strikes[place] += 1
        return failure.cause in RETRIED and self._strikes[place] <= self.work.settings.run.retries

    def _stop_if_hopeless(self) -> None:
        kinds = {(failure.cause, re.sub(r"\d+|nan|-?inf", "", failure.message)) for failure in self.failed.values()}
        if len(self.failed) < _FAILURES_TO_STOP or len(kinds) > 1 or not self.has_work or self.ranking().best:
            return
        key, failure = next(iter(self.failed.items()))
        raise SweepStopped(
            f"The first {len(self.failed)} trials all failed in the same way, so the sweep stopped:\n"
            f"{failure.message}\n"
            f"The traceback is in {self.work.folder}/{trial_file(key, RECORD)}."
        )

    def _show(self, ranking: Ranking) -> None:
        best, objective = ranking.best, self.objective
        self._leaders = [candidate.method for candidate in (best, ranking.baseline) if candidate]
        note = f"best {objective.metrics[0]} {objective.values(best.scores)[0]:.4f} {best.method}" if best else ""
        self.work.progress.stage(self.stage, self.planned - len(self.due), self.size, note)
