"""Which models an ensemble holds, and with what weights."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from trainables.calibrators.temperature import solve_temperature

Model = TypeVar("Model")

_SPREAD = 0.2
"""Of a member's weight about the mean weight, before any row is seen. It keeps few rows from deciding much."""
_LEAST_SHARE = 0.04
"""Of all the members' say. A member with less is not worth serving."""
_MOST_VALUES = 1 << 20
"""Of one member's logits on one split. A dozen weights need no more."""


def averaged(logits: Sequence[Tensor]) -> Tensor:
    """A deep ensemble (Lakshminarayanan et al., 2017): the mean of the probabilities, as logits.

    https://arxiv.org/abs/1612.01474
    """
    return torch.stack([member.log_softmax(1) for member in logits]).logsumexp(0) - math.log(len(logits))


def greedy_members(
    methods: Sequence[tuple[Model, ...]],
    logits: Callable[[Model, str], Tensor],
    labels: Mapping[str, Tensor],
    weights: Mapping[str, float],
) -> tuple[Model, ...]:
    """From the best method's models, each seed in turn takes whichever method's model does most for the others.

    ``weights`` are the objective's. It reads their splits for fitting, so that those which rank the result have had no
    part in it.
    """
    shares = {split.replace("val", "calib"): weight for split, weight in weights.items()}
    all_labels = torch.cat([labels[split] for split in shares])

    def nll(members: tuple[Model, ...]) -> float:
        combined = {split: averaged([logits(member, split) for member in members]) for split in shares}
        temperature = solve_temperature(torch.cat(list(combined.values())), all_labels)
        return sum(
            share * float(cross_entropy(combined[split] / temperature, labels[split]))
            for split, share in shares.items()
        )

    best = min(methods, key=nll)
    for seed in range(len(best)):
        best = min([best, *((*best[:seed], models[seed], *best[seed + 1 :]) for models in methods)], key=nll)
    return best


def blended(logits: Sequence[Tensor], weights: Sequence[float]) -> Tensor:
    """The weighted sum of the log-probabilities. A weight is also its member's inverse temperature."""
    return torch.stack([weight * own.log_softmax(1) for own, weight in zip(logits, weights, strict=True)]).sum(0)


def blend_weights(
    logits: Mapping[str, Sequence[Tensor]], labels: Mapping[str, Tensor], shares: Mapping[str, float], most: int
) -> list[float]:
    """Those that give ``blended`` the lowest NLL, with each split at its share. At most ``most`` are above zero."""
    members, truth, counts = _joined(logits, labels, shares)
    temperatures = torch.tensor([solve_temperature(own, truth) for own in members])
    margins = (members - members[:, torch.arange(len(truth)), truth, None]) / temperatures[:, None, None]
    spreads = margins.std(2).mean(1).numpy()  # a member that knows nothing says nothing, whatever its weight
    kept = list(range(len(members)))
    while True:
        weights = _pooling_weights(margins[kept], counts)
        says = weights * spreads[kept]
        if len(kept) == 1 or (len(kept) <= most and says.min() > _LEAST_SHARE * says.sum()):
            break
        del kept[says.argmin()]
    scaled = {number: weight / float(temperatures[number]) for number, weight in zip(kept, weights, strict=True)}
    return [float(f"{scaled.get(number, 0):.3g}") for number in range(len(members))]


def _joined(
    logits: Mapping[str, Sequence[Tensor]], labels: Mapping[str, Tensor], shares: Mapping[str, float]
) -> tuple[Tensor, Tensor, Tensor]:
    """Members x rows x classes, the labels, and what each row counts for. Those counts sum to the number of rows."""
    members, truth, counts = [], [], []
    for split, share in shares.items():
        rows = slice(None, None, math.ceil(logits[split][0].numel() / _MOST_VALUES))
        members.append(torch.stack([own[rows] for own in logits[split]]))
        truth.append(own := labels[split][rows])
        counts.append(torch.full(own.shape, share / len(own)))
    joined = torch.cat(counts)
    return torch.cat(members, 1), torch.cat(truth), joined * len(joined) / joined.sum()


def _pooling_weights(margins: Tensor, counts: Tensor) -> np.ndarray:
    """From each calibrated member's logits less the true class's. The loss is convex in the weights."""
    from scipy.optimize import minimize

    flat = margins.flatten(1).double()

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights = torch.from_numpy(values)
        pooled = (weights @ flat).view(margins.shape[1:])
        offsets = (weights - weights.mean()) / _SPREAD
        value = pooled.logsumexp(1) @ counts.double() + offsets.square().sum() / 2
        slope = flat @ (pooled.softmax(1) * counts[:, None]).flatten() + offsets / _SPREAD
        return float(value) / len(counts), slope.numpy() / len(counts)

    return minimize(loss, np.full(len(flat), 1 / len(flat)), jac=True, bounds=[(0, None)] * len(flat)).x
