"""What data-parallel training shares among its workers. With one worker, the collective operations do nothing."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if world_size() > 1 else 0


def gather(local: Tensor, sizes: Sequence[int]) -> list[Tensor]:
    """Every worker's rows, for a loss that all workers then compute alike.

    Each worker back-propagates that loss into its own rows only, and DDP averages the results, so the
    gradient of the local rows is multiplied by the number of workers to make that average a sum.
    """
    if len(sizes) == 1:
        return [local]
    padded = local.new_zeros(max(sizes), *local.shape[1:])
    padded[: len(local)] = local.detach()
    received = [torch.empty_like(padded) for _ in sizes]
    dist.all_gather(received, padded)
    parts = [part[:size] for part, size in zip(received, sizes, strict=True)]
    parts[rank()] = _ScaleGradient.apply(local, len(sizes)) if local.requires_grad else local
    return parts


def mean(local: Tensor) -> Tensor:
    if world_size() == 1:
        return local
    total = local.clone()
    dist.all_reduce(total)
    return total / world_size()


def collect(local: Any) -> list[Any]:
    """Every worker's value, in rank order."""
    if world_size() == 1:
        return [local]
    values = [None] * world_size()
    dist.all_gather_object(values, local)
    return values


def share_buffers(model: nn.Module) -> None:
    """Give every worker the first one's batch-norm statistics."""
    if world_size() > 1:
        for buffer in model.buffers():
            dist.broadcast(buffer, 0)


class _ScaleGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: Tensor, factor: int) -> Tensor:
        ctx.factor = factor
        return value.view_as(value)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0] * ctx.factor, None


def synchronised(module: nn.Module) -> nn.Module:
    """The same function, with the same ``state_dict``.

    PyTorch's own converter replaces every subclass of its batch norm, and so drops whatever else that computes.
    """
    if not isinstance(module, _BatchNorm):
        for name, child in module.named_children():
            setattr(module, name, synchronised(child))
        return module
    if isinstance(module, nn.SyncBatchNorm):
        return module
    if type(module).forward is _BatchNorm.forward:
        return nn.SyncBatchNorm.convert_sync_batchnorm(module)
    timm = sys.modules.get("timm.layers")
    if timm and type(module) is timm.BatchNormAct2d:
        return timm.convert_sync_batchnorm(module)
    warnings.warn(
        f"{type(module).__name__} cannot be synchronised, so each worker uses its own statistics.", stacklevel=1
    )
    return module
