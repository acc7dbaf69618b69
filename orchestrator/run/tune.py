"""Settles the weight decay once, for cross-entropy. Every method then shares it."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch.nn.functional import cross_entropy

from orchestrator.executors.base import Context, Executor
from orchestrator.executors.node import open_sweep
from orchestrator.run.plan import Plan
from trainables.calibrators.predictions import Predictions
from trainables.errors import Diverged
from trainables.learners.base import Learner
from trainables.support.hardware import worker_device

_PATIENCE = 2


def tune_weight_decay(plan: Plan, executor: Executor, context: Context, say: Callable[[str], None]) -> Plan:
    """From the strongest down, until the validation NLL has stopped falling."""
    decays = sorted(plan.settings.tune.weight_decays, reverse=True)
    if not decays:
        return plan
    training = plan.settings.training
    learners = (plan.baseline.changed(training=training.model_copy(update={"weight_decay": own})) for own in decays)
    nlls: list[float] = []
    for nll in executor.map(partial(_held_out_nll, context), learners):
        nlls.append(nll)
        if len(nlls) - nlls.index(min(nlls)) > _PATIENCE:
            break
    best = decays[nlls.index(min(nlls))]
    say(f"All methods share a weight decay of {best:g}, which gives cross-entropy its best validation NLL.")
    return plan.changed({"training": {"weight_decay": best}, "tune": {"weight_decays": []}}, for_good=True)


def _held_out_nll(context: Context, learner: Learner) -> float:
    device = worker_device(cpus=1, gpus=0)
    _, data = open_sweep(context, device)
    with torch.random.fork_rng(devices=[]):
        fitting = learner.start(data, 0, device)
        try:
            while not fitting.finished:
                fitting.run_epoch()
        except Diverged:
            return math.inf
    held_out = Predictions.join(fitting.predict(name) for name in ("calib", "val"))
    return float(cross_entropy(held_out.logits, held_out.labels))
