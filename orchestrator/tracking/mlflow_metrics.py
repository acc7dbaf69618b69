"""Writes metrics straight into MLflow's SQLite tables.

MLflow's client builds two ORM objects for each value, which would be most of what a short trial costs the driver.
The schema is that of the pinned MLflow version, and a test compares the rows with the client's.
"""

import math
import sqlite3
import sys
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from mlflow.entities import Metric

_ROW = "(run_uuid, key, step, timestamp, value, is_nan) VALUES (?, ?, ?, ?, ?, ?)"
_LATEST = f"""
    INSERT INTO latest_metrics {_ROW} ON CONFLICT (key, run_uuid) DO UPDATE
    SET (step, timestamp, value, is_nan) = (excluded.step, excluded.timestamp, excluded.value, excluded.is_nan)
    WHERE (excluded.step, excluded.timestamp, excluded.value) > (step, timestamp, value)
"""


def insert_metrics(database: Path, run_id: str, metrics: Iterable[Metric]) -> None:
    rows = [(run_id, m.key, m.step, m.timestamp, _storable(m.value), math.isnan(m.value)) for m in metrics]
    with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        connection.executemany(f"INSERT OR IGNORE INTO metrics {_ROW}", rows)
        connection.executemany(_LATEST, rows)


def _storable(value: float) -> float:
    return 0 if math.isnan(value) else max(-sys.float_info.max, min(value, sys.float_info.max))
