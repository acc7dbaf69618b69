"""Successive halving: trials that lag after a few epochs are not trained on.

A search cuts each trial as it reaches a rung, since it invents its trials as it goes. A screened sweep knows all of
its own, so it waits for them at each rung, and its leaders do not depend on the order in which trials end.
"""

from collections.abc import Mapping, Sequence
from statistics import fmean

import optuna

from orchestrator.executors.base import Watch
from orchestrator.executors.worker import WATCHED
from orchestrator.run.training.queue import Steps, TrialQueue
from orchestrator.run.training.session import Session
from orchestrator.store.records import Record, StagePlan
from search_spaces.settings import Settings
from trainables.contest.objective import BASELINE, Objective
from trainables.learners.base import Learner
from trainables.learners.network import NetworkLearner
from trainables.metrics.names import History


class Pruner:
    """Optuna's asynchronous form (ASHA). Its rungs are filled again from the trials' histories at every run."""

    def __init__(self, settings: Settings, objective: Objective) -> None:
        grace = settings.search.grace_epochs
        factor = settings.search.reduction_factor
        epochs = settings.training.epochs
        rungs = tuple(grace * factor**rung for rung in range(epochs.bit_length()) if grace * factor**rung < epochs)
        self.watch = Watch(objective=objective, epochs=rungs)
        self._study = optuna.create_study(pruner=optuna.pruners.SuccessiveHalvingPruner(grace, factor))
        self._trials: dict[str, optuna.Trial] = {}
        self._judged: set[tuple[str, int]] = set()

    def rejects(self, key: str, history: History) -> bool:
        """Enter the rungs that ``history`` has newly reached, and say whether the trial fell at one."""
        rejected = False
        for row in history:
            epoch = int(row["epoch"])
            if WATCHED in row and (key, epoch) not in self._judged:
                self._judged.add((key, epoch))
                if key not in self._trials:
                    self._trials[key] = self._study.ask()
                self._trials[key].report(row[WATCHED], epoch)
                rejected |= self._trials[key].should_prune()
        return rejected


def screen(session: Session) -> Steps[dict[str, NetworkLearner]]:
    """The plan's learners, less the subsets that fall at a rung. One that has finished costs nothing, and stays."""
    plan = session.plan
    subsets = {name: learner for name, learner in plan.networks.items() if name != BASELINE}

    def records(name: str) -> list[Record]:
        return session.seeds_of(subsets[name], "screen", name)

    session.set_stage("sweep", StagePlan(calibrators=(), trials={}, size=plan.settings.seeds))  # the baseline's
    fallen = _fallen_earlier(session, {name: records(name) for name in subsets})
    for epoch, kept in plan.rungs.items():
        open_ones = [name for name in subsets if name not in fallen and _is_open(records(name))]
        if len(open_ones) <= kept:
            continue
        queue = _RungQueue(session, {name: subsets[name] for name in open_ones}, epoch)
        yield queue
        scored = [name for name in open_ones if all(map(_has_scores, records(name)))]
        ranked = sorted(scored, key=lambda name: _standing(session, records(name), queue.watch))
        for name in (name for name in open_ones if name not in ranked[:kept]):
            fallen.add(name)
            for record in filter(_has_scores, records(name)):
                if record.status == "started":
                    session.save(record.model_copy(update={"status": "pruned"}))
    begun = (name for name in subsets if name in fallen and all(own.key in session.records for own in records(name)))
    _RungQueue(session, {name: subsets[name] for name in begun}, epoch=0)  # for the plan, and for Optuna
    return {name: learner for name, learner in plan.networks.items() if name not in fallen}


class _RungQueue(TrialQueue):
    """Trains each trial as far as ``epoch``. It is scored there, and waits in its checkpoint."""

    watch: Watch

    def __init__(self, session: Session, learners: Mapping[str, Learner], epoch: int) -> None:
        self._epoch = epoch
        self.watch = Watch(objective=session.plan.objective, pause_at=epoch)
        super().__init__(session, "screen", learners)

    def is_settled(self, record: Record) -> bool:
        is_there = _has_scores(record) and len(self.session.folder.history(record.key)) >= self._epoch
        return is_there or super().is_settled(record)


def _fallen_earlier(session: Session, subsets: Mapping[str, Sequence[Record]]) -> set[str]:
    """An earlier screening stands, unless this one has subsets or seeds that it never saw, or wants more leaders."""
    pruned = {name for name, records in subsets.items() if any(own.status == "pruned" for own in records)}
    diverged = {name for name, records in subsets.items() if any(own.has_diverged for own in records)}
    has_seen_all = all(own.key in session.records for records in subsets.values() for own in records)
    if has_seen_all and len(subsets) - len(pruned) >= session.plan.settings.screen.leaders:
        return pruned | diverged
    for record in (own for name in pruned for own in subsets[name] if own.status == "pruned"):
        session.restart(record, "screen")
    return diverged


def _is_open(records: Sequence[Record]) -> bool:
    return any(record.status != "finished" for record in records)


def _has_scores(record: Record) -> bool:
    return bool(record.latest_scores("temperature"))


def _standing(session: Session, records: Sequence[Record], watch: Watch) -> tuple[int, float]:
    """A subset that there was no time to train on ranks behind those that went further."""
    epochs = min(len(session.folder.history(record.key)) for record in records)
    return -epochs, fmean(watch.cost(record.latest_scores("temperature")) for record in records)
