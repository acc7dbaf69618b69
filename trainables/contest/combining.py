"""Which models an ensemble holds."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from trainables.calibrators.temperature import solve_temperature

Model = TypeVar("Model")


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
