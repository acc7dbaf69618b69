"""An exponential moving average of a network's weights (Polyak averaging; Izmailov et al., 2018, for batch norm).

https://arxiv.org/abs/1803.05407
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn, update_bn

_HORIZON = 0.2
"""The share of the training over which a step's weight in the average falls by a factor of e."""


class WeightAverage(nn.Module):
    def __init__(self, model: nn.Module, steps: int) -> None:
        super().__init__()
        self._live = [weight.detach() for weight in model.parameters() if weight.requires_grad]
        self._decay = math.exp(-1 / (_HORIZON * steps))
        for index, weight in enumerate(self._live):
            self.register_buffer(f"mean{index}", torch.zeros_like(weight))
        self.mass: Tensor = nn.Buffer(torch.zeros((), device=self._live[0].device))

    def update(self) -> None:
        """It starts from zero, with the total of its weights in ``mass``, so the initial network has no part in it."""
        get_ema_multi_avg_fn(self._decay)(list(self.buffers()), [*self._live, torch.ones_like(self.mass)], None)

    def apply_to(self, model: nn.Module, batches: Iterable[Any]) -> None:
        """The running statistics belong to the last weights, so they are measured again on ``batches``."""
        *means, mass = self.buffers()
        for weight, mean in zip(self._live, means, strict=True):
            weight.copy_(mean / mass)
        update_bn(batches, model)
