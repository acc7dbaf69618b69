"""What the records say: ``results.csv``, ``summary.json``, and the gist of a training's history."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from itertools import chain
from statistics import median
from typing import Any, get_args

from orchestrator.results.outcome import Outcome
from orchestrator.results.ranking import Candidate
from orchestrator.store.folder import RESULTS, SUMMARY, SweepFolder
from orchestrator.store.records import PlanRecord, Record, Stage
from trainables import __version__
from trainables.contest.objective import Objective
from trainables.data.info import DataInfo
from trainables.learners.base import Learner
from trainables.learners.trial import Blend
from trainables.metrics.names import FLOOR, METRICS, History
from trainables.support.wording import to_csv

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
        "rare_classes": plan.detection,
        "serving": plan.serving and plan.serving.model_dump(),
        "site_gains": plan.model_dump()["site_gains"],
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
    return {
        "method": candidate.method,
        "components": candidate.components,
        "calibrator": candidate.calibrator,
        "stage": candidate.records[0].stage,
        "trials": [record.key for record in candidate.records],
        "seeds": [spec.seed for record in candidate.records for spec in record.spec.trials],
        "members": [member.method for member in candidate.members],
        "weights": candidate.spec.weights if isinstance(candidate.spec, Blend) else None,
        "options": own_options(candidate.learner),
        "training": candidate.learner.settings.get("training"),
        "score": objective.values(candidate.scores)[0],
        "metrics": candidate.scores,
    }


def own_options(learner: Learner) -> dict[str, dict[str, Any]]:
    """A network's are those of its losses and weighter."""
    return {name: own for name, own in learner.settings.items() if name not in ("model", "training")}


def result_rows(data: DataInfo, plan: PlanRecord, records: Mapping[str, Record]) -> Iterator[tuple[object, ...]]:
    names = _method_names(plan, records)
    stages = get_args(Stage)
    for record in sorted(records.values(), key=lambda r: (stages.index(r.stage), names[r.key], r.spec.seed)):
        recipe = record.spec.learner.recipe
        head = (record.key, record.stage, names[record.key])
        tail = recipe.weighter.name if recipe.weighter else "", recipe.options.get("rankmixup", {}).get("mode", "")
        model = "+".join(dict.fromkeys(trial.learner.model.name for trial in record.spec.trials))
        for calibrator in record.calibrations:
            for split, scores in (record.latest_scores(calibrator) if record.status in _WITH_ROWS else {}).items():
                values = (scores[metric] for metric in (*METRICS, FLOOR))
                where = record.spec.label(calibrator), record.spec.seed, calibrator, split, data.rows(split)
                yield *head, *where, *values, *tail, model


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


@dataclass(frozen=True)
class LearnedWeights:
    """Where a weighter's weights ended, and how long its epochs took. Each list has a value for each finished seed."""

    by_term: dict[str, list[float]]
    seconds_an_epoch: list[float]

    @classmethod
    def of(cls, folder: SweepFolder, records: Iterable[Record]) -> "LearnedWeights":
        histories = [history for r in records if r.status == "finished" and (history := folder.history(r.key))]
        by_term: dict[str, list[float]] = {}
        for history in histories:
            for term in logged(history, "weight"):
                by_term.setdefault(term, []).append(history[-1][f"weight/{term}"])
        return cls(by_term, [median(row["seconds"] for row in history) for history in histories])


def logged(history: History, kind: str) -> list[str]:
    """The names in its columns ``kind/name``."""
    return [column.removeprefix(f"{kind}/") for column in history[-1] if column.startswith(f"{kind}/")]
