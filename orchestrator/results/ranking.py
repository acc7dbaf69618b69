"""Ranks candidates. Every choice reads the objective's validation split and nothing else."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from orchestrator.store.records import PlanRecord, Record, StagePlan
from trainables.contest.objective import BASELINE, Objective, lower_front
from trainables.learners.base import Learner
from trainables.learners.network import FineTuning, NetworkLearner
from trainables.learners.trial import BLEND, Blend, Ensemble, Trial
from trainables.metrics.names import Scores, mean_scores, with_shift_mean

Name = tuple[str, str]
"""A method and a calibrator."""

LEADERS = 5
"""How many methods a table of a large study shows."""
BASELINE_CALIBRATOR = "temperature"
FAIR_CALIBRATOR = "shift-temperature"
PLAIN_BLEND = f"{BASELINE}+{BLEND}"
"""The blend without any of Peacock's losses."""
_SIMPLEST_FIRST = (BASELINE_CALIBRATOR, "none", FAIR_CALIBRATOR)


def best_scores(record: Record, objective: Objective, calibrators: Iterable[str]) -> Scores:
    """A trial's scores under the best of ``calibrators``; empty if it has none."""
    return min(filter(None, map(record.scores, calibrators)), key=objective.costs, default={})


@dataclass(frozen=True)
class Candidate:
    """A learner and a calibrator, with one finished record for each seed. An ensemble has one in all."""

    method: str
    calibrator: str
    records: tuple[Record, ...] = field(repr=False)
    members: tuple["Candidate", ...] = field(default=(), repr=False, compare=False)
    """Of an ensemble: the candidates whose models it holds."""

    @property
    def name(self) -> Name:
        return self.method, self.calibrator

    @property
    def spec(self) -> Trial | Ensemble:
        """Of its first seed."""
        return self.records[0].spec

    @property
    def learner(self) -> Learner:
        """Of an ensemble, its first member's."""
        return self.spec.learner

    @property
    def seed_members(self) -> tuple["Candidate", ...]:
        """For each seed, the candidate whose network of that seed it holds. A blend's members are no seeds."""
        return () if isinstance(self.spec, Blend) else self.members

    @property
    def size(self) -> int:
        """The bytes of the weights that would ship, without any frozen backbone's."""
        return self.records[0].size

    @property
    def active(self) -> tuple[str, ...]:
        return self.spec.active(self.calibrator)

    @property
    def components(self) -> str:
        """As in ``results.csv``: joined by ``+``, or ``none``."""
        return self.spec.label(self.calibrator)

    @property
    def is_network(self) -> bool:
        """Or an ensemble of nothing else."""
        return all(isinstance(trial.learner, NetworkLearner) for trial in self.spec.trials)

    @property
    def is_cross_entropy(self) -> bool:
        return all(trial.learner.is_cross_entropy for trial in self.spec.trials)

    @property
    def is_finetuned(self) -> bool:
        return isinstance(self.learner, FineTuning)

    @property
    def doubt(self) -> str | None:
        """Why its calibrator must not be chosen, however well it scores."""
        return next(filter(None, (record.calibrations[self.calibrator].doubt for record in self.records)), None)

    @property
    def cost(self) -> tuple[int, ...]:
        """What costs most to train and to serve counts first. AdaTS is one of the components."""
        spec = self.spec
        order = _SIMPLEST_FIRST
        calibrator = order.index(self.calibrator) if self.calibrator in order else len(order)
        methods = len({member.method for member in self.members})
        is_other = self.method != BASELINE
        return self.learner.cost, methods, len(self.active), len(spec.extras), is_other, calibrator

    @cached_property
    def by_seed(self) -> list[Scores]:
        return [with_shift_mean(record.scores(self.calibrator)) for record in self.records]

    @cached_property
    def scores(self) -> Scores:
        """``[split][metric]``, as means over the seeds. The split ``shift`` is the mean of the shifted ones."""
        return mean_scores(self.by_seed)

    def under(self, calibrator: str) -> "Candidate":
        return Candidate(
            self.method, calibrator, self.records, tuple(member.under(calibrator) for member in self.members)
        )


def by_subset(candidates: Iterable[Candidate], otherwise: str) -> dict[frozenset[str], Candidate]:
    """Those whose calibrator is a component, and those that have the calibrator ``otherwise`` in its place."""
    networks = (candidate for candidate in candidates if candidate.is_network)
    chosen = (candidate for candidate in networks if candidate.calibrator in (*candidate.active, otherwise))
    return {frozenset(candidate.active): candidate for candidate in chosen}


