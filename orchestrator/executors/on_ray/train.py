"""Runs one trial on several workers, with Ray Train's ``TorchTrainer``."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

import ray
import ray.train.torch
import torch

from orchestrator.executors.base import Context, Job
from orchestrator.executors.capacity import Allocation
from orchestrator.executors.on_ray.errors import classify_on_ray
from orchestrator.executors.on_ray.train_internals import LoopbackConfig, Reports
from orchestrator.executors.worker import Worker
from orchestrator.store.folder import TRAIN_SCRATCH, open_store
from trainables.support.hardware import worker_device


def run_on_workers(job: Job, context: Context, allocation: Allocation, cuda_works: bool) -> None:
    def train(device: torch.device) -> None:
        Worker(job, context, device, lambda epoch: ray.train.report({"epoch": epoch})).run()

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
