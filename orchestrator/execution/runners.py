"""The two ways in which Ray Tune runs a trial: in a reused actor, or on Ray Train's workers."""

import uuid
from collections.abc import Callable
from typing import Any

import torch
from ray import tune

from orchestrator.execution.capacity import Allocation
from orchestrator.execution.failures import classify
from orchestrator.execution.job import Job
from orchestrator.execution.trial import Trial
from orchestrator.folder.s3 import S3Store
from orchestrator.folder.store import open_store
from orchestrator.folder.sweep_folder import TRAIN_SCRATCH


def trainable(allocation: Allocation, cuda_works: bool) -> Callable[[dict[str, Any]], None]:
    def run_trial(config: dict[str, Any]) -> None:
        try:
            if allocation.workers == 1:
                _in_this_actor(config["job"], allocation)
            else:
                _on_ray_train(config["job"], allocation, cuda_works)
        except Exception as error:  # reported rather than raised, so that the actor stays for the next trial
            tune.report({"failure": classify(error).model_dump_json()})

    if allocation.workers == 1:
        return tune.with_resources(run_trial, {"CPU": allocation.cpus, "GPU": allocation.gpus})
    # Only coordinates: it takes no CPU from the workers, and stays on the head, which is not pre-empted.
    return tune.with_resources(run_trial, tune.PlacementGroupFactory([{"node:__internal_head__": 0.001}]))


def worker_device(cpus: int, gpus: float) -> torch.device:
    """Ray shows a lone worker only its own GPU, and Ray Train makes each worker's the current one."""
    torch.set_num_threads(cpus)
    if gpus and torch.cuda.is_available():
        torch.backends.cudnn.benchmark = True
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


def _in_this_actor(job_json: str, allocation: Allocation) -> None:
    device = worker_device(allocation.cpus, allocation.gpus)
    try:
        Trial(Job.model_validate_json(job_json), device, lambda epoch: tune.report({"epoch": epoch})).run()
    finally:
        torch.cuda.empty_cache()  # other trials may share this GPU


def _on_ray_train(job_json: str, allocation: Allocation, cuda_works: bool) -> None:
    import ray.train.torch
    from ray.tune.integration.ray_train import TuneReportCallback

    store = open_store(Job.model_validate_json(job_json).context.url)
    gpus = allocation.gpus if cuda_works else 0

    def work() -> None:
        if gpus:
            torch.cuda.set_device(ray.train.torch.get_device())
        device = worker_device(allocation.cpus, gpus)
        Trial(Job.model_validate_json(job_json), device, lambda epoch: ray.train.report({"epoch": epoch})).run()

    trainer = ray.train.torch.TorchTrainer(
        work,
        torch_config=ray.train.torch.TorchConfig(backend="nccl" if gpus else "gloo"),
        scaling_config=ray.train.ScalingConfig(
            num_workers=allocation.workers,
            use_gpu=bool(allocation.gpus),
            resources_per_worker={"CPU": allocation.cpus, "GPU": allocation.gpus},
        ),
        run_config=ray.train.RunConfig(
            name=uuid.uuid4().hex,  # Ray Train resumes by name, and the trial's own checkpoint does that here
            storage_path=f"{store.prefix if isinstance(store, S3Store) else store.url}/{TRAIN_SCRATCH}",
            storage_filesystem=store.filesystem if isinstance(store, S3Store) else None,
            callbacks=[TuneReportCallback()],  # type: ignore[list-item]
        ),
    )
    try:
        trainer.fit()
    except ray.train.WorkerGroupError as error:
        causes = [getattr(failure, "health_check_failure", failure) for failure in error.worker_failures.values()]
        # When one worker fails its peers report a broken connection, so prefer any other cause.
        raise min(causes, key=lambda e: classify(e).cause == "crash", default=error) from None