class Ranking:
    """One stage's candidates, best first. A method takes part only if all its seeds finished."""

    def __init__(self, stage: StagePlan, records: Mapping[str, Record], objective: Objective) -> None:
        self.stage = stage
        self.objective = objective
        planned = [
            Candidate(method, calibrator, tuple(records[key] for key in keys))
            for method, keys in stage.trials.items()
            for calibrator in stage.calibrators
            if all(key in records and records[key].scores(calibrator) for key in keys)
        ]
        holders = {(record.spec, c.calibrator): c for c in planned for record in c.records}
        planned = [
            replace(c, members=tuple(holders[key] for key in keys)) if isinstance(c.spec, Ensemble) else c
            for c in planned
            if set(keys := [(trial, c.calibrator) for trial in c.spec.trials]) <= holders.keys()
        ]
        self.baseline = next((c for c in planned if c.name == (BASELINE, BASELINE_CALIBRATOR)), None)
        self.fair_baseline = next((c for c in planned if c.name == (BASELINE, FAIR_CALIBRATOR)), None)
        """The same networks, with a temperature that has seen shifted data."""
        self._reference = self.baseline or max(
            planned, key=lambda c: objective.value(c.scores, "accuracy"), default=None
        )
        if self._reference and self._reference.doubt:  # its NLL is then no standard for the others
            self._reference = self._reference.under("none")
        self.candidates = sorted(planned, key=self._order)

    def is_eligible(self, candidate: Candidate) -> bool:
        return self.objection(candidate) is None

    def objection(self, candidate: Candidate) -> str | None:
        """The reason that it cannot win, if there is one."""
        return self._harm(candidate) or (self._veto(candidate) if self._has_unvetoed else None)

    @property
    def best(self) -> Candidate | None:
        return self.candidates[0] if self.candidates else None

    def methods(self) -> list[Candidate]:
        """Each method's best candidate, in order."""
        best: dict[str, Candidate] = {}
        for candidate in self.candidates:
            best.setdefault(candidate.method, candidate)
        return list(best.values())

    def leaders(self, count: int | None, winner: Candidate | None) -> list[Candidate]:
        """What a table shows: the ``count`` best methods, both baselines and the winner, in order."""
        shown = [*self.methods()[:count], self.baseline, self.fair_baseline, winner]
        return [candidate for candidate in self.candidates if any(candidate is other for other in shown)]

    def front(self) -> list[Candidate]:
        """The candidates that no other beats on every objective, in order of the first."""
        return [self.candidates[i] for i in lower_front([self.objective.costs(c.scores) for c in self.candidates])]

    def finalists(self, count: int) -> list[str]:
        """The best methods besides the baseline, those on the Pareto front first."""
        contenders = (c for c in [*self.front(), *self.candidates] if not self._harm(c))
        baseline = self.baseline.method if self.baseline else None
        return list(dict.fromkeys(c.method for c in contenders if c.method != baseline))[:count]

    def _harm(self, candidate: Candidate) -> str | None:
        """The part of the objection that also keeps it from the next stage."""
        return candidate.doubt or self.objective.objection(candidate.scores, (self._reference or candidate).scores)

    def _veto(self, candidate: Candidate) -> str | None:
        by_seed = [member.by_seed[seed] for seed, member in enumerate(candidate.seed_members)] or candidate.by_seed
        return self.objective.veto(candidate.scores, by_seed, (self._reference or candidate).scores)

    @cached_property
    def _has_unvetoed(self) -> bool:
        """Something must ship, even where the baseline's own seeds are erratic and nothing else will do."""
        return not all(self._harm(candidate) or self._veto(candidate) for candidate in self.candidates)

    def _order(self, candidate: Candidate) -> tuple[bool, tuple[float, ...], tuple[int, ...]]:
        return bool(self._harm(candidate)), self.objective.costs(candidate.scores), candidate.cost


def rankings_of(plan: PlanRecord, records: Mapping[str, Record]) -> dict[str, Ranking]:
    """Of each stage that trains networks in full. The rivals join the last that has results."""
    stages = plan.stages

    def ranking(stage: StagePlan, joined: StagePlan | None = None) -> Ranking:
        return Ranking(stage.joined(joined), records, plan.objective)

    rankings: dict[str, Ranking] = {name: ranking(stages[name]) for name in ("sweep", "final") if name in stages}
    if "extras" in stages:  # they are ranked among the methods that they add to
        rankings["extras"] = ranking(stages["sweep"], stages["extras"])
    if "rivals" in stages:
        last = "final" if "final" in rankings and rankings["final"].candidates else "sweep"
        rankings[last] = ranking(rankings[last].stage, stages["rivals"])
    return rankings
