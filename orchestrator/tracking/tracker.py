"""Feeds the databases in batches from beside the driver, so that neither they nor a slow server hold up training."""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from optuna.trial import FrozenTrial

from orchestrator.forking import Helper
from orchestrator.store.folder import SweepFolder
from orchestrator.store.records import Record
from orchestrator.tracking.comparison import Comparison
from orchestrator.tracking.optuna_view import StudyChange
from trainables.contest.objective import Objective
from trainables.parts.plugins import Plugin

_PAUSE_SECONDS = 2
_RETRY_SECONDS = 20


class Tracker:
    """Make it before anything starts a thread. Then MLflow is imported and written to on another core."""

    def __init__(self, is_wanted: bool = True) -> None:
        self._helper = Helper(_new_mirror) if is_wanted else None
        self._records: dict[str, Record] = {}
        self._studies: dict[str, StudyChange] = {}
        self._comparison: Comparison | None = None
        self._lock = threading.Lock()
        self._finishing = threading.Event()
        self._finished = threading.Event()
        self._where: dict[str, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._helper:
            self._helper.close()

    def follow(
        self, folder: SweepFolder, plugins: Sequence[Plugin], records: Iterable[Record], say: Callable[[str], None]
    ) -> None:
        self._say = say
        self._records = {record.key: record for record in records}
        threading.Thread(target=self._work, args=(folder.store.url, plugins), daemon=True).start()

    def update(self, record: Record) -> None:
        with self._lock:
            self._records[record.key] = record

    def begin_study(self, name: str, objective: Objective) -> None:
        with self._lock:
            self._studies[name] = StudyChange(anew=objective)

    def add_to_study(self, name: str, trial: FrozenTrial) -> None:
        with self._lock:
            self._studies.setdefault(name, StudyChange()).trials.append(trial)

    def finish(self, comparison: Comparison) -> None:
        """Start to send what is left, the winner's model and the comparison."""
        self._comparison = comparison
        self._finishing.set()

    def flush(self) -> dict[str, Any]:
        """Wait until all is sent, and say where the runs are."""
        self._finishing.set()
        self._finished.wait()
        return self._where

    def close(self, status: str) -> None:
        self.flush()
        self._call("end", status)

    def _work(self, url: str, plugins: Sequence[Plugin]) -> None:
        try:
            works = self._call("follow", url, plugins)
            while not self._finishing.wait(_PAUSE_SECONDS if works else _RETRY_SECONDS):
                works = self._send()
            if self._send():
                self._call("conclude", self._comparison)
        finally:
            self._finished.set()

    def _send(self) -> bool:
        with self._lock:
            records, self._records = self._records, {}
            studies, self._studies = self._studies, {}
        return self._call("send", records, studies)

    def _call(self, method: str, *arguments: Any) -> bool:
        """Whether MLflow took it."""
        if self._helper is None:
            return False
        try:
            works = self._helper.call(method, *arguments)
            notes, self._where = self._helper.call("news")
        except Exception as error:
            if method == "end":
                self._say(f"The process that feeds MLflow and Optuna failed ({error!r}). Run this command again.")
            return False
        for note in notes:
            self._say(note)
        return works


def _new_mirror() -> object:
    from orchestrator.tracking.mirror import Mirror  # imports MLflow, which is slow

    return Mirror()
