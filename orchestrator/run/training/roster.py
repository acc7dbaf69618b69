"""The trials that make up one stage, and how they rank."""

from collections.abc import Iterable

from orchestrator.results.ranking import Ranking, best_scores
from orchestrator.run.training.session import Workspace
from orchestrator.store.records import Record, Stage, StagePlan
from search_spaces.methods import Variant
from trainables.contest.objective import BASELINE, Objective
from trainables.metrics.names import Scores


class Roster:
    def __init__(self, work: Workspace, stage: Stage) -> None:
        self._work = work
        self.stage = stage
        self.calibrators = work.launch.calibrators(stage)
        self.variants: dict[str, Variant] = {}
        self.keys: dict[str, tuple[str, ...]] = {}
        self._method_of: dict[str, str] = {}

    def __len__(self) -> int:
        return len(self._method_of)

    @property
    def objective(self) -> Objective:
        objective = self._work.plan.objective
        return self._work.settings.screen.lenient(objective) if self.stage == "screen" else objective

    def enrol(self, variant: Variant) -> list[Record]:
        """A record for each seed: the stored one, or else a new one."""
        work = self._work
        branch = work.launch.branch if self.stage == "screen" else 0
        records = []
        for seed in work.settings.seeds_of(self.stage):
            spec = variant.spec(work.launch.setup, seed, branch)
            new = Record(key=spec.key(), study=work.plan.study, stage=self.stage, method=variant.name, spec=spec)
            records.append(work.records.get(new.key, new))
            self._method_of[new.key] = variant.name
        self.variants[variant.name] = variant
        self.keys[variant.name] = tuple(record.key for record in records)
        return records

    def withdraw(self, method: str) -> tuple[str, ...]:
        """Returns its trials' keys."""
        del self.variants[method]
        for key in self.keys[method]:
            del self._method_of[key]
        return self.keys.pop(method)

    def publish(self, size: int) -> None:
        """Write the plan, for ``peacock status``."""
        calibrators = tuple(part.name for part in self.calibrators)
        self._work.set_stage(self.stage, StagePlan(calibrators=calibrators, trials=self.keys, size=size))

    def variant_of(self, key: str) -> Variant:
        return self.variants[self._method_of[key]]

    def ranking(self, methods: Iterable[str] | None = None) -> Ranking:
        stage = self._work.plan.stages[self.stage]
        if methods is not None:
            stage = stage.model_copy(update={"trials": {name: stage.trials[name] for name in methods}})
        return Ranking(stage, self._work.records, self.objective)

    def shortlist(self, count: int) -> list[Variant]:
        """The baseline and the ``count`` best other methods, for the next stage.

        Narrow margins are for the winner alone: one seed misses them by chance, and an extra can win the loss back.
        """
        objective = self.objective
        if self.stage == "sweep" and objective.clean_margin is not None:
            objective = self._work.settings.screen.lenient(objective)
        ranking = Ranking(self._work.plan.stages[self.stage], self._work.records, objective)
        return [self.variants[name] for name in dict.fromkeys([BASELINE, *ranking.finalists(count)])]

    def is_complete(self, record: Record) -> bool:
        return record.status == "finished" and not record.lacking(self.calibrators)

    def scores(self, record: Record) -> Scores:
        return best_scores(record, self.objective, (part.name for part in self.calibrators))

    def values(self, record: Record) -> tuple[float, ...] | None:
        scores = self.scores(record)
        return self.objective.values(scores) if scores else None
