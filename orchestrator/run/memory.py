"""Measures a trial's memory, to settle how many train as a pack, how many share a GPU, and the micro-batch."""

import gc
import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import torch

from orchestrator.executors.base import Context, Executor, classify
from orchestrator.executors.capacity import Allocation
from orchestrator.run.plan import Plan
from trainables.data.base import Data
from trainables.data.cache import load_data
from trainables.errors import InputError
from trainables.learners.base import Learner
from trainables.learners.network import FineTuning, NetworkLearner
from trainables.learners.training.pack import pack_kind, step_bytes
from trainables.learners.training.trainer import Trainer
from trainables.networks.base import build_network
from trainables.support.hardware import worker_device
from trainables.views.features import EndToEnd, FeatureStage

_USABLE = 0.85
"""The rest is for DDP's buckets, a weight average, a longer last batch and fragmentation."""
_PROCESS_BYTES = 0.7e9
"""CUDA's own needs in each process, which PyTorch's counters leave out."""
_MOST_SHARING = 4
_SMALLEST = 4
_STEPS = 2
"""The optimiser's state is there only from the second."""
_PACK_BYTES = {"cpu": 128e6, "gpu": 1e9}
_LARGEST_PACK = {"cpu": 64, "gpu": 512}
_LARGEST_PACKED_STEP = {"cpu": 4e6, "gpu": 60e6}
"""A network whose step takes more keeps the processor busy alone."""


@dataclass(frozen=True)
class Fit:
    """A worker takes this ``share`` of its GPU's memory."""

    share: float
    micro_batch: int | None
    """Over all workers, if a whole batch does not fit."""

    @property
    def sharing(self) -> int:
        return min(int(_USABLE / self.share), _MOST_SHARING)


