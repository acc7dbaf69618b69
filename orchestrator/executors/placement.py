"""Chooses the executor."""

from collections.abc import Callable
from pathlib import Path

import torch

from orchestrator import environment
from orchestrator.executors.base import Executor
from orchestrator.executors.capacity import allocate, this_machine
from orchestrator.executors.in_process import InProcess
from search_spaces.schema import Run
from trainables.support.hardware import unusable_gpu, why_no_gpu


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
    place = f"this machine{', without Ray' * is_alone} ({allocation})"
    if allocation.gpus and not torch.cuda.is_available():  # the GPUs were counted without asking the driver
        if run.device == "cuda":
            raise unusable_gpu()
        return f"{place}, but on its CPUs. {why_no_gpu().rstrip('.')}"
    return place
