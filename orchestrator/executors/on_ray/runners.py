"""The two ways in which Ray Tune runs a trial: in a reused actor, or on Ray Train's workers."""

from collections.abc import Callable
from typing import Any

import torch
from ray import tune

from orchestrator.executors.base import Context, Job
from orchestrator.executors.capacity import Allocation
from orchestrator.executors.on_ray.errors import classify_on_ray
from orchestrator.executors.worker import Worker
from trainables.support.hardware import is_gpu_fault, worker_device

COORDINATOR = tune.PlacementGroupFactory([{"node:__internal_head__": 0.001}])
"""For a trial that only starts Ray Train: it takes no CPU, and stays on the head, which is not pre-empted."""


def trainable(context: Context, allocation: Allocation, cuda_works: bool) -> Callable[[dict[str, Any]], None]:
    def run_trial(config: dict[str, Any], context: Context) -> None:
        job = Job.model_validate_json(config["job"])
        try:
            if allocation.workers == 1:
                _in_this_actor(job, context, allocation)
            else:
                from orchestrator.executors.on_ray.train import run_on_workers  # Ray Train is slow to import

                run_on_workers(job, context, allocation, cuda_works)
        except Exception as error:  # reported rather than raised, so that the actor stays for the next trial
            if is_gpu_fault(error):
                raise  # Tune then replaces the actor
            tune.report({"failure": classify_on_ray(error).model_dump_json()})

    resources: Any = {"CPU": allocation.cpus, "GPU": allocation.gpus} if allocation.workers == 1 else COORDINATOR
    return tune.with_resources(tune.with_parameters(run_trial, context=context), resources)


def _in_this_actor(job: Job, context: Context, allocation: Allocation) -> None:
    device = worker_device(allocation.cpus, allocation.gpus, context.needs_gpu)
    try:
        Worker(job, context, device, lambda epoch: tune.report({"epoch": epoch})).run()
    finally:
        torch.cuda.empty_cache()  # other trials may share this GPU
