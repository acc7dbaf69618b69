"""``results.csv`` and ``summary.json``, both functions of the records."""

import json
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from itertools import chain
from typing import Any, get_args

from orchestrator.results.outcome import Outcome
from orchestrator.results.ranking import Candidate
from orchestrator.store.folder import RESULTS, SUMMARY, SweepFolder
from orchestrator.store.records import PlanRecord, Record, Stage
from trainables import __version__
from trainables.contest.objective import Objective
from trainables.data.info import DataInfo
from trainables.metrics.names import FLOOR, METRICS
from trainables.support.escaping import to_csv

COLUMNS = (
    "trial",
    "stage",
    "method",
    "components",
    "seed",
    "calibrator",
    "split",
    "n",
    *METRICS,
    FLOOR,
    "weighter",
    "mixup_mode",
    "model",
)
_WITH_ROWS = ("finished", "pruned")
_LIBRARIES = ("torch", "torchvision", "numpy", "ray", "optuna", "mlflow")


def write_results(folder: SweepFolder, plan: PlanRecord, records: Mapping[str, Record]) -> None:
    """Every finished trial in the folder, whichever study asked for it."""
    folder.store.write(RESULTS, to_csv(chain([COLUMNS], result_rows(folder.identity().data, plan, records))).encode())


def write_summary(outcome: Outcome, mlflow: Mapping[str, Any]) -> None:
    plan = outcome.plan
    summary = {
        "format_version": outcome.identity.format_version,
        "study": plan.study,
        "objective": plan.objective.model_dump(),
        "winner": describe(outcome.winner, plan.objective),
        "shipped": outcome.shipped_alone.scores if outcome.has_bundle else None,
        "baseline": describe(outcome.baseline, plan.objective),
        "fair_baseline": describe(outcome.deciding.fair_baseline, plan.objective),
        "credit": [{"cause": step.cause, **(describe(step.candidate, plan.objective) or {})} for step in outcome.steps],
        "margins": plan.margins,
        "finalists": [describe(candidate, plan.objective) for candidate in outcome.final],
        "tied": [{"method": method, "calibrator": calibrator} for method, calibrator in plan.tied],
        "pareto_front": [describe(candidate, plan.objective) for candidate in outcome.front],
        "references": [reference.model_dump() for reference in outcome.identity.references],
        "trials": outcome.counts,
        "warnings": outcome.warnings,
        "mlflow": mlflow,
        "versions": {"peacock-calibration": __version__} | {name: version(name) for name in _LIBRARIES},
    }
    outcome.folder.store.write(SUMMARY, json.dumps(summary, indent=1).encode())


def describe(candidate: Candidate | None, objective: Objective) -> dict[str, Any] | None:
    if candidate is None:
        return None
    settings = candidate.learner.settings
    return {
        "method": candidate.method,
        "components": candidate.components,
        "calibrator": candidate.calibrator,
        "stage": candidate.records[0].stage,
        "trials": [record.key for record in candidate.records],
        "seeds": [spec.seed for record in candidate.records for spec in record.spec.trials],
        "members": [member.method for member in candidate.members],
        "options": {name: own for name, own in settings.items() if name not in ("model", "training")},
        "training": settings.get("training"),
        "score": objective.values(candidate.scores)[0],
        "metrics": candidate.scores,
    }


def result_rows(data: DataInfo, plan: PlanRecord, records: Mapping[str, Record]) -> Iterator[tuple[object, ...]]:
    names = _method_names(plan, records)
    stages = get_args(Stage)
    for record in sorted(records.values(), key=lambda r: (stages.index(r.stage), names[r.key], r.spec.seed)):
        recipe = record.spec.learner.recipe
        head = (record.key, record.stage, names[record.key])
        tail = recipe.weighter.name if recipe.weighter else "", recipe.options.get("rankmixup", {}).get("mode", "")
        for calibrator in record.calibrations:
            for split, scores in (record.latest_scores(calibrator) if record.status in _WITH_ROWS else {}).items():
                values = (scores[metric] for metric in (*METRICS, FLOOR))
                where = record.spec.label(calibrator), record.spec.seed, calibrator, split, data.rows(split)
                yield *head, *where, *values, *tail, record.spec.learner.model.name


def _method_names(plan: PlanRecord, records: Mapping[str, Record]) -> dict[str, str]:
    """One name for one way of training. Where changed options have reused a name, the older gets a suffix."""
    current = {key: method for stage in plan.stages.values() for method, keys in stage.trials.items() for key in keys}
    by_content: dict[str, str] = {}
    names = {}
    for key in sorted(records, key=lambda key: key not in current):
        content = records[key].spec.identity
        name = current.get(key, records[key].method)
        if content not in by_content:
            by_content[content] = (
                f"{name}@{content[:6]}" if key not in current and name in by_content.values() else name
            )
        names[key] = by_content[content]
    return names
