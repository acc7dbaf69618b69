"""Keeps a stage's saved weights within ``run.keep_weights_mb`` while it runs."""

from collections.abc import Iterable

from orchestrator.run.training.roster import Roster
from orchestrator.run.training.session import Workspace
from orchestrator.store.folder import WEIGHTS, trial_file
from orchestrator.store.retention import trim_weights


class WeightBudget:
    def __init__(self, work: Workspace, roster: Roster) -> None:
        self._work = work
        self._roster = roster
        self._megabytes = work.settings.run.keep_weights_mb
        self._new_bytes = 0

    def count(self, key: str, unfinished: Iterable[str]) -> None:
        """Trims each time another allowance's worth has arrived."""
        self._new_bytes += self._work.folder.store.sizes(f"trials/{key}").get(trial_file(key, WEIGHTS), 0)
        if self._new_bytes > self._megabytes * 1e6:
            self.trim(unfinished)

    def trim(self, unfinished: Iterable[str] = ()) -> None:
        work = self._work
        ranking = self._roster.ranking()
        leaders = (candidate for candidate in (ranking.best, ranking.baseline) if candidate)
        spare = [*unfinished, *(record.key for candidate in leaders for record in candidate.records)]
        trim_weights(work.folder, work.records, work.plan.objective, self._megabytes, spare)
        self._new_bytes = 0
