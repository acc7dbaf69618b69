"""One trial at a time in the driver's own process. It starts at once, and a debugger can follow it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from orchestrator.errors import SweepStopped
from orchestrator.executors.base import Context, Executor, Queue, Result
from orchestrator.executors.capacity import Allocation, allocate, this_machine
from orchestrator.executors.failures import classify
from orchestrator.executors.worker import Worker
from trainables.support.hardware import is_gpu_fault, worker_device


class InProcess(Executor):
    def allocation(self) -> Allocation:
        return allocate(self._run.model_copy(update={"max_concurrent": 1, "trials_per_gpu": 1}), [this_machine()])

    def drain(self, queue: Queue, context: Context) -> None:
        allocation = self.allocation()
        device = worker_device(allocation.cpus, allocation.gpus, context.needs_gpu)
        while job := queue.take():
            key = job.record.key
            failure = None
            try:
                Worker(job, context, device, partial(queue.advanced, key)).run()
            except Exception as error:
                failure = classify(error)
                if is_gpu_fault(error) and failure.cause != "memory":
                    raise SweepStopped(
                        f"{failure.message}\nThis process cannot use the GPU again. Run the same command to resume."
                    ) from None
            queue.ended(key, failure)

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return function(*arguments)
