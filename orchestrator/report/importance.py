"""Which settings mattered in a search, by Optuna's PED-ANOVA."""

import warnings
from collections.abc import Sequence
from typing import Any

import optuna

from orchestrator.results.ranking import Candidate
from orchestrator.tracking.optuna_view import split_point
from search_spaces.space import Domain
from trainables.contest.objective import Objective
from trainables.parts.options import Choice, Range

_MIN_TRIALS = 8


def importances(methods: Sequence[Candidate], objective: Objective) -> dict[str, float]:
    """Shares that sum to 1, largest first. The ranges are those that the records show, so no plug-in is needed."""
    switches = {name for method in methods for name in method.records[0].spec.learner.recipe.components}
    points = [_settings(method, switches) for method in methods]
    seen: dict[str, list[Any]] = {}
    for name, value in (item for point in points for item in point.items()):
        seen.setdefault(name, []).append(value)
    domains = {name: _domain(values) for name, values in seen.items() if len(set(values)) > 1}
    if len(methods) < _MIN_TRIALS or not domains:
        return {}
    study = optuna.create_study()
    for method, point in zip(methods, points, strict=True):
        params, distributions = split_point({name: (point[name], domains[name]) for name in point if name in domains})
        cost = objective.costs(method.scores)[0]
        study.add_trial(optuna.trial.create_trial(value=cost, params=params, distributions=distributions))
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
        return optuna.importance.get_param_importances(study, evaluator=evaluator, params=sorted(domains))


def _settings(method: Candidate, switches: set[str]) -> dict[str, Any]:
    spec = method.records[0].spec
    point: dict[str, Any] = {name: name in spec.learner.recipe.components for name in switches}
    point |= {"weighter": spec.learner.recipe.weighter.name} if spec.learner.recipe.weighter else {}
    for section, options in spec.learner.settings.items():
        point |= {f"{section}.{name}": v if type(v) is float else str(v) for name, v in options.items()}
    return point


def _domain(values: list[Any]) -> Domain:
    if all(type(value) is float for value in values):
        return Range(min(values), max(values), log=0 < 20 * min(values) < max(values))
    return Choice(tuple(dict.fromkeys(values)))
