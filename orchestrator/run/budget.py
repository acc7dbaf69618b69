"""``--minutes``: cuts a sweep down to what fits, and gives each stage a deadline in case the estimate is wrong."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from orchestrator.executors.base import Executor
from orchestrator.run.configure import UNCUT_EPOCHS
from orchestrator.run.estimate import stage_seconds, trial_cost
from orchestrator.run.plan import Launch
from orchestrator.run.preflight import checked_stage
from orchestrator.store.records import Stage
from search_spaces.documents import flattened

_ENCODING_SHARE = 0.4
_SMALLEST_IMAGE = 56
_IMAGE_STEP = 28
"""Two patches of DINOv2, the default backbone."""
_FEWEST_TOKENS = 32
_START_AND_REPORT_SECONDS = 40
_LEAST_TRAINING_SHARE = 0.15


def seconds_left(launch: Launch) -> float:
    return launch.started + 60 * (launch.settings.minutes or math.inf) - time.monotonic()


def with_smaller_inputs(launch: Launch, encoding_seconds: float, say: Callable[[str], None]) -> Launch:
    """The time of encoding goes with an image's area, and with the tokens read."""
    backbone = launch.settings.backbone
    share = _ENCODING_SHARE * max(seconds_left(launch), 1) / max(encoding_seconds, 1e-9)
    if backbone is None or share >= 1:
        return launch
    if launch.inputs.info.kind == "texts":
        key, own = "max_tokens", backbone.max_tokens
        smaller = max(_FEWEST_TOKENS, int(own * share))
    else:
        key, own = "image_size", backbone.image_size or 0  # one that is unset may be the only size that works
        smaller = max(_SMALLEST_IMAGE, int(own * math.sqrt(share) / _IMAGE_STEP + 0.25) * _IMAGE_STEP)
    if smaller >= own or f"backbone.{key}" in flattened(launch.request.overrides):
        return launch
    say(f"To fit --minutes, backbone.{key} is {smaller} instead of {own}. That costs some accuracy.")
    launch = launch.changed({"backbone": {key: smaller}}, for_good=True)
    stage = checked_stage(launch.settings, launch.inputs)
    assert stage is not None
    data = stage.stand_in(launch.inputs)
    return replace(launch, stage=stage, data=data, setup=replace(launch.setup, data=data.info))


def with_fewer_trials(launch: Launch, executor: Executor, may_shorten: bool, say: Callable[[str], None]) -> Launch:
    """``may_shorten`` allows fewer epochs, which a folder that has results does not."""
    assert launch.settings.minutes is not None
    allocation = executor.allocation()
    cost = trial_cost(launch, executor)
    available = max(
        seconds_left(launch) - _START_AND_REPORT_SECONDS, _LEAST_TRAINING_SHARE * 60 * launch.settings.minutes
    )

    def seconds() -> dict[Stage, float]:
        return stage_seconds(launch, launch.sizes, cost, allocation)

    chosen = []
    for description, changes in _economies(launch):
        if sum(seconds().values()) > available:
            smaller = launch.changed(changes, for_good=False)
            if sum(stage_seconds(smaller, smaller.sizes, cost, allocation).values()) < 0.95 * sum(seconds().values()):
                launch = smaller
                chosen.append(description)
    if seconds()["final"] > available / 2:
        launch = launch.changed({"finalists": 0, "finetune": {"enabled": False}}, for_good=False)
        chosen.append("no final stage")
    epochs = launch.settings.training.epochs
    if may_shorten and (share := available / 2 / cost.training_seconds) < 1 and epochs > 1:
        fewer = max(1, int(epochs * share))
        launch = launch.changed({"screen": {"enabled": False}}, for_good=False)
        launch = launch.changed({"training": {"epochs": fewer}}, for_good=True)
        launch = replace(launch, settled={**launch.settled, UNCUT_EPOCHS: epochs})
        cost = replace(cost, training_seconds=cost.training_seconds * fewer / epochs)
        chosen.append(f"{fewer} of {epochs} epochs")
    planned = seconds()
    if sum(planned.values()) > available:
        chosen.append("as many methods as there is time for")
    say(f"To fit --minutes: {'; '.join(chosen)}." if chosen else "The whole study should fit --minutes.")

    # Where the plan is too long, every stage gives up the same share of it.
    scale = available / sum(planned.values())
    end = time.monotonic() + max(available, seconds_left(launch) - _START_AND_REPORT_SECONDS / 2)
    later = {stage: sum(list(planned.values())[position:]) for position, stage in enumerate(planned, 1)}
    return replace(launch, deadlines={stage: end - min(scale, 1) * later[stage] for stage in planned})


def _economies(launch: Launch) -> Iterator[tuple[str, dict[str, Any]]]:
    """The least harmful first."""
    settings = launch.settings
    yield "one seed for each method", {"seeds": 1}
    finalists, seeds = min(settings.finalists, 2), min(settings.final_seeds, 2)
    yield f"{finalists} finalists on {seeds} seeds", {"finalists": finalists, "final_seeds": seeds}
    if launch.study.can_screen and settings.training.epochs > 1 and UNCUT_EPOCHS not in launch.settled:
        yield "screening", {"screen": {"enabled": True}}
    yield "no augmentation or weight averaging", {"extras": []}
