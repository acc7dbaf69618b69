import math
import random
import sqlite3
from contextlib import closing

from mlflow.entities import Metric, Param, RunTag

from orchestrator.tracking.mlflow_internals import RunChange, write_changes
from orchestrator.tracking.mlflow_store import MlflowStore


def test_direct_inserts_leave_the_rows_that_mlflows_client_does(tmp_path):
    database = tmp_path / "mlflow.db"
    client, experiment = MlflowStore(tmp_path, str(tmp_path)).open("both")
    draw = random.Random(0)
    theirs, ours = (client.create_run(experiment, run_name="run").info.run_id for _ in range(2))
    values = [0.25, -3.0, 1e-300, math.inf, -math.inf, math.nan]
    for stamp in (5, 9, 7):
        steps = draw.sample(range(6), 3)
        batch = [Metric(f"loss/{name}", draw.choice(values), stamp, step) for name in range(12) for step in steps]
        params, tags = [Param(f"p{stamp}", "é")], [RunTag("status", str(stamp))]
        client.log_batch(theirs, batch, params, tags)
        for _ in range(2):  # a repeat changes nothing
            write_changes(database, [RunChange(ours, None, batch, params, tags)])
    for status, change in (("RUNNING", client.update_run), ("KILLED", client.set_terminated)) * 2:
        change(theirs, status)
        write_changes(database, [RunChange(ours, status, [], [], [])])
        assert (
            len({(info.status, bool(info.end_time)) for info in (client.get_run(r).info for r in (theirs, ours))}) == 1
        )

    with closing(sqlite3.connect(database)) as connection:
        for table, count in (("metrics", 108), ("latest_metrics", 12), ("params", 3), ("tags", 2)):
            query = f"SELECT * FROM {table} WHERE run_uuid = ?"
            first, second = (
                sorted([cell for cell in row if cell != run] for row in connection.execute(query, [run]))
                for run in (theirs, ours)
            )
            assert first == second and len(first) == count
