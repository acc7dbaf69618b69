"""``PeacockLoss`` for many trainings at once. The components and the weighters are the same modules.

Logits are runs x recipes x rows x classes. A run is a seed on some rows, so all recipes of a run see one batch.
"""

import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from trainables.criterion import mixing
from trainables.criterion.loss import build_modules
from trainables.criterion.mixing import Shard
from trainables.criterion.recipe import Recipe
from trainables.losses.base import Batch, Loss
from trainables.losses.rankmixup import RankMixup
from trainables.parts.part import Part
from trainables.parts.registry import Method
from trainables.support.seeding import derive
from trainables.weighters.base import Weighter

Module = TypeVar("Module", bound=nn.Module)


def mixing_of(recipe: Recipe) -> Part | None:
    """It decides which rows go through the network, so the recipes of a pack must have the same."""
    return next((part for part in recipe.losses if part.name == RankMixup.name), None)


def can_pack(recipe: Recipe, class_counts: Sequence[int]) -> bool:
    if not all(Method.named(part.name).packs for part in recipe.parts):
        return False
    with warnings.catch_warnings(action="ignore"):  # its trial repeats them
        base, terms, _ = build_modules(recipe, _prior(class_counts), 0)
    return all(loss.can_pack for loss in (base, *terms.values()))


class _Shared(nn.Module):
    """One module that serves several of a pack's recipes."""

    def __init__(self, module: Any, recipes: Sequence[int]) -> None:
        super().__init__()
        self.module: Any = module
        self.numbers = list(recipes)
        self.recipes: Tensor = nn.Buffer(torch.tensor(recipes))

    def rows(self, batch: Batch) -> Batch:
        if len(self.numbers) == batch.logits.shape[1]:
            return batch
        return Batch(batch.logits.index_select(1, self.recipes), batch.labels[:, : len(self.numbers)])


