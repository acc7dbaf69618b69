"""What Peacock knows of MLflow's insides: its SQLite tables, and its UI's saved views. Tests fail if those change.

MLflow's client builds two ORM objects for each metric value, and reads the whole run and commits at each call. That
would cost more than a packed trial does.
"""

import json
import math
import sqlite3
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mlflow.entities import Metric, Param, RunTag

RUN_NAME = "mlflow.runName"
SAVED_VIEW = "mlflow.sharedViewState."
"""With the key that a link gives, the experiment's tag that holds a view."""
_ROW = "(run_uuid, key, step, timestamp, value, is_nan) VALUES (?, ?, ?, ?, ?, ?)"
_LATEST = f"""
    INSERT INTO latest_metrics {_ROW} ON CONFLICT (key, run_uuid) DO UPDATE
    SET (step, timestamp, value, is_nan) = (excluded.step, excluded.timestamp, excluded.value, excluded.is_nan)
    WHERE (excluded.step, excluded.timestamp, excluded.value) > (step, timestamp, value)
"""
_STATUS = "UPDATE runs SET status = ?, end_time = coalesce(?, end_time) WHERE run_uuid = ?"


@dataclass(frozen=True)
class RunChange:
    run_id: str
    status: str | None
    metrics: list[Metric]
    params: list[Param]
    tags: list[RunTag]


def write_changes(database: Path, changes: Iterable[RunChange]) -> None:
    """All of them or none."""
    with _transaction(database) as connection:
        for change in changes:
            run = change.run_id
            rows = [(run, m.key, m.step, m.timestamp, _storable(m.value), math.isnan(m.value)) for m in change.metrics]
            connection.executemany(f"INSERT OR IGNORE INTO metrics {_ROW}", rows)
            connection.executemany(_LATEST, rows)
            for table, pairs in (("params", change.params), ("tags", change.tags)):
                statement = f"INSERT OR REPLACE INTO {table} (run_uuid, key, value) VALUES (?, ?, ?)"
                connection.executemany(statement, [(run, pair.key, pair.value) for pair in pairs])
            names = [(tag.value, run) for tag in change.tags if tag.key == RUN_NAME]
            connection.executemany("UPDATE runs SET name = ? WHERE run_uuid = ?", names)
            if change.status:
                ended = None if change.status == "RUNNING" else int(time.time() * 1000)
                connection.execute(_STATUS, (change.status, ended, run))


def move_artifacts(database: Path, old: str, new: str) -> None:
    """MLflow stores absolute artifact paths and has no call to change them when the folder has moved."""
    with _transaction(database) as connection:
        connection.execute("UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?)", (old, new))
        connection.execute("UPDATE logged_models SET artifact_location = replace(artifact_location, ?, ?)", (old, new))
        connection.execute("UPDATE experiments SET artifact_location = ? WHERE artifact_location = ?", (new, old))


def forget_default_experiment(database: Path) -> None:
    """It names the working directory of whoever made the database. MLflow adds it again when that is next opened."""
    with _transaction(database) as connection:
        connection.execute("DELETE FROM experiments")


def saved_view(name: str, created: int, query: str, order: str, metrics: Sequence[str], tags: Sequence[str]) -> str:
    """The run table with these columns, as the UI's own "Save as new view" would store it."""
    widths = {f"metrics.`{metric}`": min(35 + 6 * len(metric), 240) for metric in metrics}
    widths |= {f"tags.`{tag}`": 140 for tag in tags}
    run_name = "attributes.`Run Name`"
    state = {
        "searchFilter": query,
        "orderByKey": order,
        "orderByAsc": True,
        "selectedColumns": list(widths),
        "columnOrder": [run_name, *widths],
        "columnWidths": {run_name: 280, **widths},
    }
    text = partial(json.dumps, ensure_ascii=False)  # escapes could take a tag past its limit
    return text({"name": name, "createdAt": created, "state": text(state)})


@contextmanager
def _transaction(database: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        yield connection


def _storable(value: float) -> float:
    return 0 if math.isnan(value) else max(-sys.float_info.max, min(value, sys.float_info.max))
