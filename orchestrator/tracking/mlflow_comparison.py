"""Shows the comparison in MLflow: marks on the trials, the headline on the parent, and a saved view of the runs."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from mlflow import MlflowClient
from mlflow.entities import LoggedModel, Metric, Run, RunTag

from orchestrator.store.folder import REPORT
from orchestrator.tracking.comparison import Comparison, Row
from orchestrator.tracking.mlflow_internals import RUN_NAME, SAVED_VIEW, RunChange, saved_view

SWEEP = "peacock.sweep"
PLACE = "peacock.place"
"""A run's place in the saved view. It is empty for one that has lost its place."""
_WINNER, _BASELINE = "Winner: ", "Baseline: "
_HEADLINES = ("test/", "shift/", "generated/", "baseline/")
_DESCRIPTION = "mlflow.note.content"
_MOST_COLUMNS = 36
_RUN_TABLE = "#/experiments/{}/runs?workflowType=machine_learning"
"""Without its query the link opens a tracing page that shows no runs."""


@dataclass(frozen=True)
class Stored:
    """What MLflow holds of a run."""

    run_id: str
    tags: Mapping[str, str]
    metrics: Mapping[str, float] = field(default_factory=dict)


def mark_trials(comparison: Comparison, runs: Mapping[str, Stored]) -> list[RunChange]:
    """Only what differs. The winner comes last, so that writing cut short never leaves two."""
    places = {key: place for place, key in enumerate(comparison.rows, 1)}
    dropped = [key for key, run in runs.items() if run.tags.get(PLACE) and key not in places]
    changes = []
    for key in [*dropped, *filter(runs.__contains__, reversed(places))]:
        run, row = runs[key], comparison.rows.get(key)
        tags = _marks(row, run.tags[RUN_NAME]) | {PLACE: f"{places[key]:04d}" if row else ""}
        metrics = _changed_metrics(row.metrics if row else {}, run.metrics)
        changes.append(RunChange(run.run_id, None, metrics, [], _changed_tags(tags, run.tags)))
    return [change for change in changes if change.metrics or change.tags]


def write_headline(client: MlflowClient, parent: Run, comparison: Comparison, model: LoggedModel | None) -> None:
    """The winner's metrics are the model's too. A metric cannot be removed, so one that no longer holds is NaN."""
    known, run_id, experiment_id = parent.data.metrics, parent.info.run_id, parent.info.experiment_id
    others = {name: math.nan for name in known if name.startswith(_HEADLINES) and name not in comparison.of_winner}
    others |= {f"baseline/{name}": value for name, value in comparison.of_baseline.items()}
    is_new = model is not None and not model.metrics
    metrics = _changed_metrics(comparison.of_winner, {} if is_new else known, model.model_id if model else None)
    sweep = parent.data.tags[SWEEP]
    columns = list(next(iter(comparison.rows.values())).metrics)[:_MOST_COLUMNS] if comparison.rows else []
    view = saved_view(
        f"{parent.info.run_name}: winner and baseline",
        parent.info.start_time,
        query=f"tags.`{SWEEP}` = '{sweep}' and tags.`{PLACE}` != ''",
        order=f"tags.`{PLACE}`",
        metrics=columns,
        tags=["calibrator"],
    )
    client.set_experiment_tag(experiment_id, f"{SAVED_VIEW}{sweep}", view)
    tags = comparison.tags | {PLACE: "0000" if comparison.rows else ""}
    if _DESCRIPTION not in parent.data.tags:  # the user may have written their own
        tags[_DESCRIPTION] = (
            f"[Read the report](#/experiments/{experiment_id}/runs/{run_id}/artifacts/{REPORT}), or "
            f"[compare the trials]({_view_link(experiment_id, sweep)}). The metrics are the winner's own. Those under "
            "`baseline/` are the means over the seeds of cross-entropy with temperature scaling."
        )
    client.log_batch(run_id, metrics + _changed_metrics(others, known), tags=_changed_tags(tags, parent.data.tags))


def comparison_link(client: MlflowClient, experiment_id: str, sweep: str) -> str:
    """From the server's root. Until the sweep with this id has a winner, it leads to the table of all runs."""
    has_winner = client.search_runs([experiment_id], f"tags.`{SWEEP}` = '{sweep}' and tags.`{PLACE}` = '0000'")
    return _view_link(experiment_id, sweep) if has_winner else _RUN_TABLE.format(experiment_id)


def _view_link(experiment_id: str, sweep: str) -> str:
    return f"{_RUN_TABLE.format(experiment_id)}&viewStateShareKey={sweep}"


def _marks(row: Row | None, name: str) -> dict[str, str]:
    """A name that the user gave the run stays, after the mark. So does the calibrator of the metrics that it has."""
    name = name.removeprefix(_WINNER).removeprefix(_BASELINE)
    if row is None:
        return {RUN_NAME: name, "winner": "false", "baseline": "false"}
    return {
        RUN_NAME: (_WINNER if row.is_winner else _BASELINE * row.is_baseline) + name,
        "winner": str(row.is_winner).lower(),
        "baseline": str(row.is_baseline).lower(),
        "calibrator": row.calibrator,
    }


def _changed_metrics(
    values: Mapping[str, float], known: Mapping[str, float], model_id: str | None = None
) -> list[Metric]:
    now = int(time.time() * 1000)
    changed = (name for name, value in values.items() if repr(known.get(name)) != repr(value))  # NaN equals nothing
    return [Metric(name, values[name], now, 0, model_id=model_id) for name in changed]


def _changed_tags(values: Mapping[str, str], known: Mapping[str, str]) -> list[RunTag]:
    return [RunTag(name, value) for name, value in values.items() if known.get(name) != value]
