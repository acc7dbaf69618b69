"""Writes to MLflow and to Optuna's database. If either fails, the sweep goes on."""

from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any

from orchestrator.store.folder import SweepFolder
from orchestrator.store.records import Record
from orchestrator.tracking.comparison import Comparison
from orchestrator.tracking.mlflow_store import MlflowStore
from orchestrator.tracking.mlflow_view import MlflowView
from orchestrator.tracking.optuna_view import StoredStudies, StudyChange
from trainables.parts.plugins import Plugin
from trainables.upgrade import load_plugin

_BATCH = 64


class Mirror:
    """Each method that writes returns whether MLflow took it. ``news`` has what to tell the user."""

    def __init__(self, is_live: bool = True) -> None:
        self._is_live = is_live
        self._view: MlflowView | None = None
        self._pending: dict[str, Record] = {}
        self._ids: dict[str, str | None] = {"experiment_id": None, "run_id": None, "model_uri": None}
        self._notes: list[str] = []
        self._noted: set[str] = set()

    def follow(self, url: str, plugins: Sequence[Plugin]) -> bool:
        for plugin in plugins:
            load_plugin(plugin)
        self._folder = SweepFolder(url)
        self._store = MlflowStore(self._folder.local_files(), url)
        self._studies = StoredStudies(self._folder.local_files())
        return self._attempt(lambda view: None)

    def send(self, records: Mapping[str, Record], studies: Mapping[str, StudyChange]) -> bool:
        """Records that MLflow does not take go with the next ones."""
        self._pending |= records
        try:
            for name, change in studies.items():
                self._studies.apply(name, change)
        except Exception as error:
            self._note("Optuna's database is behind the records; the next launch writes it again.", error)
        return self._attempt(self._send)

    def conclude(self, comparison: Comparison | None) -> bool:
        return self._attempt(lambda view: self._ids.update(model_uri=view.conclude(comparison)))

    def end(self, status: str) -> bool:
        works = self._view is not None and self._attempt(lambda view: view.end(status))
        if not works:
            self._notes.append("MLflow is behind the records. Run this command again, or `peacock ui`, to catch it up.")
        return works

    def news(self) -> tuple[list[str], dict[str, Any]]:
        """The notes since the last call, and where the runs are."""
        notes, self._notes = self._notes, []
        return notes, {"tracking_uri": self._store.shown_uri, **self._ids}

    def _send(self, view: MlflowView) -> None:
        while batch := list(islice(self._pending.values(), _BATCH)):
            view.sync(batch)
            for record in batch:
                del self._pending[record.key]

    def _attempt(self, action: Callable[[MlflowView], None]) -> bool:
        try:
            if self._view is None:
                self._view = MlflowView(self._folder, self._store, self._upload_failed, self._is_live)
                self._ids |= {"experiment_id": self._view.experiment_id, "run_id": self._view.parent_id}
                self._view.begin()
            action(self._view)
        except Exception as error:
            self._view = None  # a call that failed may still have taken effect, so read everything again
            uri = self._store.shown_uri
            self._note(f"Cannot write to MLflow at {uri}; the sweep goes on, and its records lose nothing.", error)
            return False
        return True

    def _upload_failed(self, error: Exception) -> None:
        self._note("MLflow gets the metrics but not every file; the next launch tries those again.", error)

    def _note(self, text: str, error: Exception) -> None:
        if text not in self._noted:
            self._noted.add(text)
            self._notes.append(f"{text} ({self._store.reason(error)})")
