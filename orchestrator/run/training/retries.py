"""What follows a trial's failure: another try, a failed record, or the end of the sweep."""

import re
from collections import Counter

from orchestrator.errors import SweepStopped
from orchestrator.executors.base import RETRIED
from orchestrator.run.training.session import Session
from orchestrator.store.folder import RECORD, trial_file
from orchestrator.store.records import Failure, Record

_FAILURES_TO_STOP = 3
_FAILURES_KEPT = 10


class Retries:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.failed: dict[str, Failure] = {}
        """The trials that this run will not try again."""
        self._strikes: Counter[tuple[str, int]] = Counter()

    def note(self, record: Record, failure: Failure, was_packed: bool) -> Record:
        """Save the failure in the record. Unless the trial earns another try, it joins ``failed``.

        A pack's error may be any one trial's, so each is then tried alone.
        """
        retry = (was_packed and failure.cause != "crash") or self._earns_retry(record.key, failure)
        status = "started" if retry else "failed"
        record = record.model_copy(
            update={
                "status": "finished" if record.status == "finished" else status,
                "failures": (*record.failures, failure)[-_FAILURES_KEPT:],
            }
        )
        self._session.save(record)
        if not retry:
            self.give_up(record)
        elif was_packed:
            self._session.progress.say_once(f"A pack of trials will be tried again: {failure.message}")
        else:
            self._session.progress.say(f"{_name(record)} will be tried again: {failure.message}")
        return record

    def give_up(self, record: Record) -> None:
        self.failed[record.key] = failure = record.failures[-1]
        self._session.progress.say(f"{_name(record)} failed: {failure.message}")

    @property
    def are_all_alike(self) -> bool:
        kinds = {(failure.cause, re.sub(r"\d+|nan|-?inf", "", failure.message)) for failure in self.failed.values()}
        return len(self.failed) >= _FAILURES_TO_STOP and len(kinds) == 1

    def as_error(self) -> SweepStopped:
        key, failure = next(iter(self.failed.items()))
        return SweepStopped(
            f"The first {len(self.failed)} trials all failed in the same way, so the sweep stopped:\n"
            f"{failure.message}\n"
            f"The traceback is in {self._session.folder}/{trial_file(key, RECORD)}."
        )

    def _earns_retry(self, key: str, failure: Failure) -> bool:
        """Retries are counted for each checkpoint, so a long trial survives many pre-emptions but no loop."""
        place = key, len(self._session.folder.history(key))
        self._strikes[place] += 1
        return failure.cause in RETRIED and self._strikes[place] <= self._session.plan.settings.run.retries


def _name(record: Record) -> str:
    return f"{record.method} (seed {record.spec.seed})"
