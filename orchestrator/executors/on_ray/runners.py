"""The two ways in which Ray Tune runs a trial: in a reused actor, or on Ray Train's workers.

Ray Train is slow to import, so it is loaded only for trials of several workers.
"""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

import torch
from ray import tune
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError

from orchestrator.executors.base import Context, Job, classify
from orchestrator.executors.capacity import Allocation
from orchestrator.executors.jobs import run_job
from orchestrator.store.folder import TRAIN_SCRATCH, open_store
from orchestrator.store.records import Failure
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
                _on_workers(job, context, allocation, cuda_works)
        except Exception as error:  # reported rather than raised, so that the actor stays for the next trial
            if is_gpu_fault(error):
                raise  # Tune then replaces the actor
            tune.report({"failure": classify_on_ray(error).model_dump_json()})

    resources: Any = {"CPU": allocation.cpus, "GPU": allocation.gpus} if allocation.workers == 1 else COORDINATOR
    return tune.with_resources(tune.with_parameters(run_trial, context=context), resources)


def _in_this_actor(job: Job, context: Context, allocation: Allocation) -> None:
    device = worker_device(allocation.cpus, allocation.gpus, context.needs_gpu)
    try:
        run_job(job, context, device, lambda epoch: tune.report({"epoch": epoch}))
    finally:
        torch.cuda.empty_cache()  # other trials may share this GPU


def _on_workers(job: Job, context: Context, allocation: Allocation, cuda_works: bool) -> None:
    import ray.train

    from orchestrator.executors.on_ray.train_internals import Reports

    def train(device: torch.device) -> None:
        run_job(job, context, device, lambda epoch: ray.train.report({"epoch": epoch}))

    reports = Reports()
    try:
        run_together(train, context.url, allocation, cuda_works, context.needs_gpu, [reports])
    finally:
        reports.drain()


def run_together(
    function: Callable[[torch.device], None],
    url: str,
    allocation: Allocation,
    cuda_works: bool,
    needs_gpu: bool = False,
    callbacks: Sequence[Any] = (),
    spread: bool = False,
) -> None:
    import ray.train.torch

    from orchestrator.executors.on_ray.train_internals import LoopbackConfig

    store = open_store(url)
    gpus = allocation.gpus if cuda_works else 0

    def work() -> None:
        if gpus:
            torch.cuda.set_device(ray.train.torch.get_device())
        function(worker_device(allocation.cpus, gpus, needs_gpu))

    trainer = ray.train.torch.TorchTrainer(
        work,
        torch_config=LoopbackConfig(backend="nccl" if gpus else "gloo"),
        scaling_config=ray.train.ScalingConfig(
            num_workers=allocation.workers,
            use_gpu=bool(allocation.gpus),
            resources_per_worker={"CPU": allocation.cpus, "GPU": allocation.gpus},
            placement_strategy="SPREAD" if spread else "PACK",
        ),
        run_config=ray.train.RunConfig(
            name=uuid.uuid4().hex,  # Ray Train resumes by name, and the trial's own checkpoint does that here
            storage_path=f"{store.prefix}/{TRAIN_SCRATCH}",
            storage_filesystem=store.filesystem,
            callbacks=list(callbacks),
        ),
    )
    try:
        trainer.fit()
    except ray.train.ControllerError as error:
        raise error.controller_failure from None
    except ray.train.WorkerGroupError as error:
        causes = [getattr(failure, "health_check_failure", failure) for failure in error.worker_failures.values()]
        # When one worker fails its peers report a broken connection, so prefer any other cause.
        raise min(causes, key=lambda cause: classify_on_ray(cause).cause == "crash", default=error) from None


def classify_on_ray(error: BaseException) -> Failure:
    original = error.cause if isinstance(error, RayTaskError) else error
    if isinstance(original, OutOfMemoryError):  # Ray's monitor ended the worker
        return classify(MemoryError(str(original)))
    return classify(original, "crash" if isinstance(error, RayError) else "error")
