"""All that a worker needs to complete one trial, as values that can be sent to any node."""

from pydantic import Field

from orchestrator.folder.records import Record
from search_spaces.objective import Objective
from trainables.encoding.features import FeatureStage
from trainables.parts.builder import Builder
from trainables.parts.options import Strict
from trainables.parts.part import Part
from trainables.parts.plugins import Plugin
from trainables.upgrade import load_plugin


class Context(Strict):
    """The same for every trial of a sweep."""

    url: str
    sweep_id: str
    data: Part
    fingerprint: str
    """Of the inputs, before any backbone."""
    stage: FeatureStage | None = None
    plugins: tuple[Plugin, ...]
    builder: Builder | None = Field(None, exclude=True)
    checkpoint_seconds: float | None = None
    loaders: int = 0
    compiled: bool = False
    needs_gpu: bool = False

    def load_code(self) -> None:
        for plugin in self.plugins:
            load_plugin(plugin)
        if self.builder:
            self.builder.load()


class Watch(Strict):
    """The epochs after which the driver may prune a trial, and what it judges them by."""

    epochs: tuple[int, ...]
    objective: Objective


class Job(Strict):
    record: Record
    calibrators: tuple[Part, ...]
    watch: Watch | None = None
