"""The stored Optuna study of one stage: how each of its trials ended."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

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


class StoredStudy:
    """Made afresh from the records at every launch, so it can never be ahead of them or behind."""

    def __init__(self, folder: Path, name: str, objective: Objective) -> None:
        storage = _open(folder / OPTUNA_DATABASE)
        if name in optuna.get_all_study_names(storage):
            optuna.delete_study(study_name=name, storage=storage)
        self._study = optuna.create_study(
            storage=storage,
            study_name=name,
            directions=directions(objective),
            sampler=optuna.samplers.RandomSampler(),
        )

    def add(self, record: Record, point: Point, values: Sequence[float] | None) -> None:
        """None waits here for its turn: Optuna's ``ask`` reads every waiting trial, which is quadratic."""
        params, distributions = split_point(point)
        trial = optuna.trial.create_trial(
            state=STATES[record.status],
            values=values,
            params=params,
            distributions=distributions,
            user_attrs={"trial": record.key, "method": record.method, "seed": record.spec.seed},
        )
        self._study.add_trial(trial)


def _open(path: Path) -> optuna.storages.RDBStorage:
    url = sqlite_url(path)
    try:
        return optuna.storages.RDBStorage(url)
    except Exception:  # damaged, or left half-made by a kill; it holds nothing that the records do not
        path.unlink(missing_ok=True)
        return optuna.storages.RDBStorage(url)
