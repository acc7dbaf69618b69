"""The stored Optuna studies, one for each stage: how each of its trials ended."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from orchestrator.store.folder import OPTUNA_DATABASE
from orchestrator.store.records import Record
from orchestrator.tracking import sqlite_url
from search_spaces.space import Domain, Point
from trainables.contest.objective import Objective
from trainables.parts.options import Choice

optuna.logging.set_verbosity(optuna.logging.ERROR)


def distribution(domain: Domain) -> BaseDistribution:
    if isinstance(domain, Choice):
        return CategoricalDistribution(domain.values)
    if domain.whole:
        return IntDistribution(int(domain.low), int(domain.high), log=domain.log)
    return FloatDistribution(domain.low, domain.high, log=domain.log)


def split_point(point: Point) -> tuple[dict[str, object], dict[str, BaseDistribution]]:
    """A point as Optuna's parameters and distributions."""
    params = {name: value for name, (value, _) in point.items()}
    return params, {name: distribution(domain) for name, (_, domain) in point.items()}


def directions(objective: Objective) -> list[Literal["minimize", "maximize"]]:
    return ["maximize" if metric == "accuracy" else "minimize" for metric in objective.metrics]


STATES = {"finished": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


def ended_trial(record: Record, point: Point, values: Sequence[float] | None) -> FrozenTrial:
    """No trial waits in a stored study for its turn: Optuna's ``ask`` reads every waiting one, which is quadratic."""
    params, distributions = split_point(point)
    return optuna.trial.create_trial(
        state=STATES[record.status],
        values=values,
        params=params,
        distributions=distributions,
        user_attrs={"trial": record.key, "method": record.method, "seed": record.spec.seed},
    )


@dataclass(frozen=True)
class StudyChange:
    anew: Objective | None = None
    """With this, the study is emptied first."""
    trials: list[FrozenTrial] = field(default_factory=list)


class StoredStudies:
    """Each is made afresh from the records at every launch, so it can never be ahead of them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._studies: dict[str, optuna.Study] = {}

    @cached_property
    def _storage(self) -> optuna.storages.BaseStorage:
        return _open(self._folder / OPTUNA_DATABASE)

    def apply(self, name: str, change: StudyChange) -> None:
        if change.anew:
            if name in optuna.get_all_study_names(self._storage):
                optuna.delete_study(study_name=name, storage=self._storage)
            self._studies[name] = optuna.create_study(
                storage=self._storage,
                study_name=name,
                directions=directions(change.anew),
                sampler=optuna.samplers.RandomSampler(),
            )
        self._studies[name].add_trials(change.trials)


def _open(path: Path) -> optuna.storages.RDBStorage:
    url = sqlite_url(path)
    try:
        return optuna.storages.RDBStorage(url)
    except Exception:  # damaged, or left half-made by a kill; it holds nothing that the records do not
        path.unlink(missing_ok=True)
        return optuna.storages.RDBStorage(url)
