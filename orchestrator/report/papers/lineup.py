"""The methods that a paper's table sets side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from orchestrator.report.findings import Findings
from orchestrator.report.table import Cell, Figure, Table
from orchestrator.results.ranking import Candidate
from orchestrator.store.records import Record, StagePlan
from trainables.criterion.recipe import POST_HOC_COMPONENT, Recipe
from trainables.metrics.names import Scores, with_shift_mean


@dataclass(frozen=True)
class Method:
    """All its planned seeds, so that one that failed or has not run still shows."""

    name: str
    records: Sequence[Record]
    planned: int

    @property
    def recipe(self) -> Recipe | None:
        return self.records[0].spec.learner.recipe if self.records else None

    def finished(self, calibrator: str = "none") -> Candidate:
        return Candidate(self.name, calibrator, tuple(record for record in self.records if record.scores(calibrator)))

    def each(self, value: Callable[[Record], float | None], calibrator: str = "none", digits: int = 1) -> Figure:
        values = map(value, self.finished(calibrator).records)
        return Figure([own for own in values if own is not None], digits, self.planned)

    def figure(self, value: Callable[[Scores], float], calibrator: str = "none", digits: int = 1) -> Figure:
        return self.each(lambda record: value(with_shift_mean(record.scores(calibrator))), calibrator, digits)

    def percent(self, split: str, metric: str, calibrator: str = "none") -> Figure:
        return self.figure(lambda scores: 100 * scores[split][metric], calibrator)


@dataclass(frozen=True)
class Lineup:
    title: str
    methods: Sequence[Method]
    calibrators: Sequence[str]

    @classmethod
    def of(cls, title: str, found: Findings, stage: StagePlan, names: Sequence[str] = ()) -> Self:
        """Of the stage's methods, those in ``names`` or else all."""
        trials = {name: stage.trials[name] for name in names or stage.trials}
        records = found.records
        methods = [Method(name, [records[k] for k in keys if k in records], len(keys)) for name, keys in trials.items()]
        return cls(title, methods, stage.calibrators)

    @property
    def names(self) -> list[str]:
        return [method.name for method in self.methods]

    @property
    def post_hoc(self) -> str:
        """The calibrator that the Peacock paper would apply."""
        return POST_HOC_COMPONENT if POST_HOC_COMPONENT in self.calibrators else "temperature"

    @property
    def failures(self) -> list[str]:
        failed = {r.key: (m, r) for m in self.methods for r in m.records if r.status == "failed"}.values()
        return [f"{m.name}, seed {r.spec.seed}, failed: {r.failures[-1].message}" for m, r in failed]

    def table(
        self, name: str, caption: str, header: Sequence[str], rows: Sequence[Sequence[Cell]], labels: int = 1
    ) -> Table:
        return Table(f"{self.title}-{name}", caption, header, rows, labels, self.failures)


def lineups(found: Findings) -> list[Lineup]:
    """The last is the one to quote: the named methods, or else the finalists, or else the leaders."""
    stages = found.plan.stages
    result = []
    if final := found.outcome.final:
        ensembles = {candidate.method for candidate in final if candidate.members}
        singles = [name for name in stages["final"].trials if name not in ensembles]
        result.append(Lineup.of("finalists", found, stages["final"], singles))
    elif not found.outcome.study.compares_methods and found.contenders:
        leaders = list(dict.fromkeys(candidate.method for candidate in found.contenders))
        result.append(Lineup.of("leaders", found, stages["sweep"], leaders))
    if stage := found.stage(lambda study: study.compares_methods):
        result.append(Lineup.of("baselines", found, stage))
    return result
