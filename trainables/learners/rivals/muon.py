"""Muon (Jordan et al., 2024), which steps along the nearest orthogonal matrix to the momentum.

PyTorch's own takes one matrix at a time, and works in bfloat16, which is slow on most processors.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM = 0.9
_ITERATIONS = 4
_QUINTIC = 3.4445, -4.775, 2.0315


class Muon:
    """Each of its weights is a stack of matrices, which do not affect each other."""

    def __init__(self, weights: Sequence[Tensor], rate: float, decay: float) -> None:
        self._weights = weights
        self._momenta = [torch.zeros_like(stack) for stack in weights]
        self._rate = rate
        self._decay = decay

    @torch.no_grad()
    def step(self) -> None:
        for stack, momentum in zip(self._weights, self._momenta, strict=True):
            assert stack.grad is not None
            momentum.lerp_(stack.grad, 1 - _MOMENTUM)
            direction = orthogonalised(stack.grad.lerp(momentum, _MOMENTUM))
            size = self._rate * math.sqrt(max(1, stack.shape[1] / stack.shape[2]))
            stack.mul_(1 - self._rate * self._decay).sub_(direction, alpha=size)


def orthogonalised(stack: Tensor) -> Tensor:
    """With each matrix's singular values moved near 1, by Newton-Schulz iterations."""
    if stack.shape[1] > stack.shape[2]:
        return orthogonalised(stack.mT).mT
    linear, cubic, quintic = _QUINTIC
    stack = stack / (stack.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(_ITERATIONS):
        gram = stack @ stack.mT
        stack = torch.baddbmm(stack, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), stack, beta=linear)
    return stack
