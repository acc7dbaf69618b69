"""Sorts a trial's exception by what can be done about it."""

import re
import traceback

import torch

from orchestrator.errors import is_disk_full
from orchestrator.store.records import Cause, Failure
from trainables.errors import Diverged, InputError, Unavailable
from trainables.support.hardware import is_gpu_fault

RETRIED: tuple[Cause, ...] = ("memory", "crash")
"""Divergence and errors in code would only happen again."""
_OUT_OF_MEMORY = re.compile(
    r"can't allocate memory|CUDA (\w+ )?(error: )?out of memory|CU\w+_STATUS_\w*ALLOC\w*_FAILED"
)


def classify(error: BaseException, otherwise: Cause = "error") -> Failure:
    text = str(error).strip()
    message = text if isinstance(error, Diverged | InputError) else f"{type(error).__name__}: {text}"
    cause = _cause(error, text) or otherwise
    if cause == "memory":
        message = f"Out of memory: lower run.trials_per_gpu, or set training.micro_batch. {message}"
    return Failure(cause=cause, message=message.splitlines()[0], traceback="".join(traceback.format_exception(error)))


def _cause(error: BaseException, text: str) -> Cause | None:
    if isinstance(error, Diverged):
        return "diverged"
    if is_disk_full(error):
        return "disk"
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or _OUT_OF_MEMORY.search(text):
        return "memory"
    # Gloo reports a dead peer as a plain RuntimeError, and object stores time out as OSError.
    if isinstance(error, torch.distributed.DistError | OSError) or "gloo/transport" in text:
        return "crash"
    return "crash" if isinstance(error, Unavailable) or is_gpu_fault(error) else None
