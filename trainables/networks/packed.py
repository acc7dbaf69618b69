"""Many copies of one small network as one module: for each run, a copy for each of its learners.

The copies' channels stand side by side, so convolutions, batch norm and activations are PyTorch's own layers. Until the
first weights, all the learners of a run have the same values, and so a run's batch is held and read only once.
"""

from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn


class PackedNetwork(nn.Sequential):
    def __init__(self, networks: Sequence[nn.Module], learners: int) -> None:
        """``networks`` has each run's initial weights, as a sequence of layers."""
        self._runs = runs = len(networks)
        self._learners = learners
        self._shapes = {name: value.shape for name, value in networks[0].state_dict().items()}
        layers = []
        groups = runs
        for by_run in zip(*(network.children() for network in networks), strict=True):
            has_weights = bool(list(by_run[0].parameters()))
            layers.append(_side_by_side(by_run, groups, learners if has_weights or groups > runs else 1))
            groups = runs * learners if has_weights else groups
        super().__init__(*layers)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """From each run's batch, logits as runs x learners x rows x classes."""
        rows = torch.cat(list(inputs), 1)
        return super().forward(rows).unflatten(1, (self._runs, self._learners, -1)).permute(1, 2, 0, 3).contiguous()

    def seed_dropout(self, seeds: Sequence[int]) -> None:
        """Each run's masks are then those that its network draws alone after ``torch.manual_seed``."""
        generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        for layer in self:
            if isinstance(layer, _Dropout):
                layer.generators = generators

    def by_copy(self) -> list[tuple[Tensor, Tensor]]:
        """Each parameter and its gradient, as runs x learners x values."""
        shape = self._runs, self._learners, -1
        return [(own.view(shape), own.grad.view(shape)) for own in self.parameters() if own.grad is not None]

    def state_of(self, run: int, learner: int) -> dict[str, Tensor]:
        """One copy's, as the plain network has it."""
        state = {}
        for name, value in self.state_dict().items():
            if value.ndim:
                copies = value.reshape(self._runs, -1, *self._shapes[name])[run]
                value = copies[learner % len(copies)]
            state[name] = value
        return state


def _side_by_side(by_run: Sequence[nn.Module], groups: int, copies: int) -> nn.Module:
    """The layer for inputs that stand in ``groups``, with so many ``copies`` of each run's state."""
    first = by_run[0]
    if isinstance(first, nn.Dropout):
        return _Dropout(first.p, copies)
    layer = _Linear(first, groups) if isinstance(first, nn.Linear) else deepcopy(first)
    if isinstance(layer, nn.Conv2d):
        layer.groups = groups
    for name, value in first.state_dict(keep_vars=True).items():
        if value.ndim:
            joined = torch.cat([getattr(own, name).detach() for own in by_run for _ in range(copies)])
            setattr(layer, name, nn.Parameter(joined) if isinstance(value, nn.Parameter) else joined)
    return layer


class _Linear(nn.Module):
    def __init__(self, plain: nn.Linear, groups: int) -> None:
        super().__init__()
        self.weight, self.bias = plain.weight, plain.bias
        self._groups = groups

    def forward(self, rows: Tensor) -> Tensor:
        """Its result has the rows innermost, which the next one reads without a copy."""
        weight = self.weight.view(self._groups, -1, self.weight.shape[1])
        inputs = rows.T.unflatten(0, (self._groups, -1))
        return torch.baddbmm(self.bias.view(self._groups, -1, 1), weight, inputs).flatten(0, 1).T


class _Dropout(nn.Module):
    def __init__(self, share: float, copies: int) -> None:
        super().__init__()
        self._kept = 1 - share
        self._copies = copies
        self.generators: Sequence[torch.Generator] = ()

    def forward(self, rows: Tensor) -> Tensor:
        if not self.training or self._kept == 1:
            return rows
        values = rows.T.unflatten(0, (len(self.generators), self._copies, -1))
        drawn = (torch.empty(len(rows), values.shape[2], dtype=rows.dtype) for _ in self.generators)
        masks = [own.bernoulli_(self._kept, generator=g).T for own, g in zip(drawn, self.generators, strict=True)]
        scales = torch.stack(masks)[:, None].to(rows.device, non_blocking=True) / self._kept
        return (values * scales).flatten(0, 2).T
