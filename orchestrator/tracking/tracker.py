"""Feeds MLflow from a thread of the driver, so that a slow or absent server never holds up training."""

import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from orchestrator.store.folder import SweepFolder
from orchestrator.store.records import Record
from orchestrator.tracking.mlflow_store import MlflowStore
from orchestrator.tracking.mlflow_view import MlflowView

_PAUSE_SECONDS = 5
_RETRY_SECONDS = 20


class Tracker:
    def __init__(
        self, folder: SweepFolder, records: Iterable[Record], say: Callable[[str], None], is_live: bool = True
    ) -> None:
        self._is_live = is_live
        self._folder = folder
        self._say = say
        self._store = MlflowStore(folder.local_files(), folder.store.url)
        self._view: MlflowView | None = None
        self._pending = {record.key: record for record in records}
        self._ids: dict[str, str | None] = {"experiment_id": None, "run_id": None, "model_uri": None}
        self._warned = False
        self._warned_of_uploads = False
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._attempt(lambda view: None)  # here, because creating the schema is not safe beside other threads
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def update(self, record: Record) -> None:
        with self._lock:
            self._pending[record.key] = record

    def flush(self) -> dict[str, Any]:
        """Stop the thread, send what is left and the winner's model, and say where the runs are."""
        self._closing.set()
        self._thread.join()
        if self._attempt(self._send):
            self._attempt(lambda view: self._ids.update(model_uri=view.log_model()))
        return {"tracking_uri": self._store.shown_uri, **self._ids}

    def close(self, status: str, tags: Mapping[str, str]) -> None:
        if not self._closing.is_set():
            self.flush()
        if self._view is None or not self._attempt(lambda view: view.end(status, tags)):
            self._say("MLflow is behind the records. Run this command again, or `peacock ui`, to catch it up.")

    def _work(self) -> None:
        while not self._closing.wait(_PAUSE_SECONDS if self._view else _RETRY_SECONDS):
            self._attempt(self._send)

    def _send(self, view: MlflowView) -> None:
        with self._lock:
            batch = list(self._pending.values())
        for record in batch:
            view.sync(record)
            with self._lock:
                if self._pending[record.key] is record:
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
            if not self._warned:
                self._say(
                    f"Cannot write to MLflow at {self._store.shown_uri}; the sweep goes on, and its records lose "
                    f"nothing. ({self._store.reason(error)})"
                )
            self._warned = True
            return False
        return True

    def _upload_failed(self, error: Exception) -> None:
        if not self._warned_of_uploads:
            reason = self._store.reason(error)
            self._say(f"MLflow gets the metrics but not every file; the next launch tries those again. ({reason})")
        self._warned_of_uploads = True
