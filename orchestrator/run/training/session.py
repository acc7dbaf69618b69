"""The state that all stages of one launch share."""

from dataclasses import dataclass

from orchestrator.run.plan import Launch
from orchestrator.store.folder import PLAN, SweepFolder
from orchestrator.store.records import Plan, Record, Stage, StagePlan
from orchestrator.terminal import Progress
from orchestrator.tracking.tracker import Tracker
from search_spaces.settings import Settings


@dataclass
class Workspace:
    launch: Launch
    plan: Plan
    records: dict[str, Record]
    tracker: Tracker
    progress: Progress

    @property
    def settings(self) -> Settings:
        return self.launch.settings

    @property
    def folder(self) -> SweepFolder:
        return self.launch.folder

    def set_stage(self, name: Stage, stage: StagePlan) -> None:
        self.plan = self.plan.model_copy(update={"stages": {**self.plan.stages, name: stage}})
        self.folder.save(PLAN, self.plan)

    def save(self, record: Record) -> None:
        self.folder.save_record(record)
        self.remember(record)

    def remember(self, record: Record) -> None:
        """Take note of a record that is already on disk."""
        self.records[record.key] = record
        self.tracker.update(record)
