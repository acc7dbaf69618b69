"""Batch norm whose statistics cover all workers."""

import sys
import warnings

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm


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
