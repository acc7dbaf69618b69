"""``run.executor=auto``: whether the work that is left would repay starting Ray.

The work is counted and not timed, so a busy machine makes the same choice. No trial's result depends on it.
"""

import math
from collections.abc import Mapping
from statistics import fmean

from orchestrator.executors.capacity import allocate, this_machine
from orchestrator.executors.placement import describe_place, is_undecided
from orchestrator.run.encode import Views
from orchestrator.run.memory import fit_packs
from orchestrator.run.plan import Plan
from orchestrator.run.training.search import trained_networks
from orchestrator.store.records import Record, by_content
from orchestrator.terminal import say
from search_spaces.schema import Run
from trainables.learners.base import Learner
from trainables.learners.training.pack import pack_kind

_RAY_SECONDS = 25
"""What Ray must save. It has to start, its workers have to import, and short stages leave most of them idle."""
_SCORING_SECONDS = 0.1
_EXAMPLE_SECONDS = {"packed": 2e-6, "features": 5e-5, "images": 2e-3, "texts": 2e-3}
"""Roughly what one training example costs one core, in a small network."""
_FINE_TUNING_SECONDS = 0.1


def place(plan: Plan, views: Views, records: Mapping[str, Record]) -> Run:
    """The run's settings with the executor chosen, which it says. The folder keeps ``auto``."""
    run = plan.settings.run
    if not is_undecided(run):
        return run
    left = _trials_left(plan, records)
    run = run.model_copy(update={"executor": "ray" if left and _repays_ray(plan, views, left) else "process"})
    if left:
        say(f"Trials run {'with Ray ' * (run.executor == 'ray')}on {describe_place(run)}.")
    return run


def _trials_left(plan: Plan, records: Mapping[str, Record]) -> int:
    """At most. The later stages count in full until the sweep stage is done."""
    sizes = plan.sizes
    ended = {key: record for key, record in records.items() if record.status in ("finished", "pruned")}
    if plan.study.samples:
        own = (record for record in ended.values() if record.study == plan.study.name)
        done = len(trained_networks(own, plan.setup))
    else:
        stored = by_content(ended)
        seeds = plan.settings.seeds_of("sweep")
        done = sum(plan.setup.trial(own, seed).key() in stored for own in plan.networks.values() for seed in seeds)
    first, later = sizes["screen"] + sizes["sweep"], sizes["rivals"] + sizes["extras"] + sizes["final"]
    if done < first:
        return first - done + later
    return max(0, later - sum(record.stage in ("rivals", "extras", "final") for record in ended.values()))


def _repays_ray(plan: Plan, views: Views, trials: int) -> bool:
    settings, data = plan.settings, plan.setup.data
    allocation = allocate(settings.run, [this_machine()])
    if allocation.gpus and (trials > 1 or views.stage):  # Ray shares out the GPUs, for encoding too
        return True
    pack_size = fit_packs(plan, views.data, allocation).pack_size

    def training_seconds(learner: Learner) -> float:
        kind = "packed" if pack_size > 1 and pack_kind(learner, data) else data.kind
        return learner.epochs * data.sizes["train"] * plan.passes("sweep") * _EXAMPLE_SECONDS[kind]

    seconds = trials * (fmean(map(training_seconds, plan.networks.values())) + _SCORING_SECONDS)
    seconds += sum(plan.rival_seconds.values())
    if settings.finetune.enabled:
        seconds += settings.final_seeds * settings.finetune.epochs * data.sizes["train"] * _FINE_TUNING_SECONDS
    # Where Ray can run only one job at a time, a long sweep still gains workers whose crashes it survives.
    side_by_side = max(2, min(allocation.concurrency, math.ceil(trials / pack_size)))
    return seconds * (1 - 1 / side_by_side) > _RAY_SECONDS
