"""A sweep's result as one value. The terminal, the report, ``summary.json`` and Python all read it.

It needs no PyTorch, so that ``peacock status`` answers at once.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from orchestrator.results import warnings as adequacy
from orchestrator.results.credit import Step, steps_to
from orchestrator.results.ranking import LEADERS, Candidate, Ranking, rankings_of
from orchestrator.results.stale import Stale, find_stale
from orchestrator.store.folder import BEST, SweepFolder
from orchestrator.store.records import Identity, PlanRecord, Record, StagePlan
from search_spaces.studies import study_named
from search_spaces.studies.base import Study
from trainables.contest.objective import BASELINE
from trainables.data.info import DataInfo
from trainables.learners.corrections import Use
from trainables.metrics.names import shift_groups
from trainables.parts.part import Habits


@dataclass(frozen=True)
class Outcome:
    folder: SweepFolder
    identity: Identity
    plan: PlanRecord
    records: Mapping[str, Record]
    """Of every study in the folder."""
    rankings: Mapping[str, Ranking]
    """By stage."""

    @classmethod
    def of(cls, folder: SweepFolder, plan: PlanRecord, records: Mapping[str, Record]) -> "Outcome":
        return cls(folder, folder.identity(), plan, records, rankings_of(plan, records))

    @classmethod
    def read(cls, folder: SweepFolder) -> "Outcome":
        return cls.of(folder, folder.current_plan(), folder.records())

    @property
    def study(self) -> Study:
        return study_named(self.plan.study)

    @property
    def data(self) -> DataInfo:
        return self.identity.data

    @cached_property
    def plans(self) -> dict[str, PlanRecord]:
        """The latest plan of each study that has run here with the same model, this one's included."""
        own = self._baseline_model(self.plan)
        others = (plan for plan in self.folder.plans().values() if self._baseline_model(plan) == own)
        return {plan.study: plan for plan in (*others, self.plan)}

    def sweep_stages(self, suits: Callable[[Study], bool]) -> list[StagePlan]:
        """Of those of ``plans`` that suit, largest first. A screened one has only its leaders, and is left out."""
        plans = (plan for plan in self.plans.values() if suits(study_named(plan.study)) and not plan.is_screened)
        stages = (
            plan.stages["sweep"].joined(plan.stages.get("rivals") if study_named(plan.study).compares_methods else None)
            for plan in plans
        )
        return sorted(stages, key=lambda stage: -len(stage.trials))

    def ranking_of(self, suits: Callable[[Study], bool]) -> Ranking | None:
        """Of the first of those stages that has results."""
        rankings = (Ranking(stage, self.records, self.plan.objective) for stage in self.sweep_stages(suits))
        return next((ranking for ranking in rankings if ranking.candidates), None)

    def _baseline_model(self, plan: PlanRecord) -> str | None:
        keys = plan.stages["sweep"].trials.get(BASELINE, ())
        models = (self.records[key].spec.learner.model for key in keys if key in self.records)
        return next((model.model_copy(update={"habits": Habits()}).identity for model in models), None)

    @property
    def final(self) -> list[Candidate]:
        """Those of the fresh-seed stage."""
        return self.rankings["final"].candidates if "final" in self.rankings else []

    @property
    def deciding(self) -> Ranking:
        """The fresh-seed stage where it has results, and the sweep otherwise."""
        return self.rankings["final" if self.final else "sweep"]

    @property
    def baseline(self) -> Candidate | None:
        return self.deciding.baseline

    @cached_property
    def winner(self) -> Candidate | None:
        """The one that the plan names. Until it names one, the cheapest of any that are tied, or else the best."""
        named = {candidate.name: candidate for candidate in self.deciding.candidates}
        if self.plan.winner in named:
            return named[self.plan.winner]
        tied = (candidate for name, candidate in named.items() if name in self.plan.tied)
        return min(tied, key=lambda candidate: candidate.cost, default=self.deciding.best)

    @cached_property
    def front(self) -> list[Candidate]:
        """The sweep stage's Pareto front, if there are several objectives."""
        return self.rankings["sweep"].front() if len(self.plan.objective.metrics) > 1 else []

    @cached_property
    def planned(self) -> list[Record]:
        """The records of the latest plan's trials."""
        keys = (key for stage in self.plan.stages.values() for key in stage.trial_keys())
        return [self.records[key] for key in keys if key in self.records]

    @cached_property
    def contenders(self) -> list[Candidate]:
        """The deciding stage's leading methods, the plain finalists, the winner and the baseline's forms, in order."""
        ranking = self.deciding
        methods = ranking.methods()
        plain = [c for c in methods if self.final and not (c.members or c.spec.extras)]
        shown = [*methods[:LEADERS], *plain, ranking.fair_baseline, self.winner]
        shown += [step.candidate for step in self.steps]
        return [candidate for candidate in ranking.candidates if any(candidate is other for other in shown)]

    @cached_property
    def steps(self) -> list[Step]:
        """From the baseline to the winner."""
        return steps_to(self.winner, self.deciding) if self.winner else []

    @property
    def shipped(self) -> Record:
        """Of the winner's seeds, the one that scored best on the objective."""
        winner = self.winner
        assert winner is not None
        return min(winner.records, key=lambda record: self.plan.objective.costs(record.scores(winner.calibrator)))

    @cached_property
    def shipped_alone(self) -> Candidate:
        """The winner with only that seed, and without the members of an ensemble."""
        assert self.winner is not None
        return replace(self.winner, records=(self.shipped,), members=())

    @property
    def has_bundle(self) -> bool:
        """Whether ``best/`` holds this outcome's winner."""
        return self.plan.complete and self.winner is not None and self.folder.store.exists(BEST)

    @property
    def quoted(self) -> Candidate | None:
        """What stands beside another single model: the one in ``best/``, or without it the winner's mean."""
        return self.shipped_alone if self.has_bundle else self.winner

    @property
    def reported(self) -> list[str]:
        """``test``, and the groups of shifted splits."""
        return ["test", *shift_groups(self.identity.data.sizes)]

    @property
    def shifts(self) -> list[str]:
        return [name for name in self.data.sizes if name.startswith("shift/")]

    @property
    def main_split(self) -> str:
        """The one to show where there is room for only one."""
        return "shift" if self.shifts else "test"

    @cached_property
    def counts(self) -> dict[str, int]:
        statuses = Counter(record.status for record in self.planned)
        counts: dict[str, int] = {status: statuses[status] for status in ("finished", "failed", "pruned")}
        total = sum(stage.size for stage in self.plan.stages.values())
        return {**counts, "unfinished": total - sum(counts.values()), "total": total}

    @cached_property
    def failures(self) -> list[str]:
        lines = []
        for stage in self.plan.stages.values():
            for record in (self.records[key] for key in stage.trial_keys() if key in self.records):
                name = f"{record.method} (seed {record.spec.seed}, trial {record.key})"
                lacks_calibrator = not set(stage.calibrators) <= set(record.calibrations)
                if record.failures and (
                    record.status == "failed" or (record.status == "finished" and lacks_calibrator)
                ):
                    lines.append(f"{name}: {record.failures[-1].message}")
                broken = (c for c in record.calibrations.values() if c.error and c.part.name in stage.calibrators)
                lines += [f"{name}, calibrator {calibration.part.name}: {calibration.error}" for calibration in broken]
        return lines

    @cached_property
    def stale(self) -> list[Stale]:
        plans = self.folder.plans() | {self.plan.study: self.plan}
        return find_stale(plans, self.records, lambda part: Use(part, self.data))

    @cached_property
    def doubts(self) -> list[str]:
        """Reasons that the whole comparison may be worth little."""
        if self.winner is None:
            return []
        failed = adequacy.many_failures(self.counts["failed"], self.counts["total"])
        others = adequacy.doubts(self.folder, self.deciding, self.shipped_alone, self.plan.harm_margin)
        return [*filter(None, [failed]), *others]

    @cached_property
    def _unsteady_seeds(self) -> str | None:
        winner = self.winner
        if winner is None:
            return None
        of_members = [member.by_seed[seed] for seed, member in enumerate(winner.seed_members)]
        return adequacy.unsteady_seeds(self.folder, of_members or winner.by_seed)

    @property
    def warnings(self) -> list[str]:
        """What must be read before the winner is believed."""
        stale = (f"{stale} Run their study again to replace them." for stale in self.stale)
        return [*self.doubts, *filter(None, [self._unsteady_seeds]), *stale]

    @property
    def screening_note(self) -> str | None:
        if not self.plan.is_screened:
            return None
        return (
            "Screening: subsets that lag after the first epochs are cut. Only the leaders and the baseline are trained "
            "in full, and only those are shown."
        )
