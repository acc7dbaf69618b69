"""Runs a user's network on some training rows, before any training, to learn its habits."""

import copy
import math
from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from trainables.data.base import Data
from trainables.errors import InputError
from trainables.networks.classifier import Classifier, Normaliser, materialised
from trainables.networks.custom.habits import as_tensor, assign, form_of, own_attributes, steadied, unsaved
from trainables.parts.part import Habits
from trainables.support.seeding import seeded

_FEWEST_ROWS = 9
_MOST_ROWS = 259
_MOST_VALUES = 1 << 20
_COMPARED = 8
_ACROSS_BATCHES = 3e-4
"""A share of the largest logit, as is the next. Rounding differs between batch sizes by about a hundredth of it."""
_ON_ONE_BATCH = 1e-6


@dataclass(frozen=True)
class Probe:
    rows: Tensor
    """As the network gets them. There are more than a batch, unless they are large."""
    habits: Habits
    network: nn.Module
    """A steadied one that has been in training mode. Whatever stands in for it must give its answers."""

    @classmethod
    def of(cls, build: Callable[[], nn.Module], data: Data) -> "Probe":
        train = data.splits["train"]
        count = min(max(_MOST_VALUES // math.prod(data.info.shape), _FEWEST_ROWS), _MOST_ROWS)
        stored = train.read(torch.linspace(0, len(train) - 1, count).long())
        rows = Normaliser(data.info, channels_last=False)(stored)
        with seeded("probe"):
            built = build(), build()
        with seeded("probe", "run"), torch.no_grad():
            new, other = (_awakened(network, rows) for network in built)
            used = _after_training(new, rows)
            habits = Habits(noisy=_is_noisy(used, rows))
            found = {"remembered": _remembered(used, new, other, habits, rows[:_COMPARED])}
            habits = Habits.parse(vars(habits) | found | {"mixes_rows": _mixes_rows(_steady(used, habits), rows)})
        return cls(rows, habits, _steady(used, habits))

    @torch.no_grad()
    def has_row_features(self, head: str) -> bool:
        """Whether ``head`` reads all of a batch at once and in order, which it does not in a loop or after a sort."""
        classifier = Classifier(nn.Identity(), self.network, head)
        whole, *alone = (classifier(batch.clone())[1] for batch in (self.rows, *self.rows[:_COMPARED].split(1)))
        if any(features is None for features in (whole, *alone)) or len(whole) != len(self.rows):
            return False
        return _agree(whole[:_COMPARED], torch.cat(alone))

    @torch.no_grad()
    def is_matched_by(self, stand_in: nn.Module) -> bool:
        """Given the network's weights, at several batch sizes."""
        stand_in = steadied(stand_in, self.habits).eval()
        stand_in.load_state_dict(self.network.state_dict())
        batches = (self.rows[:1], self.rows[1:3], self.rows[3:6], self.rows)
        return all(_agree(stand_in(batch.clone()), self.network(batch.clone())) for batch in batches)


def copied(network: nn.Module) -> nn.Module:
    """``deepcopy`` refuses a computed tensor, as ``weight_norm`` keeps, and things like locks, which are shared."""
    computed = (value for value in unsaved(network).values() if isinstance(value, Tensor) and not value.is_leaf)
    ready: dict[int, Any] = {id(value): value.detach().clone() for value in computed}
    layers = {id(layer): layer for layer in network.modules()}
    for value in (value for layer in layers.values() for value in own_attributes(layer).values()):
        try:
            copy.deepcopy(value, ChainMap({}, ready, layers))  # type: ignore[arg-type]
        except Exception:
            ready[id(value)] = value
    return copy.deepcopy(network, ready)


def _awakened(network: nn.Module, rows: Tensor) -> nn.Module:
    """Weights that start at zero would hide whatever comes before them."""
    network = materialised(copied(network), rows).eval()
    for weight in network.parameters():
        if weight.requires_grad and not weight.any():
            weight.normal_(std=0.1)
    return network


def _after_training(network: nn.Module, rows: Tensor) -> nn.Module:
    used = copied(network).train()
    with suppress(Exception), torch.enable_grad():  # a trial reports what fails in training
        for _ in range(2):
            used(rows[-_COMPARED:].clone())
    return used.eval()


def _steady(network: nn.Module, habits: Habits) -> nn.Module:
    return steadied(copied(network), habits)


def _is_noisy(network: nn.Module, rows: Tensor) -> bool:
    for noisy in (False, True):
        steady = _steady(network, Habits(noisy=noisy))
        first, *others = (steady(rows[:_COMPARED].clone()) for _ in range(4))
        if all(_agree(logits, first, _ON_ONE_BATCH) for logits in others):
            return noisy
    raise InputError(
        "In eval mode the network gives two answers for one input, so none of its probabilities would hold. Let it "
        "draw random numbers, or keep state from one call to the next, only `if self.training`."
    )


def _mixes_rows(steady: nn.Module, rows: Tensor) -> bool:
    few = rows[:_COMPARED]
    alone = torch.cat([steady(row.clone()) for row in few.split(1)])
    together = [steady(rows.clone())[:_COMPARED], steady(few[:3].clone())]
    if together[0].isfinite().all() and not alone.isfinite().all():
        raise InputError(
            "In eval mode the network has no finite answer for a row alone, as happens where it divides by the "
            "batch's deviation. Use nn.BatchNorm1d, which keeps the statistics of the training data."
        )
    for factor in (1e4, -1e4, 0) if rows.is_floating_point() else ():  # strange neighbours take the rare branches
        with suppress(Exception):
            together.append(steady(torch.cat([few, few * factor]))[:_COMPARED])
    return not all(_agree(logits, alone[: len(logits)]) for logits in together)


def _remembered(used: nn.Module, new: nn.Module, other: nn.Module, habits: Habits, rows: Tensor) -> dict[str, Any]:
    """What ``other`` needs besides the weights of ``used`` to give its answers. ``new`` is ``used`` as it was built."""
    expected = _steady(used, habits)(rows.clone())

    def answers_with(network: nn.Module, values: dict[str, Any]) -> bool:
        with suppress(Exception):
            network = _steady(network, habits)
            network.load_state_dict(used.state_dict())
            for path, value in values.items():
                assign(network, path, value)
            return _agree(network(rows.clone()), expected, _ON_ONE_BATCH)
        return False

    if answers_with(other, {}):
        return {}
    first, others = unsaved(new), unsaved(other)
    needed = {
        path: value
        for path, value in unsaved(copied(used)).items()
        if not _is_same(first.get(path), others.get(path))
        or not (_is_same(first.get(path), value) or answers_with(used, {path: first.get(path)}))
    }
    if not answers_with(other, needed):
        raise InputError(
            "Two of these networks with the same weights give different answers, so a saved one could not be "
            "restored. Keep whatever it draws at random or learns in its own attributes, as tensors."
        )
    return {path: form_of(value) for path, value in needed.items()}


def _is_same(one: Any, other: Any) -> bool:
    return one is other if one is None or other is None else torch.equal(as_tensor(one), as_tensor(other))


def _agree(found: Tensor, expected: Tensor, tolerance: float = _ACROSS_BATCHES) -> bool:
    scale = float(expected.nan_to_num(0, 0, 0).abs().max())
    return found.shape == expected.shape and torch.allclose(found, expected, 0, tolerance * scale, equal_nan=True)
