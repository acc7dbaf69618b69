"""All that a worker needs to complete one trial, as values that can be sent to any node."""

import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any, Protocol, TypeVar

import torch
from pydantic import Field

from orchestrator.executors.capacity import Allocation, this_machine
from orchestrator.store.records import Failure, Record
from trainables.contest.objective import Objective
from trainables.parts.options import Strict
from trainables.parts.part import Part
from trainables.parts.plugins import Builder, Plugin
from trainables.upgrade import load_plugin
from trainables.views.features import FeatureStage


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


Item = TypeVar("Item")
Result = TypeVar("Result")


class Queue(Protocol):
    def take(self) -> Job | None:
        """The next job, or ``None`` if there is none for now."""

    def advanced(self, key: str, epoch: int) -> None: ...

    def ended(self, key: str, failure: Failure | None) -> None: ...


class Executor(ExitStack, ABC):
    """It starts nothing until there is work, and leaving its ``with`` block ends all that it started."""

    @abstractmethod
    def allocation(self) -> Allocation:
        """Raises ``InputError`` if a trial can never fit."""

    @abstractmethod
    def drain(self, queue: Queue, context: Context) -> None:
        """Run jobs until the queue is empty and none is running. An error in the queue ends all of them."""

    @abstractmethod
    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run a function on hardware like a worker's."""

    def on_every_node(self, function: Callable[..., Result], *arguments: Any) -> dict[str, Result | BaseException]:
        """By the name of each node that can train, its result or its error. ``function`` is also told its GPUs."""
        try:
            return {socket.gethostname(): function(*arguments, int(this_machine().gpus))}
        except Exception as error:
            return {socket.gethostname(): error}

    def together(self, function: Callable[[torch.device], None], url: str) -> int:
        """Run it in one process group over all GPUs, or else all nodes. Returns its size; a group of one is not run."""
        return 1

    def spread(
        self, function: Callable[[Item, int, float], Result], items: Iterable[Item]
    ) -> Iterator[tuple[Item, Result]]:
        """Each item with its result, in any order. ``function`` is also told the CPUs and GPUs that it may use.

        Here they run in turn, on all of this machine's cores. Few items are drawn before their results are taken.
        """
        gpus = self.allocation().gpus
        cpus = int(this_machine().cpus)
        return ((item, function(item, cpus, gpus)) for item in items)

    def spread_width(self) -> int:
        """How many items ``spread`` works on at once."""
        return 1