class PackedLoss(nn.Module):
    """Each distinct loss and weighter is computed once a step, for all the recipes that have it."""

    def __init__(self, recipes: Sequence[Recipe], class_counts: Sequence[int], seeds: Sequence[int]) -> None:
        """``seeds`` has one for each run."""
        super().__init__()
        prior = _prior(class_counts)
        built = [build_modules(recipe, prior, seeds[0]) for recipe in recipes]
        self._names = [list(terms) for _, terms, _ in built]
        self._mixup = next((term for term in built[0][1].values() if isinstance(term, RankMixup)), None)
        self._rngs = [np.random.default_rng(derive(seed, "mixing")) for seed in seeds]

        def shared(loss: Loss, numbers: list[int]) -> _Shared:
            return _Shared(_stacked([loss] * len(seeds), len(numbers)) if loss.adapts() else loss, numbers)

        def weighter(number: int, count: int) -> Weighter:
            by_seed = {seed: build_modules(recipes[number], prior, seed)[2] for seed in seeds}
            return _stacked([by_seed[seed] for seed in seeds], count)

        def base_parts(number: int) -> Hashable:
            return tuple(part.identity for part in recipes[number].losses if part.name not in self._names[number])

        def weighing(number: int) -> Hashable:
            part = recipes[number].weighter
            return part and part.identity, len(self._names[number])

        numbers = range(len(recipes))
        self._bases = [shared(built[own[0]][0], own) for own in _grouped(numbers, base_parts)]
        places = [(number, name) for number in numbers for name in self._names[number]]
        by_term = _grouped(places, lambda place: (place[1], str(recipes[place[0]].options[place[1]])))
        self._terms = [shared(built[own[0][0]][1][own[0][1]], [n for n, _ in own]) for own in by_term]
        weighed = _grouped((number for number in numbers if self._names[number]), weighing)
        self._weighters = [_Shared(weighter(own[0], len(own)), own) for own in weighed]
        self._all = nn.ModuleList([*self._bases, *self._terms, *self._weighters])

        # The modules' values stand side by side, with zeros last. These say where each recipe finds its own.
        columns = {place: column for column, place in enumerate(place for own in by_term for place in own)}
        most = max(map(len, self._names))
        of_terms = [
            [columns[n, name] for name in self._names[n]] + [-1] * (most - len(self._names[n])) for n in numbers
        ]
        self._term_columns: Tensor = nn.Buffer(torch.tensor(of_terms, dtype=torch.long))
        self._base_columns: Tensor = nn.Buffer(torch.tensor([n for own in self._bases for n in own.numbers]).argsort())
        self._sums: Tensor = nn.Buffer(torch.zeros(len(seeds), len(recipes), 2 + 2 * most, dtype=torch.float64))
        self._steps = 0

    def forward(self, model: nn.Module, inputs: Sequence[Tensor], labels: Tensor) -> Tensor:
        """The loss of each run and recipe. ``inputs`` and ``labels`` have a batch for each run."""
        size = labels.shape[1]
        shards = [Shard(size, size)] * len(inputs)
        if self._mixup:
            shards = [mixing.plan(self._mixup, [size], rng, labels.device)[0] for rng in self._rngs]
        logits = model([shard.mix(own) for shard, own in zip(shards, inputs, strict=True)])
        betas = torch.tensor([shard.betas for shard in shards], dtype=logits.dtype).to(logits.device, non_blocking=True)
        shard = replace(shards[0], betas=betas[..., None, None].unbind(1))
        batch = mixing.assemble([shard], [logits], [labels[:, None].expand(logits.shape[:-1])])

        supervised, shares = mixing.base_rows(batch, self._mixup)
        by_row = torch.cat([own.module(own.rows(supervised)) for own in self._bases], 1)
        base = mixing.mean_of(by_row, shares)[:, self._base_columns]
        terms = [own.module(own.rows(batch)) * own.module.options.scale for own in self._terms]
        values = torch.cat([*terms, base.new_zeros(len(base), 1)], 1)[:, self._term_columns]
        weights = torch.zeros_like(values, dtype=torch.float64)
        for own in self._weighters:
            count = len(self._names[own.numbers[0]])
            weights[:, own.recipes, :count] = own.module(values.detach()[:, own.recipes, :count], None)
        total = base + (weights.to(values.dtype) * values).sum(-1)
        self._sums += torch.cat([total[..., None], base[..., None], values, weights], -1).detach()
        self._steps += 1
        return total

    @property
    def adapts(self) -> bool:
        return any(own.module.adapts() for own in (*self._bases, *self._terms))

    def end_epoch(self, logits: Tensor | None, labels: Tensor) -> list[list[dict[str, float]]]:
        """For each run and recipe, what ``PeacockLoss.end_epoch`` reports."""
        most = self._term_columns.shape[1]
        reports = [
            [
                {"loss/total": means[0], "loss/base": means[1]}
                | {f"loss/{name}": value for name, value in zip(names, means[2:], strict=False)}
                | {f"weight/{name}": value for name, value in zip(names, means[2 + most :], strict=False)}
                for names, means in zip(self._names, run, strict=True)
            ]
            for run in (self._sums / self._steps).tolist()
        ]
        for own in (*self._bases, *self._terms):
            if logits is not None and own.module.adapts():
                for name, by_run in own.module.end_epoch(logits[:, own.numbers], labels).items():
                    for run, values in zip(reports, by_run, strict=True):
                        for number, value in zip(own.numbers, values, strict=True):
                            run[number][name] = value
        for own in self._weighters:
            own.module.end_epoch()
        self._sums.zero_()
        self._steps = 0
        return reports


def _prior(class_counts: Sequence[int]) -> Tensor:
    counts = torch.tensor(class_counts, dtype=torch.float64)
    return counts / counts.sum()


Item = TypeVar("Item")


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _stacked(by_run: Sequence[Module], recipes: int) -> Module:
    """The first module, with every run's buffers, and those once for each recipe."""
    first = by_run[0]
    for name, _ in list(first.named_buffers(recurse=False)):
        buffers = torch.stack([getattr(module, name) for module in by_run])
        setattr(first, name, buffers[:, None].repeat_interleave(recipes, 1))
    return first
