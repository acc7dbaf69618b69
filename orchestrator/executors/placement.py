"""Chooses the executor, and holds the one that needs no Ray."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from orchestrator import environment
from orchestrator.errors import SweepStopped
from orchestrator.executors.base import Context, Executor, Queue, Result, classify
from orchestrator.executors.capacity import Allocation, allocate, this_machine
from orchestrator.executors.jobs import run_job
from search_spaces.schema import Run
from trainables.support.hardware import is_gpu_fault, unusable_gpu, why_no_gpu, worker_device


class InProcess(Executor):
    """One trial at a time in the driver's own process. It starts at once, and a debugger can follow it."""

    def allocation(self) -> Allocation:
        return allocate(self._run.model_copy(update={"max_concurrent": 1, "trials_per_gpu": 1}), [this_machine()])

    def drain(self, queue: Queue, context: Context) -> None:
        allocation = self.allocation()
        device = worker_device(allocation.cpus, allocation.gpus, context.needs_gpu)
        while job := queue.take():
            failure = None
            try:
                run_job(job, context, device, partial(queue.advanced, job))
            except Exception as error:
                failure = classify(error)
                if is_gpu_fault(error) and failure.cause != "memory":
                    raise SweepStopped(
                        f"{failure.message}\nThis process cannot use the GPU again. Run the same command to resume."
                    ) from None
            queue.ended(job, failure)

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return function(*arguments)


def is_undecided(run: Run) -> bool:
    """Whether the amount of work is to choose the executor. A cluster and several workers always need Ray."""
    return run.executor == "auto" and run.workers == 1 and environment.joined_address() is None


def executor_for(run: Run, log: Path, say: Callable[[str], None]) -> Executor:
    if run.executor == "process":
        return InProcess(run)
    environment.configure_ray()
    from orchestrator.executors.on_ray.executor import OnRay  # imports Ray, which must come after its settings

    return OnRay(run, log, say)


def describe_place(run: Run) -> str:
    """Where trials will run. On this machine, a request that cannot fit is refused here."""
    is_alone = run.executor == "process"
    if not is_alone and (address := environment.joined_address()):
        return f"the Ray cluster at {address}"
    allocation = InProcess(run).allocation() if is_alone else allocate(run, [this_machine()])
    place = "this machine"
    if not is_undecided(run):
        place += f"{', without Ray' * is_alone} ({allocation})"
    if allocation.gpus and not torch.cuda.is_available():  # the GPUs were counted without asking the driver
        if run.device == "cuda":
            raise unusable_gpu()
        return f"{place}, but on its CPUs. {why_no_gpu().rstrip('.')}"
    return place
