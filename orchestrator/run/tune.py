"""Settles what suits the data and what every method then shares: its rivals, the seeds and the weight decay."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from orchestrator.executors.base import Context, Executor
from orchestrator.executors.node import open_sweep
from orchestrator.run.plan import Plan
from search_spaces.guessing import OWN_DATA_PRESETS
from trainables.calibrators.base import Predictions
from trainables.errors import Diverged
from trainables.learners.base import Fitting
from trainables.learners.network import NetworkLearner
from trainables.learners.one_step import OneStepLearner
from trainables.learners.training.pack import Pack, pack_kind
from trainables.support.hardware import worker_device
from trainables.support.wording import listed

_PATIENCE = 2
_SEEDS_WHERE_CHEAP = 3
_MOST_CHEAP_LOGITS = 2e6
"""Computed in one trial's training, over all its epochs and folds."""


def with_rivals(plan: Plan, given: Mapping[str, Any], say: Callable[[str], None]) -> Plan:
    """Only where the user wants a model for their data, and has named neither the learners nor a network."""
    settings = plan.settings
    is_own_data = settings.preset in (*OWN_DATA_PRESETS, "features", "texts")
    if settings.learners or "model" in given or not (plan.study.seeks_best and is_own_data):
        return plan
    views = {name: (kind, plan.view(kind.view)) for name, kind in OneStepLearner.registered().items()}
    names = [name for name, (kind, view) in views.items() if view.of_backbone.kind in kind.reads and kind.suits(view)]
    if names:
        say(f"The learners {listed(names)} enter too. --learners network leaves them out.")
    return replace(plan, settings=settings.model_copy(update={"learners": (NetworkLearner.name, *names)}))


def with_enough_seeds(plan: Plan, say: Callable[[str], None]) -> Plan:
    """For the components' effects to have intervals, where all subsets are cheap heads and the user named no number."""
    data, settings = plan.setup.data, plan.settings
    logits = data.sizes["train"] * len(data.classes) * settings.training.epochs * (1 + data.folds)
    is_open = plan.study.compares_subsets and "seeds" not in settings.model_fields_set and not plan.rungs
    is_cheap = data.kind == "features" and plan.has_few_rows and logits <= _MOST_CHEAP_LOGITS
    is_packed = settings.run.workers == 1 and all(pack_kind(learner, data) for learner in plan.networks.values())
    if not (is_open and is_cheap and is_packed):
        return plan
    say(f"Trials are cheap here, so each method gets {_SEEDS_WHERE_CHEAP} seeds. --seeds changes that.")
    return plan.changed({"seeds": _SEEDS_WHERE_CHEAP}, for_good=False)


def tune_weight_decay(plan: Plan, executor: Executor, context: Context, say: Callable[[str], None]) -> Plan:
    """From the strongest down, until the validation NLL has stopped falling."""
    decays = sorted(plan.settings.tune.weight_decays, reverse=True)
    if not decays:
        return plan
    training = plan.settings.training
    learners = [plan.baseline.changed(training=training.model_copy(update={"weight_decay": own})) for own in decays]
    size = plan.pack_size if pack_kind(plan.baseline, plan.setup.data) else 1
    packs = (learners[start : start + size] for start in range(0, len(learners), size))
    nlls: list[float] = []
    for nll in chain.from_iterable(executor.map(partial(_held_out_nlls, context), packs)):
        nlls.append(nll)
        if len(nlls) - nlls.index(min(nlls)) > _PATIENCE:
            break
    best = decays[nlls.index(min(nlls))]
    say(f"All methods share a weight decay of {best:g}, which gives cross-entropy its best validation NLL.")
    return plan.changed({"training": {"weight_decay": best}, "tune": {"weight_decays": []}}, for_good=True)


def _held_out_nlls(context: Context, learners: Sequence[NetworkLearner]) -> list[float]:
    device = worker_device(cpus=1, gpus=0)
    _, data = open_sweep(context, device)
    with torch.random.fork_rng(devices=[]):
        if len(learners) == 1:
            return [_held_out_nll(partial(_trained, learners[0].start(data, 0, device)))]
        pack = Pack(learners, [0], data, device)
        while pack.epochs < learners[0].epochs:
            pack.run_epoch()
    return [_held_out_nll(partial(pack.trainer, learner, 0)) for learner in learners]


def _trained(fitting: Fitting) -> Fitting:
    while not fitting.finished:
        fitting.run_epoch()
    return fitting


def _held_out_nll(trained: Callable[[], Fitting]) -> float:
    try:
        fitting = trained()
        held_out = Predictions.join(fitting.predict(name) for name in ("calib", "val"))
    except Diverged:
        return math.inf
    return float(cross_entropy(held_out.logits, held_out.labels))
