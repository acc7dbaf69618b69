"""The nodes of a cluster that Peacock has joined: those that are there, those that can come, and waiting for them."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import ray
import yaml
from cachetools import TTLCache, cached
from ray.autoscaler.sdk import request_resources

from orchestrator.executors.capacity import Allocation, Node, allocate, with_autoscaling, worker_slots
from orchestrator.executors.on_ray.autoscaler_internals import autoscaler_news
from search_spaces.schema import Run
from trainables.errors import InputError

_JOIN_SECONDS = 180
_FIRST_NEWS_SECONDS = 30
_NEWS_SECONDS = 120


class Membership:
    def __init__(self, run: Run, say: Callable[[str], None]) -> None:
        self._run = run
        self._say = say
        launcher = Path("~/ray_bootstrap_config.yaml").expanduser()
        self._launcher = yaml.safe_load(launcher.read_text()) if launcher.exists() else {}
        # KubeRay tells Ray nothing of how far it can scale, so nodes are asked for as the work needs them.
        self._asks = "KUBERNETES_SERVICE_HOST" in os.environ
        self._asked = 0
        self._alive = cached(TTLCache(1, ttl=2))(_alive)

    def allocation(self) -> Allocation:
        """Waits for the nodes that should be coming."""
        run = self._run
        kinds = self._launcher.get("available_node_types", {}).values()
        expected = 1 + sum(kind.get("min_workers", 0) for kind in kinds)
        if len(_alive()) < expected:
            self._say(f"Waiting up to {_JOIN_SECONDS} s for all {expected} nodes to join.")
            _wait_until(lambda: len(_alive()) >= expected, _JOIN_SECONDS)
            self._say(f"{len(_alive())} of {expected} nodes have joined.")
        if not self._fits(self._possible()) and not self._possible_by_launcher() and _head_only_coordinates():
            least = Allocation(run.workers, run.cpus, float(run.device == "cuda"), 1)
            self._say("Waiting for workers to join the cluster.")
            self.ask_for(least, 1)
            with self.watched(least):
                _wait_until(lambda: self._fits(_alive()), math.inf if self._asks else _JOIN_SECONDS)
        return allocate(run, self._possible())

    def concurrency(self, allocation: Allocation) -> int:
        """It grows as nodes join."""
        trials = worker_slots(self._alive(), allocation.cpus, allocation.gpus) // allocation.workers
        return max(allocation.concurrency, min(trials, self._run.max_concurrent or trials))

    def ask_for(self, allocation: Allocation, trials: int) -> None:
        trials = min(trials, self._run.max_concurrent or trials)
        if self._asks and trials != self._asked:
            self._asked = trials
            # In whole GPUs, which are all that a request can name.
            sharing = round(1 / allocation.gpus) if allocation.gpus else 1
            bundle = {"CPU": allocation.cpus * sharing} | ({"GPU": 1} if allocation.gpus else {})
            request_resources(bundles=[bundle] * math.ceil(trials * allocation.workers / sharing))

    @contextmanager
    def watched(self, allocation: Allocation) -> Iterator[None]:
        """While no trial fits the nodes that are there, says so now and then, with the autoscaler's reason."""
        done = threading.Event()

        def watch() -> None:
            pause = _FIRST_NEWS_SECONDS
            while not done.wait(pause):
                pause = _NEWS_SECONDS
                with suppress(Exception):  # the sweep itself reports a cluster that has gone
                    if worker_slots(_alive(), allocation.cpus, allocation.gpus) < allocation.workers:
                        self._say(
                            f"No node can run a trial yet. The autoscaler says:\n{autoscaler_news() or 'nothing'}"
                        )

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _possible(self) -> list[Node]:
        return with_autoscaling(_alive(), self._launcher)

    def _possible_by_launcher(self) -> bool:
        return bool(with_autoscaling([], self._launcher))

    def _fits(self, nodes: list[Node]) -> bool:
        try:
            allocate(self._run, nodes)
        except InputError:
            return False
        return True


def _alive() -> list[Node]:
    return [Node.of(node["Resources"]) for node in ray.nodes() if node["Alive"]]


def _head_only_coordinates() -> bool:
    """A head that offers no CPU must be expecting workers."""
    heads = (node["Resources"] for node in ray.nodes() if "node:__internal_head__" in node["Resources"])
    return not any(resources.get("CPU") for resources in heads)


def _wait_until(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(1)
