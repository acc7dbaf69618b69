"""Dual focal loss (Tao et al., 2023; Peacock Eq. 4).

https://arxiv.org/abs/2305.13665
"""

from typing import Literal

import torch
from torch import Tensor

from trainables.losses.base import Batch, Loss
from trainables.parts.registry import register


@register
class Dual(Loss):
    """Adds to the focal weight the largest probability ranked strictly below the true class."""

    name = "dual"
    packs = True
    implies_focal = True

    class Options(Loss.Options):
        inverse_dual_sign: Literal[-1, 1] = 1

    options: Options

    def forward(self, batch: Batch, gamma: Tensor) -> Tensor:
        # Ranked by logits: probabilities that differ can round to the same value.
        logits = batch.logits.detach()
        below = logits < batch.of_label(logits)[..., None]
        rival = (batch.probs * below).max(-1).values
        return rival if self.options.inverse_dual_sign == 1 else torch.where(gamma < 0, -rival, rival)
