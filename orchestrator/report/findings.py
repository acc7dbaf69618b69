"""What every part of the report reads."""

from functools import cached_property

from orchestrator.analysis.intervals import Comparisons
from orchestrator.analysis.predictions import SavedPredictions
from orchestrator.analysis.ties import with_ties
from orchestrator.folder.records import Plan, Record, StagePlan
from orchestrator.folder.sweep_folder import SweepFolder
from orchestrator.selection import LEADERS, Candidate, Ranking, Verdict
from trainables.errors import unknown
from trainables.scores import METRICS

COMPARED = ("accuracy", "ece", "nll")


class Findings:
    """The verdict is the latest study's. Other studies in the folder add their own sections."""

    def __init__(
        self, folder: SweepFolder, plan: Plan, records: dict[str, Record], metric: str, split: str | None
    ) -> None:
        self.folder, self.records, self.identity = folder, records, folder.identity()
        self.data, self.saved, self.objective = self.identity.data, SavedPredictions(folder), plan.objective
        self.shifts = [name for name in self.data.sizes if name.startswith("shift/")]
        self.reported = ["test", "shift"] if self.shifts else ["test"]
        self.splits = [name for name in self.data.sizes if name not in ("train", "calib")] + self.reported[1:]
        self.metric, self.split = metric, split or self.reported[-1]
        for what, name, known in (("metric", self.metric, METRICS), ("split", self.split, self.splits)):
            if name not in known:
                raise unknown(what, name, known)
        verdict = Verdict.of(plan, records)
        self.plan, self.verdict = plan, verdict if plan.complete else with_ties(self.saved, verdict, self.objective)
        plans = folder.plans() | {plan.study: plan}
        self.plans = {study: plan for study, plan in plans.items() if "screen" not in plan.stages}
        self._rankings = {plan.study: self.verdict.rankings["sweep"]}

    @cached_property
    def comparisons(self) -> dict[str, Comparisons]:
        return {split: Comparisons(self.saved, split, COMPARED) for split in self.reported}

    @cached_property
    def contenders(self) -> list[Candidate]:
        """The winner, the deciding stage's leading methods, and the baseline."""
        return self.verdict.deciding.leaders(None if self.verdict.final else LEADERS, self.verdict.winner)

    def ranking(self, *studies: str) -> Ranking | None:
        """The sweep stage of the first of these studies that has results here."""
        for study in (study for study in studies if study in self.plans):
            if study not in self._rankings:
                self._rankings[study] = Ranking(self.plans[study].stages["sweep"], self.records, self.objective)
            if self._rankings[study].candidates:
                return self._rankings[study]
        return None

    def stage(self, study: str) -> StagePlan | None:
        return self.plans[study].stages["sweep"] if study in self.plans else None
