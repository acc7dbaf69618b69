"""Settles the batch size and the regularisation once, for cross-entropy. Every method then shares them."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from orchestrator.run.plan import Launch
from trainables.calibrators.predictions import Predictions
from trainables.errors import Diverged
from trainables.learners.training.cross_fitting import trainer_for
from trainables.support.hardware import worker_device

_BATCH_SIZES = (32, 2048)
_PATIENCE = 2


def with_batch_size(launch: Launch) -> Launch:
    if not (batches := launch.settings.tune.batches):
        return launch
    smallest, largest = _BATCH_SIZES
    size = min(max(math.ceil(launch.data.info.sizes["train"] / batches), smallest), largest)
    return launch.changed({"training": {"batch_size": size}, "tune": {"batches": None}}, for_good=True)


def with_weight_decay(launch: Launch, say: Callable[[str], None]) -> Launch:
    """From the strongest down, until the validation NLL has stopped falling."""
    decays = sorted(launch.settings.tune.weight_decays, reverse=True)
    if not decays:
        return launch
    nlls: list[float] = []
    for decay in decays:
        nlls.append(_validation_nll(launch.changed({"training": {"weight_decay": decay}}, for_good=False)))
        if len(nlls) - nlls.index(min(nlls)) > _PATIENCE:
            break
    best = decays[nlls.index(min(nlls))]
    say(f"All methods share a weight decay of {best:g}, which gives cross-entropy its best validation NLL.")
    changes: dict[str, Any] = {"training": {"weight_decay": best}, "tune": {"weight_decays": []}}
    return launch.changed(changes, for_good=True)


def _validation_nll(launch: Launch) -> float:
    device = worker_device(cpus=1, gpus=0)
    with torch.random.fork_rng(devices=[]):
        trainer = trainer_for(launch.variants[0].spec(launch.setup, 0), launch.data.resident_on(device), device)
        try:
            while not trainer.finished:
                trainer.run_epoch()
        except Diverged:
            return math.inf
    held_out = Predictions.join(trainer.predict(name) for name in ("calib", "val"))
    return float(cross_entropy(held_out.logits, held_out.labels))
