"""`peacock`, less the steps that take longer than a test's sweep does. It also runs as a script."""

import os
import shutil
import sys
from pathlib import Path

from orchestrator import cli, environment


def empty_mlflow():
    """Made once, which saves every other sweep 3 s of migrations."""
    from orchestrator.tracking import mlflow_store

    if not (path := Path(os.environ["EMPTY_MLFLOW"])).exists():
        mlflow_store._create(path)
    return path


def copy_empty_mlflow(replace):
    from orchestrator.tracking import mlflow_store

    empty = empty_mlflow()
    replace(mlflow_store, "_create", lambda path: shutil.copy(empty, path))


def skip_delivery(replace):
    """The report, the scikit-learn reference and the MLflow model."""
    from orchestrator.run import flow, groundwork
    from orchestrator.tracking import mlflow_view

    replace(flow, "_report", lambda outcome: None)
    replace(groundwork, "fit_references", lambda launch: ())
    replace(mlflow_view, "log_bundle", lambda *_: None)


if __name__ == "__main__":
    environment.own_process()
    copy_empty_mlflow(setattr)
    skip_delivery(setattr)
    sys.exit(cli.main())
