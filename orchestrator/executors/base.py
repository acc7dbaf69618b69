"""The interface between what decides on trials and what runs them. Its values can be sent to any node."""

import re
import socket
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any, Protocol, TypeVar

import torch
from pydantic import Field

from orchestrator.errors import is_disk_full
from orchestrator.executors.capacity import Allocation, this_machine
from orchestrator.store.records import Cause, Failure, Record
from search_spaces.schema import Run
from trainables.contest.objective import Objective
from trainables.errors import Diverged, InputError, Unavailable
from trainables.learners.trial import Trial
from trainables.metrics.names import CALIBRATION_ERRORS, Scores
from trainables.parts.options import Strict
from trainables.parts.part import Part
from trainables.parts.plugins import OwnCode, Plugin
from trainables.support.hardware import is_gpu_fault
from trainables.upgrade import load_plugin
from trainables.views.features import FeatureStage

RETRIED: tuple[Cause, ...] = ("memory", "crash")
"""Divergence and errors in code would only happen again."""
_OUT_OF_MEMORY = re.compile(
    r"can't allocate memory|CUDA (\w+ )?(error: )?out of memory|CU\w+_STATUS_\w*ALLOC\w*_FAILED"
)


class Context(Strict):
    """The same for every trial of a sweep."""

    url: str
    sweep_id: str
    data: Part
    fingerprint: str
    """Of the inputs, before any backbone."""
    stage: FeatureStage | None = None
    plugins: tuple[Plugin, ...]
    own_code: OwnCode | None = Field(None, exclude=True)
    checkpoint_seconds: float | None = None
    loaders: int = 0
    compiled: bool = False
    needs_gpu: bool = False

    def load_code(self) -> None:
        for plugin in self.plugins:
            load_plugin(plugin)
        if self.own_code:
            self.own_code.load()


class Watch(Strict):
    """Where the driver may cut a trial short, and what it judges the trial by."""

    objective: Objective
    epochs: tuple[int, ...] = ()
    """After each, the trial reports its cost, and goes on unless it is told that it was pruned."""
    pause_at: int | None = None
    """After this epoch it saves its scores and its state, and ends for now."""

    def cost(self, scores: Scores) -> float:
        """The first objective. NLL stands in for a calibration error, which cannot see a model failing to learn."""
        metric = self.objective.metrics[0]
        metrics = ("nll",) if metric in CALIBRATION_ERRORS else (metric,)
        return self.objective.model_copy(update={"metrics": metrics}).costs(scores)[0]


class Job(Strict):
    records: tuple[Record, ...]
    """The trials to complete: one, or some of a ``pack``."""
    pack: tuple[Trial, ...] = ()
    """If there are any, these train as one computation."""
    calibrators: tuple[Part, ...]
    watch: Watch | None = None
    head: str | None = None
    """The key of the trial that a fine-tuning starts from."""


Item = TypeVar("Item")
Result = TypeVar("Result")


class Queue(Protocol):
    def take(self) -> Job | None:
        """The next job, or ``None`` if there is none for now."""

    def advanced(self, job: Job, epoch: int) -> None: ...

    def ended(self, job: Job, failure: Failure | None) -> None:
        """A ``failure`` is that of every trial that the job has not completed."""


class Executor(ExitStack, ABC):
    """It starts nothing until there is work, and leaving its ``with`` block ends all that it started."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def reallocate(self, run: Run) -> None:
        """From now on, place trials as ``run`` says."""
        self._run = run

    @abstractmethod
    def allocation(self) -> Allocation:
        """Raises ``InputError`` if a trial can never fit."""

    @abstractmethod
    def drain(self, queue: Queue, context: Context) -> None:
        """Run jobs until the queue is empty and none is running. An error in the queue ends all of them."""

    @abstractmethod
    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run a function on hardware like a worker's."""

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """The results in order, each computed on one CPU. Few items are drawn before their results are taken."""
        return map(function, items)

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


def classify(error: BaseException, otherwise: Cause = "error") -> Failure:
    """Sorts a trial's exception by what can be done about it."""
    text = str(error).strip()
    message = text if isinstance(error, Diverged | InputError) else f"{type(error).__name__}: {text}"
    cause = _cause(error, text) or otherwise
    if cause == "memory":
        message = f"Out of memory: lower run.trials_per_gpu, or set training.micro_batch. {message}"
    return Failure(cause=cause, message=message.splitlines()[0], traceback="".join(traceback.format_exception(error)))


def _cause(error: BaseException, text: str) -> Cause | None:
    if isinstance(error, Diverged):
        return "diverged"
    if is_disk_full(error):
        return "disk"
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or _OUT_OF_MEMORY.search(text):
        return "memory"
    # Gloo reports a dead peer as a plain RuntimeError, and object stores time out as OSError.
    if isinstance(error, torch.distributed.DistError | OSError) or "gloo/transport" in text:
        return "crash"
    return "crash" if isinstance(error, Unavailable) or is_gpu_fault(error) else None
