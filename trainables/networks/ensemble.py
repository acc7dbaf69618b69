"""A deep ensemble (Lakshminarayanan et al., 2017): the mean of several networks' probabilities.

https://arxiv.org/abs/1612.01474
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn


def averaged(logits: Sequence[Tensor]) -> Tensor:
    """As logits, with the classes second."""
    return torch.stack([member.log_softmax(1) for member in logits]).logsumexp(0) - math.log(len(logits))


class Ensemble(nn.ModuleList):
    def forward(self, inputs: Tensor) -> Tensor:
        return averaged([member(inputs) for member in self])


def joined(networks: Sequence[nn.Module]) -> nn.Module:
    return networks[0] if len(networks) == 1 else Ensemble(networks)
