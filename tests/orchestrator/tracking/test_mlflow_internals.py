import math
import random
import sqlite3
from contextlib import closing

from mlflow.entities import Metric

from orchestrator.tracking.mlflow_internals import insert_metrics
from orchestrator.tracking.mlflow_store import MlflowStore


def test_direct_inserts_leave_the_rows_that_mlflows_client_does(tmp_path):
    database = tmp_path / "mlflow.db"
    client, experiment = MlflowStore(tmp_path, str(tmp_path)).open("both")
    draw = random.Random(0)
    theirs, ours = (client.create_run(experiment).info.run_id for _ in range(2))
    values = [0.25, -3.0, 1e-300, math.inf, -math.inf, math.nan]
    for stamp in (5, 9, 7):
        steps = draw.sample(range(6), 3)
        batch = [Metric(f"loss/{name}", draw.choice(values), stamp, step) for name in range(12) for step in steps]
        client.log_batch(theirs, batch)
        for _ in range(2):  # a repeat changes nothing
            insert_metrics(database, ours, batch)

    with closing(sqlite3.connect(database)) as connection:
        for table, count in (("metrics", 108), ("latest_metrics", 12)):
            query = f"SELECT * FROM {table} WHERE run_uuid = ?"
            first, second = (
                sorted([cell for cell in row if cell != run] for row in connection.execute(query, [run]))
                for run in (theirs, ours)
            )
            assert first == second and len(first) == count
