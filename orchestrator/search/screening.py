"""The screen stage, in which the subsets of a seed share their early epochs."""

from collections.abc import Sequence

from orchestrator.folder.records import Record, StagePlan
from orchestrator.folder.sweep_folder import trunk_file
from orchestrator.stage import TrialQueue
from orchestrator.workspace import Workspace
from search_spaces.methods import Variant
from search_spaces.objective import Objective


class ScreenQueue(TrialQueue):
    """A seed's first trial trains the trunk on its way, and the others wait for it. If it fails, the next tries."""

    def __init__(self, work: Workspace, variants: Sequence[Variant], branch: int, full_trials: int) -> None:
        self.branch = branch
        self._pioneers: dict[int, str] = {}
        self._ready: set[int] = set()
        work.set_stage("sweep", StagePlan(calibrators=(), trials={}, size=full_trials))  # until the leaders are known
        super().__init__(work, "screen", variants)

    @property
    def objective(self) -> Objective:
        return self.work.settings.screen.lenient(super().objective)

    def claim(self, record: Record) -> bool:
        seed = record.spec.seed
        if seed not in self._ready and seed not in self._pioneers:
            self._pioneers[seed] = record.key
            self._look_for_trunk(record)
            return True
        return seed in self._ready

    def advanced(self, key: str, epoch: int) -> None:
        super().advanced(key, epoch)
        self._look_for_trunk(self.work.records[key])

    def settled(self, record: Record) -> None:
        self._pioneers.pop(record.spec.seed, None)

    def _look_for_trunk(self, record: Record) -> None:
        if record.spec.seed not in self._ready and self.work.folder.store.exists(trunk_file(record.spec)):
            self._ready.add(record.spec.seed)
