"""The records as they stand while trials run, and the trials that make up one stage."""

from collections.abc import Iterable
from typing import Any

from orchestrator.results.ranking import Ranking, best_scores
from orchestrator.run.plan import Plan
from orchestrator.store.folder import CHECKPOINT, PLAN, SweepFolder, trial_file
from orchestrator.store.records import PlanRecord, Record, Stage, StagePlan, by_content
from orchestrator.terminal import Progress
from orchestrator.tracking.tracker import Tracker
from trainables.calibrators.fitting import needs_features
from trainables.contest.objective import BASELINE
from trainables.learners.base import Learner
from trainables.learners.network import NetworkLearner
from trainables.learners.trial import Ensemble, Trial
from trainables.metrics.names import Scores
from trainables.parts.part import Part


class Session:
    """Whatever it is told goes to the folder, and on to MLflow."""

    def __init__(
        self, plan: Plan, folder: SweepFolder, records: dict[str, Record], tracker: Tracker, progress: Progress
    ) -> None:
        self.plan = plan
        self.folder = folder
        self.records = records
        self.tracker = tracker
        self.progress = progress
        self.plan_record = PlanRecord(study=plan.study.name, objective=plan.objective, stages={})
        self._stored_keys = {content: record.key for content, record in by_content(records).items()}

    def key_of(self, spec: Trial | Ensemble) -> str:
        key = spec.key()
        return self._stored_keys.get(key, key)

    def record_of(self, spec: Trial | Ensemble, stage: Stage, method: str) -> Record:
        """The stored one, or else a new one."""
        key = self.key_of(spec)
        return self.records.get(key) or Record(
            key=key, study=self.plan.study.name, stage=stage, method=method, spec=spec
        )

    def seeds_of(self, learner: Learner, stage: Stage, method: str) -> list[Record]:
        trials = (self.plan.setup.trial(learner, seed) for seed in self.plan.settings.seeds_of(stage))
        return [self.record_of(trial, stage, method) for trial in trials]

    def set_stage(self, name: Stage, stage: StagePlan) -> None:
        self.plan_record = self.plan_record.model_copy(update={"stages": {**self.plan_record.stages, name: stage}})
        self.folder.save(PLAN, self.plan_record)

    def save(self, record: Record) -> None:
        self.folder.save_record(record)
        self.remember(record)

    def restart(self, record: Record, stage: Stage, pack: tuple[str, ...] = ()) -> Record:
        """Save an unfinished trial as started. One that was pruned begins anew."""
        if record.status == "pruned":
            self.folder.store.delete(trial_file(record.key, CHECKPOINT))
        changes: dict[str, Any] = {"status": "started", "stage": stage, "calibrations": {}, "pack": pack}
        self.save(record := record.model_copy(update=changes))
        return record

    def remember(self, record: Record) -> None:
        """Take note of a record that is already on disk."""
        self.records[record.key] = record
        self.tracker.update(record)


class Roster:
    """One stage's learners, their trials, and how they rank."""

    def __init__(self, session: Session, stage: Stage) -> None:
        self._session = session
        self._objective = session.plan.objective
        self._calibrators = session.plan.calibrators(stage)
        self.stage = stage
        self.learners: dict[str, Learner] = {}
        self.keys: dict[str, tuple[str, ...]] = {}
        self.method_of: dict[str, str] = {}
        self._enrolled: dict[str, Record] = {}

    def __len__(self) -> int:
        return len(self.method_of)

    def enrol(self, method: str, learner: Learner) -> list[Record]:
        records = self._session.seeds_of(learner, self.stage, method)
        self.learners[method] = learner
        self.keys[method] = tuple(record.key for record in records)
        self.method_of |= dict.fromkeys(self.keys[method], method)
        self._enrolled |= {record.key: record for record in records}
        return records

    def record(self, key: str) -> Record:
        """As it stands now."""
        return self._session.records.get(key) or self._enrolled[key]

    def withdraw(self, method: str) -> tuple[str, ...]:
        """Returns its trials' keys."""
        del self.learners[method]
        for key in self.keys[method]:
            del self.method_of[key]
        return self.keys.pop(method)

    def publish(self, size: int) -> None:
        """Write the plan, for ``peacock status``."""
        calibrators = tuple(part.name for part in self._calibrators)
        self._session.set_stage(self.stage, StagePlan(calibrators=calibrators, trials=self.keys, size=size))

    def ranking(self, methods: Iterable[str] | None = None) -> Ranking:
        stage = self._session.plan_record.stages[self.stage]
        if methods is not None:
            stage = stage.model_copy(update={"trials": {name: stage.trials[name] for name in methods}})
        return Ranking(stage, self._session.records, self._objective)

    def finalists(self, count: int) -> dict[str, NetworkLearner]:
        """The baseline and the ``count`` best other methods. Narrow margins are for the winner alone."""
        objective = self._objective
        if objective.clean_margin is not None:
            objective = self._session.plan.settings.screen.lenient(objective)
        ranking = Ranking(self._session.plan_record.stages[self.stage], self._session.records, objective)
        chosen = {name: self.learners[name] for name in [BASELINE, *ranking.finalists(count)]}
        return {name: learner for name, learner in chosen.items() if isinstance(learner, NetworkLearner)}

    def calibrators(self, record: Record) -> tuple[Part, ...]:
        """The stage's, less those that read features if the record's model has none."""
        has_features = isinstance(record.spec, Trial) and record.spec.learner.has_features
        return tuple(part for part in self._calibrators if has_features or not needs_features([part]))

    def is_complete(self, record: Record) -> bool:
        return record.status == "finished" and not record.lacking(self.calibrators(record))

    def scores(self, record: Record) -> Scores:
        return best_scores(record, self._objective, (part.name for part in self._calibrators))

    def values(self, record: Record) -> tuple[float, ...] | None:
        scores = self.scores(record)
        return self._objective.values(scores) if scores else None
