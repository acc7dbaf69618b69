"""Small networks on piecewise-linear embeddings of numbers, many of them computed at once.

The embeddings are those of Gorishniy et al. (2022, https://arxiv.org/abs/2203.05556). They start at zero, beside the
columns themselves, so a network stays smooth in a number unless the data asks otherwise.
"""

import math
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

_BINS = 12
EMBEDDED_WIDTH = 100
"""Shared among the numbers, though each gets from 1 to 6."""
_DROPOUT = 0.1


class Networks(nn.Module):
    """From columns to the logits of each network, as networks x classes x rows."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.numbers: Tensor = nn.Buffer(tensors["numbers"])
        """The columns that are embedded."""
        self.bins: Tensor = nn.Buffer(tensors["bins"])
        """For each number and bin: its start, one over its width, and the mean of how far the rows fill it."""
        self.scales = nn.Parameter(tensors["scales"])
        self.embeddings = nn.Parameter(tensors["embeddings"])
        layers = range(sum(name.startswith("weights.") for name in tensors))
        self.weights = nn.ParameterList(tensors[f"weights.{layer}"] for layer in layers)
        self.biases = nn.ParameterList(tensors[f"biases.{layer}"] for layer in layers)

    @classmethod
    def new(cls, values: Tensor, prior: Tensor, count: int, widths: Iterable[int]) -> Self:
        is_number = ((values != values.amin(0)) & (values != values.amax(0))).any(0)
        numbers = is_number.nonzero()[:, 0] if is_number.any() else torch.tensor([0])
        depth = min(max(EMBEDDED_WIDTH // len(numbers), 1), 6)
        tensors = {
            "numbers": numbers,
            "bins": _bins(values[:, numbers]),
            "scales": torch.ones(count, values.shape[1], 1),
            "embeddings": torch.zeros(count, len(numbers), depth, _BINS),
        }
        sizes = [values.shape[1] + len(numbers) * depth, *widths, len(prior)]
        for layer, (before, after) in enumerate(pairwise(sizes)):
            is_last = layer == len(sizes) - 2
            bound = math.sqrt(3 / before) * (0.1 if is_last else 1)
            tensors[f"weights.{layer}"] = torch.empty(count, after, before).uniform_(-bound, bound)
            tensors[f"biases.{layer}"] = (
                prior.repeat(count, 1)[..., None] if is_last else torch.rand(count, after, 1) - 0.5
            )
        return cls(tensors)

    def part(self, networks: Tensor) -> Self:
        own = {name: weights.detach()[networks] for name, weights in self.named_parameters()}
        return type(self)({**dict(self.named_buffers()), **own})

    def beside(self, other: Self) -> Self:
        pairs = zip(self.named_parameters(), other.parameters(), strict=True)
        both = {name: torch.cat([own, others]).detach() for (name, own), others in pairs}
        return type(self)({**dict(self.named_buffers()), **both})

    @torch.no_grad()
    def rescale_logits(self, factor: float, offsets: Tensor) -> None:
        self.weights[-1].mul_(factor)
        self.biases[-1].mul_(factor).add_(offsets[:, None])

    def forward(self, values: Tensor) -> Tensor:
        across = values.T.contiguous()
        start, steepness, mean = self.bins
        filled = ((across.index_select(0, self.numbers)[:, None] - start) * steepness).clamp(0, 1) - mean
        embedded = torch.einsum("mndb,nbr->mndr", self.embeddings, filled).flatten(1, 2)
        hidden = torch.cat([self.scales * across, embedded], 1)
        *inner, (weights, biases) = zip(self.weights, self.biases, strict=True)
        for own_weights, own_biases in inner:
            hidden = functional.silu(torch.baddbmm(own_biases, own_weights, hidden))
            if self.training:  # one mask for all networks, since drawing it is slow
                hidden = hidden * ((torch.rand_like(hidden[0]) > _DROPOUT) / (1 - _DROPOUT))
        return torch.baddbmm(biases, weights, hidden)


def _bins(numbers: Tensor) -> Tensor:
    """Between quantiles. A bin of no width stays empty."""
    across = numbers.T.sort(1).values
    edges = across[:, torch.linspace(0, len(numbers) - 1, _BINS + 1).long(), None]
    start, width = edges[:, :-1], edges.diff(dim=1)
    steepness = torch.where(width > 1e-6, 1 / width, 0)
    means = [((across - start[:, at]) * steepness[:, at]).clamp(0, 1).mean(1, keepdim=True) for at in range(_BINS)]
    return torch.stack([start, steepness, torch.stack(means, 1)])