def fit_packs(plan: Plan, data: Data, allocation: Allocation) -> Plan:
    """The weighters' study compares their speeds, and a pruned search stops its trials one by one."""
    settings = plan.settings
    is_alone = plan.study.compares_weighters or (plan.study.samples and settings.search.prune)
    packable = [learner for learner in plan.networks.values() if pack_kind(learner, data.info)]
    if is_alone or not packable or not settings.run.pack or settings.run.compile or allocation.workers > 1:
        return plan
    place = "gpu" if allocation.gpus else "cpu"
    with warnings.catch_warnings(action="ignore"):  # the trials repeat them
        step = step_bytes(max(packable, key=lambda learner: len(learner.recipe.parts)), data)
    held_out = 8 * len(data.info.classes) * (data.info.sizes["calib"] + data.info.sizes["val"])
    size = min(_PACK_BYTES[place] // (step * (1 + data.info.folds) + held_out), _LARGEST_PACK[place])
    return replace(plan, pack_size=max(1, int(size))) if step <= _LARGEST_PACKED_STEP[place] else plan


def fit_memory(
    plan: Plan, trained: Sequence[Learner], executor: Executor, context: Context, say: Callable[[str], None]
) -> Plan:
    """What has been ``trained`` in the folder binds its micro-batch. Fine-tuning can be asked for later."""
    allocation = executor.allocation()
    if not allocation.gpus:
        return plan

    def measured(learners: Iterable[NetworkLearner]) -> Fit | None:
        # Only mixing changes how many rows go through the network.
        by_mixing = list({str(learner.recipe.options.get("rankmixup")): learner for learner in learners}.values())
        return executor.call(measure, context, by_mixing, allocation.workers, allocation.cpus, allocation.gpus)

    settings = plan.settings
    is_settled = trained or (settings.training.micro_batch and settings.run.trials_per_gpu)
    if not is_settled and (fit := measured(plan.networks.values())):
        plan = _for_training(plan, fit, say)
    finetuning = settings.finetune.after(plan.settings.training)
    if settings.finetune.enabled and (fit := measured(own.finetuned(finetuning) for own in plan.networks.values())):
        plan = _for_finetuning(plan, fit, any(isinstance(learner, FineTuning) for learner in trained), say)
    return plan


def _for_training(plan: Plan, fit: Fit, say: Callable[[str], None]) -> Plan:
    """What it settles holds for every method, since a micro-batch changes batch norm and batch-level losses."""
    settings = plan.settings
    changes: dict[str, Any] = {}
    if fit.micro_batch and not settings.training.micro_batch:
        changes["training"] = {"micro_batch": fit.micro_batch}
        say(f"A whole batch does not fit, so gradients add up over micro-batches of {fit.micro_batch}.")
    if fit.sharing > 1 and settings.run.trials_per_gpu is None and not settings.finetune.enabled:
        changes["run"] = {"trials_per_gpu": fit.sharing}
        say(f"A trial takes {fit.share:.0%} of a GPU's memory, so up to {fit.sharing} share one.")
    return plan.changed(changes, for_good=True)


def _for_finetuning(plan: Plan, fit: Fit, is_bound: bool, say: Callable[[str], None]) -> Plan:
    """A whole backbone needs far more than the heads, for which an earlier run may have shared the GPUs."""
    settings = plan.settings
    if fit.micro_batch and not settings.finetune.micro_batch and not is_bound:
        plan = plan.changed({"finetune": {"micro_batch": fit.micro_batch}}, for_good=True)
        say(f"A batch of fine-tuning does not fit, so its gradients add up over micro-batches of {fit.micro_batch}.")
    if (settings.run.trials_per_gpu or 1) > fit.sharing:
        plan = plan.changed({"run": {"trials_per_gpu": fit.sharing}}, for_good=False)
        say(f"Fine-tuning takes {fit.share:.0%} of a GPU's memory, so run.trials_per_gpu is lowered to {fit.sharing}.")
    return plan


def measure(context: Context, learners: Sequence[NetworkLearner], workers: int, cpus: int, gpus: float) -> Fit | None:
    """Halves a worker's rows until they fit. ``None`` where the worker trains on its CPU after all."""
    context.load_code()
    rows = asked = math.ceil(learners[0].training.step_size / workers)
    with warnings.catch_warnings(action="ignore"):  # the trials repeat them
        device = worker_device(cpus, gpus, context.needs_gpu)
        if not _has_own_memory(device):
            return None
        inputs = load_data(context.data)
        tuned = context.stage if isinstance(learners[0], FineTuning) else None
        data = (context.stage.stand_in(inputs) if context.stage and not tuned else inputs).resident_on(device)
        while (share := max(_share(own, data, device, rows, tuned) for own in learners)) > _USABLE:
            if rows <= _SMALLEST:
                raise InputError(
                    f"The network does not fit this GPU, even with {rows} examples at a time. Choose a smaller "
                    "network or input size, or training.precision=bfloat16."
                )
            rows = max(_SMALLEST, math.ceil(rows / 2))
    return Fit(share, rows * workers if rows < asked else None)


def _share(learner: NetworkLearner, data: Data, device: torch.device, rows: int, tuned: FeatureStage | None) -> float:
    """Infinite if it runs out of memory."""
    training = learner.training.model_copy(update={"batch_size": rows, "micro_batch": None})
    gc.collect()
    torch.cuda.empty_cache()
    try:
        network = EndToEnd(tuned, data.info, build_network(learner.model, tuned.features)) if tuned else None
        trainer = Trainer(learner.changed(training=training), data, 0, device, network=network)
        for step in islice(trainer.steps(), _STEPS):
            if tuned and data.info.kind == "texts":  # a backbone drops padding, and a later batch may have none
                step.inputs.masked_fill_(step.inputs == data.info.padding_id, int(data.info.padding_id == 0))
            _reset_peak(device)  # cuDNN's first step tries algorithms that take all the memory there is
            trainer.step(step)
    except Exception as error:
        if classify(error).cause != "memory":
            raise
        return math.inf
    return _peak_share(device)


def _has_own_memory(device: torch.device) -> bool:
    return device.type == "cuda"


def _reset_peak(device: torch.device) -> None:
    torch.cuda.reset_peak_memory_stats(device)


def _peak_share(device: torch.device) -> float:
    _, total = torch.cuda.mem_get_info(device)
    return (torch.cuda.max_memory_allocated(device) + _PROCESS_BYTES) / total
