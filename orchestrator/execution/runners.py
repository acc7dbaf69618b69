"""The two ways in which Ray Tune runs a trial: in a reused actor, or on Ray Train's workers."""

from collections.abc import Callable
from typing import Any

import torch
from ray import tune

from orchestrator.execution.capacity import Allocation
from orchestrator.execution.failures import classify
from orchestrator.execution.job import Job
from orchestrator.execution.trial import Trial
from trainables.training.hardware import worker_device

COORDINATOR = tune.PlacementGroupFactory([{"node:__internal_head__": 0.001}])
"""For a trial that only starts Ray Train: it takes no CPU, and stays on the head, which is not pre-empted."""


def trainable(allocation: Allocation, cuda_works: bool) -> Callable[[dict[str, Any]], None]:
    def run_trial(config: dict[str, Any]) -> None:
        try:
            if allocation.workers == 1:
                _in_this_actor(config["job"], allocation)
            else:
                from orchestrator.execution.ray_train import run_on_workers  # Ray Train is slow to import

                run_on_workers(config["job"], allocation, cuda_works)
        except Exception as error:  # reported rather than raised, so that the actor stays for the next trial
            tune.report({"failure": classify(error).model_dump_json()})

    if allocation.workers == 1:
        return tune.with_resources(run_trial, {"CPU": allocation.cpus, "GPU": allocation.gpus})
    return tune.with_resources(run_trial, COORDINATOR)


def _in_this_actor(job_json: str, allocation: Allocation) -> None:
    device = worker_device(allocation.cpus, allocation.gpus)
    try:
        Trial(Job.model_validate_json(job_json), device, lambda epoch: tune.report({"epoch": epoch})).run()
    finally:
        torch.cuda.empty_cache()  # other trials may share this GPU
