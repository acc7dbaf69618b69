"""The driver's connection to Ray, made only when there is something to run."""

import math
import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

import ray
import torch
from ray.exceptions import AuthenticationError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orchestrator.environment import joined_address
from orchestrator.executors.base import Context, Executor, Item, Queue, Result
from orchestrator.executors.capacity import Allocation, Node, allocate, this_machine, worker_slots
from orchestrator.executors.node import check_node
from orchestrator.executors.on_ray.membership import Membership
from orchestrator.executors.on_ray.private_cluster import LocalRay
from search_spaces.schema import Run
from trainables.errors import InputError
from trainables.support.cache import cache_home
from trainables.support.hardware import unusable_gpu, why_no_gpu


class OnRay(Executor):
    def __init__(self, run: Run, log: Path, say: Callable[[str], None]) -> None:
        super().__init__(run)
        self._log = log
        self._say = say
        self._local: LocalRay | None = None
        self._allocation: Allocation | None = None
        self._checked = False
        self._members = Membership(run, say) if joined_address() else None
        self._cuda_works = self._members is not None or torch.cuda.is_available()

    def reallocate(self, run: Run) -> None:
        if run != self._run:
            super().reallocate(run)
            self._allocation = None
            self._members = self._members and Membership(run, self._say)

    def allocation(self) -> Allocation:
        if self._allocation is None and self._members:
            self.connect()
            self._allocation = self._members.allocation()
            self.callback(self._members.ask_for, self._allocation, 0)
            self._say(f"The cluster runs trials {self._allocation}.")
        self._allocation = self._allocation or allocate(self._run, [this_machine()])
        return self._allocation

    def drain(self, queue: Queue, context: Context) -> None:
        self._start_local_ray()
        from orchestrator.executors.on_ray.tuner import drain  # slow to import, so it overlaps with Ray's start

        self.connect()
        self._check_nodes(context)
        with self._watched():
            drain(queue, context, self.allocation(), self._cuda_works, self._members)

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """On a GPU it gets a process of its own, so that the driver holds none of the GPU's memory."""
        allocation = self.allocation()
        if self._members is None and not allocation.gpus:
            return function(*arguments)
        self.connect()
        task: Any = ray.remote(num_cpus=allocation.cpus, num_gpus=math.ceil(allocation.gpus))(_applied)
        return self._awaited(task.remote(function, *arguments))

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """On one machine the driver does it while Ray starts, since a worker would take longer to import."""
        if self._members is None:
            self._start_local_ray()
            yield from super().map(function, items)
            return
        self.connect()
        task: Any = ray.remote(num_cpus=1)(_applied)
        started = (task.remote(function, item) for item in items)
        running = deque(islice(started, self.allocation().concurrency))
        try:
            while running:
                yield self._awaited(running.popleft())
                running.extend(islice(started, 1))
        finally:
            for unwanted in running:
                ray.cancel(unwanted)

    def on_every_node(self, function: Callable[..., Result], *arguments: Any) -> dict[str, Result | BaseException]:
        if self._members is None:
            return super().on_every_node(function, *arguments)
        self.connect()
        task: Any = ray.remote(num_cpus=0, max_retries=0, max_calls=1)(_with_all_gpus)
        running = {
            f"{node['NodeManagerHostname']} ({node['NodeID'][:6]})": task.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            ).remote(function, *arguments, int(node["Resources"].get("GPU", 0)))
            for node in _working_nodes()
        }
        answers: dict[str, Result | BaseException] = {}
        for name, answer in running.items():
            try:
                answers[name] = ray.get(answer)
            except RayTaskError as error:
                answers[name] = error.cause
            except RayError:
                self._say(f"Node {name} went away while it was being checked.")
        return answers

    def together(self, function: Callable[[torch.device], None], url: str) -> int:
        from orchestrator.executors.on_ray.runners import run_together  # slow to import

        self.connect()
        nodes = [Node.of(node["Resources"]) for node in _working_nodes()]
        gpus = float(bool(self.allocation().gpus and self._cuda_works))
        workers = min(worker_slots(nodes, 1, gpus), math.inf if gpus else max(2, len(nodes)))
        if workers > 1:
            run_together(function, url, Allocation(int(workers), 1, gpus, 1), self._cuda_works, spread=True)
        return int(workers)

    def spread(
        self, function: Callable[[Item, int, float], Result], items: Iterable[Item]
    ) -> Iterator[tuple[Item, Result]]:
        allocation = self.allocation()
        if joined_address() is None and self.spread_width() == 1:
            yield from super().spread(function, items)
            return
        self.connect()
        gpus = math.ceil(allocation.gpus)
        # Without max_calls=0, Ray would start a process for each call on a GPU, and load the network again.
        task: Any = ray.remote(num_cpus=allocation.cpus, num_gpus=gpus, max_calls=0)(_applied)
        running: dict[Any, Item] = {}
        waiting = iter(items)
        while True:
            for item in islice(waiting, 2 * self.spread_width() - len(running)):
                running[task.remote(function, item, allocation.cpus, gpus)] = item
            if not running:
                return
            with self._watched():
                (done,), _ = ray.wait(list(running))
            yield running.pop(done), _result(done)

    def spread_width(self) -> int:
        """One machine's cores are best used by one process's threads, which share the network's memory."""
        allocation = self.allocation()
        slots = allocation.concurrency * allocation.workers
        if allocation.gpus:
            return math.ceil(slots * allocation.gpus)
        return slots if joined_address() else 1

    def connect(self) -> None:
        if not ray.is_initialized():
            self._start_local_ray()
            self._init_ray()

    def _start_local_ray(self) -> None:
        """In the background, so that other preparations overlap with it."""
        if self._local is None and joined_address() is None:
            # Ray Train frees a dead trial's workers through the dashboard, so several workers need it.
            machine = this_machine()
            self._local = LocalRay(machine.cpus, machine.gpus, dashboard=self._run.workers > 1, log=self._log)
            self.callback(self._local.stop)

    def _check_nodes(self, context: Context) -> None:
        """Have each node that can train read the storage and prepare the data, before any trial does."""
        if self._members is None or self._checked:
            return
        for name, answer in self.on_every_node(_probe, context).items():
            if isinstance(answer, BaseException):
                raise InputError(f"Node {name} cannot run trials. {answer}")
            if answer and self.allocation().gpus:
                self._say(f"Ray declares GPUs, but trials there train on the CPU. {answer}")
                self._cuda_works = False
        self._checked = True

    def _init_ray(self) -> None:
        address = self._local.address() if self._local else joined_address()
        variables = {"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2", "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0"}
        if self._local:  # the local Ray has a home of its own, but trials need the user's credentials and caches
            variables |= {
                "HOME": str(Path.home()),
                "PEACOCK_CACHE": str(cache_home()),
                "RAY_ADDRESS": str(address),
            }
        handler = signal.getsignal(signal.SIGTERM)
        try:
            ray.init(address, runtime_env={"env_vars": variables})
        except (ConnectionError, ValueError, AuthenticationError) as error:
            raise InputError(f"Cannot join Ray at {address}: {error} Check RAY_ADDRESS, or add --local.") from None
        finally:
            signal.signal(signal.SIGTERM, handler)  # Ray replaces it with one that exits at once
        self.callback(ray.shutdown)

    def _awaited(self, task: Any) -> Any:
        with self._watched():
            return _result(task)

    def _watched(self) -> AbstractContextManager[None]:
        return self._members.watched(self.allocation()) if self._members else nullcontext()


def _working_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]


def _result(task: Any) -> Any:
    """It raises the task's own exception, and not Ray's wrapper."""
    try:
        return ray.get(task)
    except RayTaskError as error:
        raise error.cause from None


def _applied(function: Callable[..., Result], *arguments: Any) -> Result:
    return function(*arguments)


def _with_all_gpus(function: Callable[..., Result], *arguments: Any) -> Result:
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":  # Ray may hide the GPUs from a task that reserved none
        del os.environ["CUDA_VISIBLE_DEVICES"]
    return function(*arguments)


def _probe(context: Context, gpus: int) -> str | None:
    """Why the node's GPUs are of no use, if so. Raises if the storage or the data is not as the driver sees it."""
    folder, _ = check_node(context)
    folder.store.write(name := f".probe-{ray.get_runtime_context().get_node_id()}", b"")
    folder.store.delete(name)
    if not gpus or torch.cuda.is_available():
        return None
    if context.needs_gpu:
        raise unusable_gpu()
    return why_no_gpu()
