"""All that a worker needs to complete one trial, as a value that can be sent to any node."""

from orchestrator.folder.records import Record
from search_spaces.objective import Objective
from trainables.options import Strict
from trainables.part import Part
from trainables.plugins import Plugin


class Context(Strict):
    """The same for every trial of a sweep."""

    url: str
    sweep_id: str
    data: Part
    fingerprint: str
    plugins: tuple[Plugin, ...]
    checkpoint_seconds: float | None = None
    loaders: int = 0
    compiled: bool = False


class Watch(Strict):
    """The epochs after which the driver may prune a trial, and what it judges them by."""

    epochs: tuple[int, ...]
    objective: Objective


class Job(Strict):
    context: Context
    record: Record
    calibrators: tuple[Part, ...]
    watch: Watch | None = None
