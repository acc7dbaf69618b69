"""Runs one trial on several workers, with Ray Train's ``TorchTrainer``."""

import os
import tempfile
import time
import uuid
from datetime import timedelta
from typing import Any

import psutil
import ray
import ray.train.torch
import torch
from ray.train.torch.config import _TorchBackend
from ray.tune.integration.ray_train import TuneReportCallback

from orchestrator.execution.capacity import Allocation
from orchestrator.execution.failures import classify
from orchestrator.execution.job import Job
from orchestrator.execution.trial import Trial
from orchestrator.folder.s3 import S3Store
from orchestrator.folder.store import open_store
from orchestrator.folder.sweep_folder import TRAIN_SCRATCH
from trainables.training.hardware import worker_device

_HANDOVER_SECONDS = 0.2


def run_on_workers(job_json: str, allocation: Allocation, cuda_works: bool) -> None:
    store = open_store(Job.model_validate_json(job_json).context.url)
    gpus = allocation.gpus if cuda_works else 0

    def work() -> None:
        if gpus:
            torch.cuda.set_device(ray.train.torch.get_device())
        device = worker_device(allocation.cpus, gpus)
        Trial(Job.model_validate_json(job_json), device, lambda epoch: ray.train.report({"epoch": epoch})).run()

    reports = Reports()
    trainer = ray.train.torch.TorchTrainer(
        work,
        torch_config=LoopbackConfig(backend="nccl" if gpus else "gloo"),
        scaling_config=ray.train.ScalingConfig(
            num_workers=allocation.workers,
            use_gpu=bool(allocation.gpus),
            resources_per_worker={"CPU": allocation.cpus, "GPU": allocation.gpus},
        ),
        run_config=ray.train.RunConfig(
            name=uuid.uuid4().hex,  # Ray Train resumes by name, and the trial's own checkpoint does that here
            storage_path=f"{store.prefix if isinstance(store, S3Store) else store.url}/{TRAIN_SCRATCH}",
            storage_filesystem=store.filesystem if isinstance(store, S3Store) else None,
            callbacks=[reports],  # type: ignore[list-item]
        ),
    )
    try:
        trainer.fit()
    except ray.train.ControllerError as error:
        raise error.controller_failure from None
    except ray.train.WorkerGroupError as error:
        causes = [getattr(failure, "health_check_failure", failure) for failure in error.worker_failures.values()]
        # When one worker fails its peers report a broken connection, so prefer any other cause.
        raise min(causes, key=lambda cause: classify(cause).cause == "crash", default=error) from None
    finally:
        reports.drain()


class Reports(TuneReportCallback):
    def drain(self) -> None:
        """Call this after ``fit``. Tune deadlocks if the trial ends while one of these reports is still on its way."""
        while not self._training_actor_item_queue.empty():
            time.sleep(_HANDOVER_SECONDS)
        time.sleep(_HANDOVER_SECONDS)  # the last has left that queue, but may not have entered Tune's


class _Backend(_TorchBackend):
    """Keeps the workers' traffic on the address that Ray uses, which for a local sweep is loopback."""

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        if len(set(worker_group.execute(_use_rays_interface))) > 1:
            super().on_start(worker_group, backend_config)
            return
        # Workers on one node meet in a file, because PyTorch's TCP rendezvous listens on every interface.
        meeting = f"file://{worker_group.execute_single(0, tempfile.gettempdir)}/peacock-{uuid.uuid4().hex}"
        size, timeout = len(worker_group), timedelta(seconds=backend_config.timeout_s)
        join = torch.distributed.init_process_group
        ray.get(
            [
                worker_group.execute_single_async(rank, join, backend_config.backend, meeting, timeout, size, rank)
                for rank in range(size)
            ]
        )


class LoopbackConfig(ray.train.torch.TorchConfig):
    @property
    def backend_cls(self) -> type[_Backend]:
        return _Backend


def _use_rays_interface() -> str:
    """Gloo would go by the host name, which many machines resolve to an address that no other can reach."""
    address = ray.util.get_node_ip_address()
    for interface, entries in psutil.net_if_addrs().items():
        if any(entry.address == address for entry in entries):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
    return address
