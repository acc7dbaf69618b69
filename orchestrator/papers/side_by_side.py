"""The methods that a paper's table sets side by side, and their figures over seeds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from orchestrator.report.table import Cell, Figure, Table
from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions
from orchestrator.results.ranking import Candidate
from orchestrator.store.records import Record, StagePlan
from search_spaces.studies.base import Study
from trainables.criterion.recipe import POST_HOC_COMPONENT, Recipe
from trainables.learners.base import Learner
from trainables.learners.network import NetworkLearner


@dataclass(frozen=True)
class SideBySide:
    """A stage's methods, by name. Unlike a ``Ranking`` it keeps one with a seed that failed or has not run."""

    title: str
    stage: StagePlan
    outcome: Outcome
    saved: SavedPredictions

    @property
    def methods(self) -> list[str]:
        return list(self.stage.trials)

    @property
    def learners(self) -> dict[str, Learner]:
        """Of the methods that have started."""
        return {method: record.spec.learner for method in self.methods for record in self._records(method)}

    @property
    def recipes(self) -> dict[str, Recipe]:
        """Of the networks among those."""
        return {method: own.recipe for method, own in self.learners.items() if isinstance(own, NetworkLearner)}

    @property
    def post_hoc(self) -> str:
        """The calibrator that the Peacock paper would apply."""
        return POST_HOC_COMPONENT if POST_HOC_COMPONENT in self.stage.calibrators else "temperature"

    @property
    def failures(self) -> list[str]:
        failed = ((m, record) for m in self.methods for record in self._records(m) if record.status == "failed")
        return [f"{method}, seed {r.spec.seed}, failed: {r.failures[-1].message}" for method, r in failed]

    def only(self, methods: Iterable[str]) -> Self:
        trials = {method: self.stage.trials[method] for method in methods}
        return replace(self, stage=self.stage.model_copy(update={"trials": trials}))

    def networks(self) -> Self:
        """Without the other learners, which have neither losses nor epochs to compare."""
        others = self.learners.keys() - self.recipes.keys()
        return self.only(method for method in self.methods if method not in others)

    def finished(self, method: str, calibrator: str = "none") -> Candidate:
        return Candidate(method, calibrator, tuple(r for r in self._records(method) if r.scores(calibrator)))

    def planned(self, method: str, calibrator: str = "none") -> int:
        """How many seeds should have scores. None should if the calibrator reads features that the learner lacks."""
        lacking = (record for record in self.finished(method).records if calibrator not in record.calibrations)
        return 0 if any(not record.spec.learner.has_features for record in lacking) else len(self.stage.trials[method])

    def each(
        self, method: str, value: Callable[[Record], float | None], calibrator: str = "none", digits: int = 1
    ) -> Figure:
        values = map(value, self.finished(method, calibrator).records)
        return Figure([own for own in values if own is not None], digits, self.planned(method, calibrator))

    def figure(self, method: str, split: str, metric: str, calibrator: str = "none", factor: int = 1) -> Figure:
        """``factor`` is on top of the metric's usual one."""
        values = (factor * scores[split][metric] for scores in self.finished(method, calibrator).by_seed)
        return replace(Figure.scaled(metric, *values), planned=self.planned(method, calibrator))

    def row(self, split: str, metric: str, calibrator: str = "none") -> list[Figure]:
        return [self.figure(method, split, metric, calibrator) for method in self.methods]

    def table(
        self, name: str, caption: str, header: Sequence[str], rows: Sequence[Sequence[Cell]], labels: int = 1
    ) -> Table:
        return Table(f"{self.title}-{name}", caption, header, rows, labels, self.failures)

    def _records(self, method: str) -> list[Record]:
        records = self.outcome.records
        return [records[key] for key in self.stage.trials[method] if key in records]


def largest(outcome: Outcome, saved: SavedPredictions, title: str, suits: Callable[[Study], bool]) -> SideBySide | None:
    """The methods of the largest study in the folder that suits."""
    return next((SideBySide(title, stage, outcome, saved) for stage in outcome.sweep_stages(suits)), None)


def compared(outcome: Outcome, saved: SavedPredictions) -> list[SideBySide]:
    """The last is the one to quote: the named methods, or else the finalists, or else the leaders."""
    stage = outcome.deciding.stage
    result = []
    if outcome.final:
        ensembles = {candidate.method for candidate in outcome.final if candidate.members}
        singles = (method for method in stage.trials if method not in ensembles)
        result.append(SideBySide("finalists", stage, outcome, saved).only(singles))
    elif not outcome.study.compares_methods and outcome.contenders:
        leaders = (candidate.method for candidate in outcome.contenders)
        result.append(SideBySide("leaders", stage, outcome, saved).only(leaders))
    if baselines := largest(outcome, saved, "baselines", lambda study: study.compares_methods):
        result.append(baselines)
    return result
