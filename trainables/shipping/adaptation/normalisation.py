"""Measures again, on a site's inputs, the statistics by which a bundle normalises its features.

Those are the mean of a frozen backbone's features, and the means and variances in a network's batch norm (Li et al.,
2016). It takes no labels, but it takes another mix of the classes for a change in the inputs.

https://arxiv.org/abs/1603.04779
"""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from trainables.shipping.calibration.encoded_inputs import Encoded
from trainables.shipping.contents import Contents
from trainables.shipping.manifest import INPUTS
from trainables.support.seeding import generator

_BATCH_SIZE = 128
_MOST_ROWS = 1024
"""For batch norm, whose statistics are settled long before that."""
_TRAINING_WORTH = 16
"""The old statistics count as this many of the site's rows."""
_PLACE_OF_THE_MEAN: dict[Any, int] = {
    functional.batch_norm: 1,
    torch.batch_norm: 3,
    torch.ops.aten.batch_norm.default: 3,
}
"""Among the arguments. The variance follows it."""


@dataclass(frozen=True)
class Renormalised:
    moves: Mapping[str, Tensor]
    """For each view that is centred, the change in its features."""
    changes: Mapping[Tensor, Tensor]
    """For each of the members' tensors that changes, by how much."""
    left: tuple[str, ...]
    """The kinds of member that stay as they are."""

    @classmethod
    @torch.no_grad()
    def on(cls, bundle: Contents, site: Encoded, weights: Tensor) -> Self:
        """Each of the site's rows counts by its weight."""
        manifest = bundle.manifest
        weights = (weights / weights.sum()).float()
        share = 1 / (1 + _TRAINING_WORTH * float(weights.square().sum()))
        moves = {}
        changes = {}
        for name in manifest.frozen_views:
            adapter = bundle.members.get_submodule(f"views.{name}.adapter")
            centre, scale = adapter.get_buffer("centre"), adapter.get_buffer("scale")
            moves[name] = -share * (weights @ site.views[name])
            moves[name][: -len(centre)] = 0  # a table's columns, which stand before its texts' features
            changes[centre] = torch.where(scale > 0, -moves[name][-len(centre) :].to(scale) / scale, 0)
        left = []
        for member, classifier in zip(manifest.members, bundle.members.classifiers, strict=True):
            own = {}
            if member.view == INPUTS and not member.model.habits.mixes_rows:
                own = _batch_norm(bundle, classifier, site.rows(_drawn(weights)))
            changes |= {old: share * (new - old) for old, new in own.items()}
            if not own and member.view not in moves:
                left.append(member.model.name if member.view == INPUTS else f"the fine-tuned {member.model.name}")
        return cls(moves, changes, tuple(dict.fromkeys(left)))

    @property
    def name(self) -> str:
        return "centred" if self.moves else "batch-norm"

    @property
    def steps(self) -> list[str]:
        """In words."""
        steps = ["the backbone's features were centred"] * bool(self.moves)
        return steps + ["batch norm was measured again"] * (len(self.changes) > len(self.moves))

    def shrunk(self, share: float) -> Self:
        if not share:
            return replace(self, moves={}, changes={})
        moves = {name: share * move for name, move in self.moves.items()}
        return replace(self, moves=moves, changes={old: share * change for old, change in self.changes.items()})

    @torch.no_grad()
    def bundle(self, earlier: Contents) -> Contents:
        """It shares all the other tensors with the earlier one, which stays as it was."""
        members = earlier.members
        encoders = (
            part for view in members.views.values() for name, part in view.named_children() if name != "adapter"
        )
        shared: dict[int, Any] = {id(own): own for own in chain(members.parameters(), members.buffers(), encoders)}
        for old, change in self.changes.items():
            shared[id(old)] = deepcopy(old).add_(change)
        return replace(earlier, members=deepcopy(members, shared))

    def moved(self, rows: Encoded) -> Encoded:
        """As the new bundle would have encoded them."""
        return replace(rows, views={name: own + self.moves.get(name, 0) for name, own in rows.views.items()})


class _ByTheBatch(TorchFunctionMode):
    """Normalises by each batch's own statistics, and notes them. A network that ships as a graph has no layers to put
    in training mode, so it watches the calls."""

    def __init__(self) -> None:
        super().__init__()
        self.noted: dict[tuple[Tensor, Tensor], list[Tensor]] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        at = _PLACE_OF_THE_MEAN.get(func)
        if at is not None and args[at] is not None:
            variance, mean = torch.var_mean(args[0].float(), [0, *range(2, args[0].ndim)])
            self.noted.setdefault((args[at], args[at + 1]), []).append(torch.stack([mean, variance]))
            args = (*args[:at], mean, variance, *args[at + 2 :])
        return func(*args, **(kwargs or {}))


def _batch_norm(bundle: Contents, classifier: torch.nn.Module, site: Encoded) -> dict[Tensor, Tensor]:
    """The new value of each of its running means and variances."""
    batches = -(-len(site) // _BATCH_SIZE)
    with bundle.watching(), _ByTheBatch() as mode:
        for positions in site.positions.tensor_split(batches):
            classifier(site.stored[positions].to(bundle.device), False)
            if not mode.noted:
                break
    saved = set(classifier.state_dict(keep_vars=True).values())
    values: dict[Tensor, Tensor] = {}
    for olds, noted in mode.noted.items():
        values |= {old: new for old, new in zip(olds, torch.stack(noted).mean(0), strict=True) if old in saved}
    return values


def _drawn(weights: Tensor) -> Tensor:
    """Rows in a random order, each as often as its weight says. With equal weights, none is repeated."""
    order = torch.randperm(len(weights), generator=generator("remeasured"))
    count = min(len(weights), _MOST_ROWS)
    chosen = torch.searchsorted(weights[order].cumsum(0), (torch.arange(count) + 0.5) / count)
    return order[chosen.clamp(max=len(weights) - 1)][torch.randperm(count, generator=generator("shuffled"))]
