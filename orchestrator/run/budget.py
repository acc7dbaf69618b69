"""``--minutes``: cuts a sweep down to what fits, and gives each stage a deadline in case the estimate is wrong."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Any

from orchestrator.executors.base import Context, Executor
from orchestrator.run.configure import UNCUT_EPOCHS
from orchestrator.run.encode import Encoding, Views
from orchestrator.run.estimate import stage_seconds, trial_cost
from orchestrator.run.plan import Plan
from orchestrator.run.preflight import checked_views
from orchestrator.store.records import Stage
from search_spaces.documents import flattened

_ENCODING_SHARE = 0.4
_SMALLEST_IMAGE = 56
_IMAGE_STEP = 28
"""Two patches of DINOv2, the default backbone."""
_FEWEST_TOKENS = 32
_START_AND_REPORT_SECONDS = 40
_LEAST_TRAINING_SHARE = 0.15
_RIVALS_SHARE = 0.7
"""At most. They do more for the model that ships than further subsets do."""


def fit_encoding(
    plan: Plan, views: Views, given: Mapping[str, Any], executor: Executor, say: Callable[[str], None]
) -> tuple[Plan, Views]:
    """The time of encoding goes with an image's area, and with the tokens read. A size that was ``given`` stays."""
    backbone = plan.settings.backbone
    if not (plan.settings.minutes and backbone and views.stage):
        return plan, views
    seconds = Encoding(views.stage, views.inputs, plan.settings.training).seconds(executor)
    if (share := _ENCODING_SHARE * max(plan.seconds_left, 1) / max(seconds, 1e-9)) >= 1:
        return plan, views
    if backbone.beside and "backbone.beside" not in flattened(given):
        say(f"To fit --minutes, {backbone.name} encodes alone. That costs some accuracy.")
        return fit_encoding(*_with_backbone(plan, views, {"beside": []}), given, executor, say)
    if views.inputs.info.of_backbone.kind == "texts":
        key, own = "max_tokens", backbone.max_tokens
        smaller = max(_FEWEST_TOKENS, int(own * share))
    else:
        key, own = "image_size", backbone.image_size or 0  # one that is unset may be the only size that works
        smaller = max(_SMALLEST_IMAGE, int(own * math.sqrt(share) / _IMAGE_STEP + 0.25) * _IMAGE_STEP)
    if smaller >= own or f"backbone.{key}" in flattened(given):
        return plan, views
    say(f"To fit --minutes, backbone.{key} is {smaller} instead of {own}. That costs some accuracy.")
    return _with_backbone(plan, views, {key: smaller})


def _with_backbone(plan: Plan, views: Views, changes: Mapping[str, Any]) -> tuple[Plan, Views]:
    plan = plan.changed({"backbone": dict(changes)}, for_good=True)
    views = checked_views(plan.settings, views.inputs)
    return replace(plan, setup=replace(plan.setup, data=views.data.info)), views


def fit_training(
    plan: Plan, may_shorten: bool, executor: Executor, context: Context, say: Callable[[str], None]
) -> Plan:
    """``may_shorten`` allows fewer epochs, which a model that has results in the folder does not."""
    if not plan.settings.minutes or plan.study.samples:
        return plan
    allocation = executor.allocation()
    cost = trial_cost(plan, executor, context)
    available = max(plan.seconds_left - _START_AND_REPORT_SECONDS, _LEAST_TRAINING_SHARE * 60 * plan.settings.minutes)

    def seconds() -> dict[Stage, float]:
        return stage_seconds(plan, plan.sizes, cost, allocation)

    chosen = []
    if slow := _too_slow(plan.rival_seconds, _RIVALS_SHARE * available, allocation.concurrency):
        plan = plan.changed({"learners": [name for name in plan.settings.learners if name not in slow]}, for_good=False)
        chosen.append(f"no {' or '.join(slow)}")
    for description, changes in _economies(plan):
        if sum(seconds().values()) > available:
            smaller = plan.changed(changes, for_good=False)
            if sum(stage_seconds(smaller, smaller.sizes, cost, allocation).values()) < 0.95 * sum(seconds().values()):
                plan = smaller
                chosen.append(description)
    if seconds()["final"] > available / 2:
        plan = plan.changed({"finalists": 0, "finetune": {"enabled": False}}, for_good=False)
        chosen.append("no final stage")
    epochs = plan.settings.training.epochs
    if may_shorten and (share := available / 2 / (cost.training_seconds * plan.passes("sweep"))) < 1 and epochs > 1:
        fewer = max(1, int(epochs * share))
        plan = plan.changed({"screen": {"enabled": False}}, for_good=False)
        plan = plan.changed({"training": {"epochs": fewer}}, for_good=True)
        plan = replace(plan, settled={**plan.settled, UNCUT_EPOCHS: epochs})
        cost = replace(cost, training_seconds=cost.training_seconds * fewer / epochs)
        chosen.append(f"{fewer} of {epochs} epochs")
    planned = seconds()
    if sum(planned.values()) > available:
        chosen.append("as many methods as there is time for")
    say(f"To fit --minutes: {'; '.join(chosen)}." if chosen else "The whole study should fit --minutes.")

    # Where the plan is too long, every stage of networks gives up the same share of it.
    kept = planned["rivals"]
    scale = min(1, max(0, available - kept) / (sum(planned.values()) - kept))
    planned = {stage: own if stage == "rivals" else scale * own for stage, own in planned.items()}
    end = time.monotonic() + max(available, plan.seconds_left - _START_AND_REPORT_SECONDS / 2)
    later = {stage: sum(list(planned.values())[position:]) for position, stage in enumerate(planned, 1)}
    return replace(plan, deadlines={stage: end - later[stage] for stage in planned})


def _too_slow(seconds: Mapping[str, float], available: float, concurrency: int) -> list[str]:
    """The rivals that do not fit once the quicker ones have had their time. The quickest always enters."""
    names = sorted(seconds, key=seconds.__getitem__)
    ends = accumulate(seconds[name] / concurrency for name in names)
    late = [name for name, end in zip(names, ends, strict=True) if max(end, seconds[name]) > available]
    return [name for name in late if name != names[0]]


def _economies(plan: Plan) -> Iterator[tuple[str, dict[str, Any]]]:
    """The least harmful first."""
    settings = plan.settings
    yield "one seed for each method", {"seeds": 1}
    finalists, seeds = min(settings.finalists, 2), min(settings.final_seeds, 2)
    yield f"{finalists} finalists on {seeds} seeds", {"finalists": finalists, "final_seeds": seeds}
    if plan.study.can_screen and settings.training.epochs > 1 and UNCUT_EPOCHS not in plan.settled:
        yield "screening", {"screen": {"enabled": True}}
    yield "no augmentation or weight averaging", {"extras": []}
