"""The two places where Peacock leans on Ray Train's private parts. Tests fail if either of them changes.

Ray Train has no public way to wait for its reports to reach Tune, or to keep its rendezvous off the network.
"""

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

_HANDOVER_SECONDS = 0.2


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
        size = len(worker_group)
        timeout = timedelta(seconds=backend_config.timeout_s)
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
