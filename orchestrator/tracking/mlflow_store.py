"""Opens the MLflow store and the sweep's experiment in it."""

import logging
import os
import tempfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import mlflow
from mlflow import MlflowClient

from orchestrator.store.files import LocalStore
from orchestrator.store.folder import MLFLOW_DATABASE
from orchestrator.store.outputs import replace_file
from orchestrator.tracking import sqlite_url
from orchestrator.tracking.mlflow_internals import forget_default_experiment, move_artifacts
from trainables.support.cache import cache_home

_ARTIFACTS = "mlflow-artifacts"

logging.getLogger("mlflow").setLevel(logging.ERROR)


class MlflowStore:
    """``MLFLOW_TRACKING_URI`` if it is set, and otherwise a SQLite file among the sweep's local files."""

    def __init__(self, local_files: Path, storage: str) -> None:
        """``storage`` is the address of the sweep's folder."""
        self._artifacts = local_files / _ARTIFACTS
        self._shared = f"{storage if '://' in storage else Path(storage).as_uri()}/{_ARTIFACTS}"
        self.file: Path | None = None
        self.uri = os.environ.get("MLFLOW_TRACKING_URI") or ""
        if not self.uri:
            self.file = local_files / MLFLOW_DATABASE
            self.uri = sqlite_url(self.file)
        elif self.uri.startswith("sqlite:///"):
            path, mark, query = self.uri.removeprefix("sqlite:///").partition("?")
            self.file = Path(unquote(path)).absolute()
            self.uri = f"{sqlite_url(self.file)}{mark}{query}"

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http:", "https:", "databricks"))

    @property
    def shown_uri(self) -> str:
        password = urlsplit(self.uri).password
        return self.uri.replace(f":{password}@", ":***@") if password else self.uri

    def reason(self, error: Exception) -> str:
        """In one line, and without the password."""
        return str(error).replace(self.uri, self.shown_uri).strip().split("\n")[0][:200]

    def experiment_name(self, sweep: str) -> str:
        """On Databricks a name is a path in the workspace."""
        return f"{'/Shared/' * self.uri.startswith('databricks')}peacock-{sweep}"

    def open(self, sweep: str) -> tuple[MlflowClient, str]:
        """A client, and the id of the experiment that holds the sweep of this name."""
        name = self.experiment_name(sweep)
        if self.file and not self.file.exists():
            _create(self.file)
        client = MlflowClient(self.uri)
        # Others read a database server, so its artifacts go with the sweep and not on the driver's own disk.
        location = None if self.is_server else self._artifacts.as_uri() if self.file else self._shared
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            return client, client.create_experiment(
                name, location, {"mlflow.experimentKind": "custom_model_development"}
            )
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        if self.file == self._artifacts.with_name(MLFLOW_DATABASE) and location != experiment.artifact_location:
            move_artifacts(self.file, experiment.artifact_location, self._artifacts.as_uri())
        return client, experiment.experiment_id


def _create(path: Path) -> None:
    """A copy of an empty database, because MLflow's migrations take seconds, and one cut short would be refused."""
    cache, name = LocalStore(cache_home()), f"empty-mlflow-{mlflow.__version__}.db"
    if (empty := cache.read(name)) is None:
        with tempfile.TemporaryDirectory() as scratch:
            MlflowClient(sqlite_url(database := Path(scratch, name)))
            forget_default_experiment(database)
            cache.write(name, empty := database.read_bytes())
    replace_file(path, empty)
