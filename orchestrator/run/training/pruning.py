"""Asynchronous successive halving (ASHA), by Optuna's pruner."""

import optuna

from orchestrator.executors.base import Watch
from orchestrator.executors.worker import WATCHED
from search_spaces.settings import Settings
from trainables.contest.objective import Objective
from trainables.metrics.names import History


class Pruner:
    """Its rungs live in memory, and are filled again from the trials' histories at every launch."""

    def __init__(self, settings: Settings, objective: Objective) -> None:
        grace = settings.search.grace_epochs
        factor = settings.search.reduction_factor
        epochs = settings.training.epochs
        rungs = tuple(grace * factor**rung for rung in range(epochs.bit_length()) if grace * factor**rung < epochs)
        self.watch = Watch(epochs=rungs, objective=objective)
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
