"""A bag of small networks on embedded numbers, with all folds trained as one computation.

Each fold has networks of two kinds, whose logits are blended. Muon fits fine detail in few steps, and Adam at a low
rate suits small or noisy tables.
"""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from itertools import islice, pairwise
from typing import Any, NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from trainables.data.info import DataInfo
from trainables.data.splitting import FOLDS, Folds
from trainables.learners.one_step import OneStepLearner
from trainables.learners.rivals.embedded_networks import EMBEDDED_WIDTH, Networks
from trainables.learners.rivals.muon import Muon
from trainables.learners.rivals.out_of_fold import Stopping, blend
from trainables.learners.rivals.scaled_columns import Columns, count_columns, is_table
from trainables.parts.registry import register

_INPUT_SPEED = 3
"""How many times as fast the columns' scales and embeddings learn."""
_AVERAGED_SHARE = 8
"""The weights that are scored are a mean over about the last eighth of the steps."""
_EPOCHS = 8
_FEW_ROWS = 1500
_SCORED_ROWS = 10_000
_CHUNK_ROWS = 512
_SECONDS_A_WEIGHT = 4e-10


class _Optimiser(NamedTuple):
    adam_rate: float
    decay: float
    muon_rate: float = 0
    """If it is given, Muon trains the hidden layers."""


_OPTIMISERS = _Optimiser(adam_rate=8e-3, decay=0.1, muon_rate=0.03), _Optimiser(adam_rate=4e-3, decay=0.02)


class Bag(nn.Module):
    def __init__(self, columns: Columns, networks: Networks) -> None:
        super().__init__()
        self.columns = columns
        self.networks = networks

    def forward(self, rows: Tensor) -> Tensor:
        return self.networks(self.columns(rows)).mean(0).T


class _Table(NamedTuple):
    values: Tensor
    labels: Tensor
    is_held: Tensor
    """Networks x rows."""
    scored: Tensor
    """The rows that decide when to stop."""

    def out_of_fold(self, networks: Networks) -> Tensor:
        """For each scored row, the mean logits of the networks that do not learn from it."""
        is_held = self.is_held[:, self.scored]
        chunks = zip(self.scored.split(_CHUNK_ROWS), (is_held / is_held.sum(0)).split(_CHUNK_ROWS, 1), strict=True)
        return torch.cat([(networks(self.values[rows]) * shares[:, None]).sum(0).T for rows, shares in chunks])


@register
class Embedded(OneStepLearner):
    name = "embedded"

    class Options(OneStepLearner.Options):
        widths: tuple[PositiveInt, ...] = (96, 96)
        steps: PositiveInt = 600
        """At most, though a large table gets eight epochs. It stops once the out-of-fold NLL does not fall."""

    options: Options

    @classmethod
    def suits(cls, data: DataInfo) -> bool:
        return is_table(data)

    @classmethod
    def seconds(cls, data: DataInfo) -> float:
        learner, rows = cls(), data.sizes["train"]
        sizes = [count_columns(data) + EMBEDDED_WIDTH, *learner.options.widths, len(data.classes)]
        weights = FOLDS * sum(before * after for before, after in pairwise(sizes))
        return _SECONDS_A_WEIGHT * weights * learner._steps(rows) * _batch_size(rows)

    def fit_folds(
        self, rows: Tensor, labels: Tensor, folds: Folds, data: DataInfo
    ) -> tuple[nn.Module, Iterable[nn.Module]]:
        columns = Columns.fit(rows, data)
        values = columns.of_all(rows)
        prior = (labels.bincount(minlength=len(data.classes)) + 0.5).log()
        held_fold = torch.arange(folds.count).repeat(2 if len(rows) < _FEW_ROWS else 1)
        table = _Table(values, labels, held_fold[:, None] == folds.of_row, torch.randperm(len(rows))[:_SCORED_ROWS])
        sample = values[table.scored]
        starts = (Networks.new(sample, prior - prior.mean(), len(held_fold), self.options.widths) for _ in _OPTIMISERS)
        kinds = [_trained(*own, table, self._steps(len(rows))) for own in zip(starts, _OPTIMISERS, strict=True)]
        (first, first_logits), (second, second_logits) = kinds
        weights, offsets = blend(first_logits, second_logits, labels[table.scored])
        for networks, weight in zip((first, second), weights, strict=True):
            networks.rescale_logits(len(kinds) * weight, offsets)  # since a bag takes their mean
        both = first.beside(second)
        parts = both, *(both.part(held_fold.repeat(len(kinds)) == fold) for fold in range(folds.count))
        bag, *by_fold = (Bag(columns, own).eval() for own in parts)
        return bag, by_fold

    def load(self, state: dict[str, Tensor], data: DataInfo) -> nn.Module:
        networks = Networks({name.removeprefix("networks."): tensor for name, tensor in state.items()})
        return Bag(Columns.load(state), networks)

    def _steps(self, rows: int) -> int:
        return max(self.options.steps, _EPOCHS * rows // _batch_size(rows))


def _trained(networks: Networks, optimiser: _Optimiser, table: _Table, steps: int) -> tuple[Networks, Tensor]:
    """At the step that is best for all folds together, with their out-of-fold logits."""
    rows = len(table.labels)
    every = max(10, min(rows, 5 * _SCORED_ROWS) // _batch_size(rows))
    stopping = Stopping(table.labels[table.scored], patience=4 * every)
    best = networks
    for step, averaged in enumerate(islice(_training(networks, optimiser, table), steps), 1):
        if step % every == 0 or step == steps:
            if stopping.improves(step, table.out_of_fold(averaged)):
                best = deepcopy(averaged)
            if stopping.is_over(step):
                break
    return best, stopping.best_logits


def _training(networks: Networks, optimiser: _Optimiser, table: _Table) -> Iterator[Networks]:
    """The averaged weights after each step. All networks read one batch, and each learns from its own rows."""
    layers = list(networks.weights)
    by_muon = len(layers) - 1 if optimiser.muon_rate else 0
    groups: list[dict[str, Any]] = [
        {"params": [networks.scales, networks.embeddings], "lr": _INPUT_SPEED * optimiser.adam_rate},
        {"params": layers[by_muon:]},
        {"params": list(networks.biases), "weight_decay": 0},
    ]
    adam = torch.optim.AdamW(groups, optimiser.adam_rate, betas=(0.9, 0.95), weight_decay=optimiser.decay, fused=True)
    muon = Muon(layers[:by_muon], optimiser.muon_rate, optimiser.decay)
    averaged = deepcopy(networks).eval().requires_grad_(False)
    for step, batch in enumerate(_batches(len(table.labels)), 1):
        logits = networks(table.values.index_select(0, batch))
        losses = functional.cross_entropy(logits, table.labels[batch].expand(len(logits), -1), reduction="none")
        networks.zero_grad()
        (losses * ~table.is_held[:, batch]).mean(1).sum().backward()
        adam.step()
        muon.step()
        for mean, weights in zip(averaged.parameters(), networks.parameters(), strict=True):
            mean.lerp_(weights.detach(), _AVERAGED_SHARE / (step + _AVERAGED_SHARE))
        yield averaged


def _batch_size(rows: int) -> int:
    return min(max(rows // 4, 32), max(rows // 100, 256), 1024, rows)


def _batches(rows: int) -> Iterator[Tensor]:
    """Without end. Those of an epoch are of equal size, to within a row."""
    while True:
        yield from torch.randperm(rows).tensor_split(rows // _batch_size(rows))
