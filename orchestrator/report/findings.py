"""What every part of the report reads."""

from collections.abc import Callable

from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions, settled
from orchestrator.results.ranking import Ranking
from orchestrator.store.records import StagePlan
from search_spaces.studies import study_named
from search_spaces.studies.base import Study
from trainables.contest.calibrating import is_for_fitting
from trainables.errors import unknown
from trainables.metrics.names import METRICS


class Findings:
    """The verdict is the latest study's. Other studies in the folder add their own sections."""

    def __init__(self, outcome: Outcome, metric: str, split: str | None) -> None:
        self.folder = outcome.folder
        self.records = outcome.records
        self.data = outcome.identity.data
        self.saved = SavedPredictions(self.folder)
        self.objective = outcome.plan.objective
        self.shifts = [name for name in self.data.sizes if name.startswith("shift/")]
        self.reported = outcome.reported
        self.main = "shift" if self.shifts else "test"
        self.splits = [
            name for name in self.data.sizes if name != "train" and not is_for_fitting(name)
        ] + self.reported[1:]
        self.metric = metric
        self.split = split or self.main
        for what, name, known in (("metric", self.metric, METRICS), ("split", self.split, self.splits)):
            if name not in known:
                raise unknown(what, name, known)
        self.outcome = outcome if outcome.plan.complete else settled(self.saved, outcome)
        self.plan = self.outcome.plan
        self.contenders = self.outcome.contenders
        unscreened = (plan for plan in outcome.plans.values() if not plan.is_screened)
        self._stages = {study_named(plan.study): plan.stages["sweep"] for plan in unscreened}
        self._rankings = {outcome.study: self.outcome.rankings["sweep"]}

    def stage(self, suits: Callable[[Study], bool]) -> StagePlan | None:
        """The sweep stage of the largest study here that suits."""
        return next((self._stages[study] for study in self._largest_first(suits)), None)

    def ranking(self, suits: Callable[[Study], bool]) -> Ranking | None:
        """Likewise, among those that have results."""
        for study in self._largest_first(suits):
            if study not in self._rankings:
                self._rankings[study] = Ranking(self._stages[study], self.records, self.objective)
            if self._rankings[study].candidates:
                return self._rankings[study]
        return None

    def _largest_first(self, suits: Callable[[Study], bool]) -> list[Study]:
        return sorted(filter(suits, self._stages), key=lambda study: -len(self._stages[study].trials))
