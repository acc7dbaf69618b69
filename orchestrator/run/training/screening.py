"""The screen stage, in which the subsets of a seed share their early epochs."""

from collections.abc import Sequence

from orchestrator.run.training.queue import TrialQueue
from orchestrator.run.training.session import Workspace
from orchestrator.store.folder import trunk_file
from orchestrator.store.records import Record, StagePlan
from search_spaces.methods import Variant


class ScreenQueue(TrialQueue):
    """A seed's first trial trains the trunk on its way, and the others wait for it. If it fails, the next tries."""

    def __init__(self, work: Workspace, variants: Sequence[Variant]) -> None:
        self._pioneers: dict[int, str] = {}
        self._ready: set[int] = set()
        until_the_leaders_are_known = StagePlan(calibrators=(), trials={}, size=work.launch.sizes["sweep"])
        work.set_stage("sweep", until_the_leaders_are_known)
        super().__init__(work, "screen", variants)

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
        super().settled(record)
        self._pioneers.pop(record.spec.seed, None)

    def _look_for_trunk(self, record: Record) -> None:
        if record.spec.seed not in self._ready and self.work.folder.store.exists(trunk_file(record.spec)):
            self._ready.add(record.spec.seed)
