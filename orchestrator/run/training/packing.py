"""Which trials train together, as one pack.

A trial's rounding depends on its pack. So packs follow from the stage's list alone, and not from what has ended, and a
trial that is trained again goes back into the pack that it had.
"""

from collections.abc import Collection, Hashable
from functools import cache

from orchestrator.run.training.session import Roster, Session
from orchestrator.store.folder import CHECKPOINT, WEIGHTS, trial_file
from orchestrator.store.records import Record
from trainables.calibrators.fitting import needs_features
from trainables.learners.base import Learner
from trainables.learners.training.pack import pack_kind


class Packer:
    def __init__(self, session: Session, roster: Roster) -> None:
        self._session = session
        self._roster = roster
        self._kind = cache(self._kind_of)

    def pack_of(self, record: Record, waiting: Collection[str]) -> tuple[str, ...]:
        """The keys of the trials that train with it, its own among them. Empty if it trains alone."""
        plan = self._session.plan
        if plan.pack_size < 2 or (record.failures and record.failures[-1].cause != "crash"):
            return ()
        if record.status == "finished":
            return record.pack if self._must_train_again(record) and self._are_known(record.pack) else ()
        if record.pack and self._are_known(record.pack):
            return record.pack
        if self._kind(record.spec.learner) is None or self._has_begun(record):
            return ()
        others = (self._roster.record(key) for key in self._cell(record.key) if key in waiting)
        keys = (record.key, *(own.key for own in others if not (own.pack or own.failures or self._has_begun(own))))
        return keys if len(keys) > 1 or plan.setup.data.folds else ()

    def _cell(self, key: str) -> list[str]:
        """As many learners of its kind as fit, on as many seeds as then fit."""
        roster = self._roster
        size = self._session.plan.pack_size
        method = roster.method_of[key]
        kind = self._kind(roster.learners[method])
        alike = [name for name, learner in roster.learners.items() if self._kind(learner) == kind]
        methods = alike[alike.index(method) // size * size :][:size]
        seeds = size // len(methods)
        first = roster.keys[method].index(key) // seeds * seeds
        return [key for name in methods for key in roster.keys[name][first : first + seeds]]

    def _must_train_again(self, record: Record) -> bool:
        """For a calibrator that reads features, if the weights are gone. Those of the folds are never kept."""
        is_gone = bool(self._session.plan.setup.data.folds) or not self._has(record, WEIGHTS)
        return is_gone and needs_features(record.lacking(self._roster.calibrators(record)))

    def _has_begun(self, record: Record) -> bool:
        return record.status == "finished" or self._has(record, CHECKPOINT) or self._has(record, WEIGHTS)

    def _has(self, record: Record, name: str) -> bool:
        return self._session.folder.store.exists(trial_file(record.key, name))

    def _are_known(self, keys: Collection[str]) -> bool:
        """A pack that another study made may hold plug-ins that this run has not loaded."""
        return all(key in self._roster.method_of for key in keys)

    def _kind_of(self, learner: Learner) -> Hashable | None:
        return pack_kind(learner, self._session.plan.setup.data)
