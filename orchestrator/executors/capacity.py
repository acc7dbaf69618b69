"""How many trials fit at once, counting the nodes that an autoscaler can add."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import joblib
import torch

from search_spaces.schema import Run
from trainables.errors import InputError


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float

    @classmethod
    def of(cls, resources: Mapping[str, float]) -> "Node":
        return cls(resources.get("CPU", 0), resources.get("GPU", 0))


@dataclass(frozen=True)
class Allocation:
    """``concurrency`` trials, each of ``workers`` workers with ``cpus`` and ``gpus`` apiece."""

    workers: int
    cpus: int
    gpus: float
    concurrency: int

    def __str__(self) -> str:
        each = f"{self.cpus} CPU" + (f" and {self.gpus:g} GPU" if self.gpus else "")
        return f"{self.concurrency} at a time, each on " + (
            f"{self.workers} workers of {each}" if self.workers > 1 else each
        )


def this_machine() -> Node:
    """Within the process's affinity and its container's quota."""
    return Node(joblib.cpu_count(), torch.cuda.device_count())


def worker_slots(nodes: Sequence[Node], cpus: int, gpus: float) -> int:
    return sum(int(min(node.cpus // cpus, node.gpus * round(1 / gpus) if gpus else math.inf)) for node in nodes)


def allocate(run: Run, nodes: Sequence[Node]) -> Allocation:
    """A trial's workers are reserved together, so with this cap no trial holds resources while it waits."""
    on_gpu = run.device == "cuda" or (run.device == "auto" and any(node.gpus for node in nodes))
    sharing = (run.trials_per_gpu or 1) if run.workers == 1 else 1  # NCCL refuses two ranks on one GPU
    gpus = math.floor(1e4 / sharing) / 1e4 if on_gpu else 0  # Ray counts in ten-thousandths
    slots = worker_slots(nodes, run.cpus, gpus)
    if slots < run.workers:
        each = f"{run.cpus} CPU(s) and a GPU" if on_gpu else f"{run.cpus} CPU(s)"
        advice = "Lower --workers or run.cpus, or set run.device=cpu" if on_gpu else "Lower --workers or run.cpus"
        raise InputError(
            f"A trial needs {run.workers} worker(s) with {each} each, but at most "
            f"{sum(node.cpus for node in nodes):g} CPU(s) and {sum(node.gpus for node in nodes):g} GPU(s) on "
            f"{len(nodes)} node(s) are available, which fit {slots}. {advice}."
        )
    return Allocation(run.workers, run.cpus, gpus, min(slots // run.workers, run.max_concurrent or slots))


def with_autoscaling(alive: Sequence[Node], cluster: Mapping[str, Any]) -> list[Node]:
    """The largest that a cluster can become, by the launcher's resolved configuration."""
    kinds = cluster.get("available_node_types", {})
    head = cluster.get("head_node_type")
    possible = [
        Node.of(kind.get("resources", {})) for kind in kinds.values() for _ in range(kind.get("max_workers", 0))
    ]
    possible = sorted(possible, key=lambda node: (node.gpus, node.cpus), reverse=True)[: cluster.get("max_workers")]
    if not any(node.cpus for node in possible):  # a fixed set of machines, whose sizes Ray does not know beforehand
        return list(alive)
    return [Node.of(kinds[head].get("resources", {})), *possible]
