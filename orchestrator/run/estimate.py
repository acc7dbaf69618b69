"""``--dry-run``: what a sweep would train, and what that would cost, from a few timed steps."""

import math
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from statistics import fmean, median

import torch

from orchestrator.executors.base import Context, Executor
from orchestrator.executors.capacity import Allocation
from orchestrator.executors.placement import executor_for
from orchestrator.run.encode import Encoding, Views
from orchestrator.run.memory import fit_packs
from orchestrator.run.plan import Plan
from orchestrator.run.training.search import trained_networks
from orchestrator.store.folder import SweepFolder, features_file
from orchestrator.store.opening import check_compatible
from orchestrator.store.records import Stage, by_content
from orchestrator.store.retention import brief_splits
from orchestrator.terminal import format_table, say
from trainables.calibrators.base import Calibrator, Predictions
from trainables.calibrators.fitting import fit_calibrator, needs_features
from trainables.data.base import Data, Split
from trainables.data.cache import load_data
from trainables.learners.network import NetworkLearner
from trainables.learners.training.cross_fitting import with_train
from trainables.learners.training.pack import Pack, pack_kind
from trainables.learners.training.trainer import Trainer
from trainables.metrics.evaluation import Outcomes, evaluate
from trainables.parts.part import Part
from trainables.support.hardware import worker_device
from trainables.support.wording import counted

_WARM_UP = 3
_TIMED = 7
_BYTES_PER_LOGGED_VALUE = 500  # a row of MLflow's database, its indexes, and the history file
_LOGGED_VALUES_PER_EPOCH = 30


@dataclass(frozen=True)
class Cost:
    """Of one trial."""

    training_seconds: float
    """For one pass over the training rows in each epoch."""
    scoring_seconds: float
    weight_bytes: int


def dry_run(plan: Plan, folder: SweepFolder, views: Views, context: Context) -> str:
    settings = plan.settings
    info = plan.setup.data
    records = folder.records()
    check_compatible(folder, records, settings, info)
    stored = by_content(records)
    rows = []
    for method, learner in plan.networks.items():
        for seed in settings.seeds_of("sweep"):
            key = plan.setup.trial(learner, seed).key()
            rows.append(
                [stored[key].key, method, str(seed), stored[key].status]
                if key in stored
                else [key, method, str(seed), "new"]
            )
    if plan.study.samples:
        own = (record for record in records.values() if record.study == plan.study.name)
        found = [records[key] for key in trained_networks(own, plan.setup) if key not in {row[0] for row in rows}]
        rows += [[record.key, record.method, str(record.spec.seed), record.status] for record in found]
    total = max(len(rows), settings.search.trials) if plan.study.samples else len(rows)
    done = sum(row[3] == "finished" or (row[3] == "pruned" and bool(plan.study.samples or plan.rungs)) for row in rows)
    finished = Counter(r.stage for r in records.values() if r.status == "finished" and done == total)
    final = max(0, plan.sizes["final"] - finished["final"])
    rivals = sum(plan.setup.trial(rival, 0).key() not in stored for rival in plan.rivals.values())
    extras = max(0, plan.sizes["extras"] - finished["extras"])
    full = min(total - done, plan.sizes["sweep"]) if plan.rungs else total - done
    screened = total - done - full

    calibrators = plan.calibrators("sweep")
    with tempfile.TemporaryDirectory() as scratch, executor_for(settings.run, Path(scratch, "log"), say) as executor:
        allocation = executor.allocation()
        cost = trial_cost(fit_packs(plan, views.data, allocation), executor, context)
        encoding = _encoding_estimate(plan, folder, views, executor)

    each = cost.training_seconds * plan.passes("sweep") / allocation.workers + cost.scoring_seconds
    trials: dict[Stage, int] = {"screen": screened, "sweep": full, "rivals": rivals, "extras": extras, "final": final}
    seconds = sum(stage_seconds(plan, trials, cost, allocation).values())
    brief = brief_splits(info)
    brief_rows = sum(map(info.rows, brief))
    logit_bytes = 4 * len(info.classes) * sum(info.rows(name) for name in info.sizes if name not in ("train", *brief))
    trial_bytes = logit_bytes * (1 + sum(needs_features([part]) for part in calibrators))
    trial_bytes += 4 * len(Outcomes._fields) * brief_rows * len(calibrators)
    trial_bytes += settings.training.epochs * _LOGGED_VALUES_PER_EPOCH * _BYTES_PER_LOGGED_VALUE
    weights = min((full + extras) * cost.weight_bytes, settings.run.keep_weights_mb * 1e6)
    weights += screened * 3 * cost.weight_bytes  # until they are cut, with their optimisers' state
    for_final = final * (cost.weight_bytes + 4 * len(info.classes) * brief_rows)
    work = f"screen; then up to {full} in full" if plan.rungs else "train"
    work += f"; then {counted(rivals, 'other learner')}" if rivals else ""
    work += f"; then {extras} with {', '.join(plan.extras)}" if extras else ""
    return "\n".join(
        [
            format_table(["trial", "method", "seed", "status"], rows, left=4),
            "",
            f"{total} trials, {done} already done, {total - done} to {work}; then up to {final} on fresh seeds.",
            f"Estimate: {duration(seconds)} ({duration(each)} a trial, {allocation}; start-up not counted) "
            f"and {(sum(trials.values()) * trial_bytes + weights + for_final) / 1e6:,.0f} MB more on disk.",
            *encoding,
        ]
    )


def trial_cost(plan: Plan, executor: Executor, context: Context) -> Cost:
    by_size = sorted(plan.networks.values(), key=lambda learner: len(learner.recipe.parts))
    allocation = executor.allocation()
    calibrators = plan.calibrators("sweep")
    kind = plan.pack_size > 1 and pack_kind(by_size[-1], plan.setup.data)
    pack = [learner for learner in by_size if kind and pack_kind(learner, plan.setup.data) == kind][: plan.pack_size]
    ends = [by_size[0], by_size[-1]]
    return executor.call(measure, context, ends, pack, calibrators, allocation.cpus, allocation.gpus)


def stage_seconds(plan: Plan, trials: Mapping[Stage, int], cost: Cost, allocation: Allocation) -> dict[Stage, float]:
    def each(stage: Stage) -> float:
        training = cost.training_seconds * plan.passes(stage) / allocation.workers
        if stage == "rivals":
            return fmean(plan.rival_seconds.values()) + cost.scoring_seconds
        return training * _screened_share(plan) if stage == "screen" else training + cost.scoring_seconds

    return {stage: count and math.ceil(count / allocation.concurrency) * each(stage) for stage, count in trials.items()}


def _screened_share(plan: Plan) -> float:
    """Of its epochs, the share that a subset trains before it is cut, on average."""
    left, epochs = len(plan.networks) - 1, []
    for epoch, kept in plan.rungs.items():
        epochs += [epoch] * (left - kept)
        left = min(left, kept)
    return fmean(epochs) / plan.settings.training.epochs


def _encoding_estimate(plan: Plan, folder: SweepFolder, views: Views, executor: Executor) -> list[str]:
    if views.stage is None or folder.store.exists(features_file(views.stage.features.fingerprint)):
        return []
    encoding = Encoding(views.stage, views.inputs, plan.settings.training)
    lines = [
        f"Before that, encoding {counted(encoding.missing, 'input')} takes {duration(encoding.seconds(executor))}."
    ]
    if plan.settings.tune.weight_decays:
        lines.append("The weight decay is tuned then too, which changes the trials' keys.")
    return lines + (["Fine-tuning is not counted."] if plan.settings.finetune.enabled else [])


def measure(
    context: Context,
    learners: Sequence[NetworkLearner],
    pack: Sequence[NetworkLearner],
    calibrators: Sequence[Part],
    cpus: int,
    gpus: float,
) -> Cost:
    """Time a few real steps, of the ``pack`` if there is one, a few predictions, and the calibrators on noise."""
    context.load_code()
    device = worker_device(cpus, gpus)
    inputs = load_data(context.data)
    data = (context.stage.stand_in(inputs) if context.stage else inputs).resident_on(device)
    sizes = data.info.sizes
    training = learners[0].training
    val = data.splits["val"]
    sample = Split(val.inputs, val.labels[: 4 * training.batch_size])
    data = replace(data, splits={**data.splits, "val": sample})

    def timed(action: Callable[[], object]) -> float:
        started = time.perf_counter()
        action()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter() - started

    def step_seconds(trainer: Trainer) -> float:
        steps = (step for _ in count() for step in trainer.steps())
        return median([timed(lambda: trainer.step(next(steps))) for _ in range(_WARM_UP + _TIMED)][_WARM_UP:])

    with warnings.catch_warnings(action="ignore"):
        trainers = [Trainer(learner, data, 0, device, context.loaders) for learner in learners]
        features = trainers[0].predict("val", needs_features(calibrators)).features
        per_example = timed(lambda: trainers[0].predict("val")) / len(sample)
        labels = data.targets("calib")
        noise = Predictions(
            torch.randn(len(labels), len(data.info.classes)),
            labels,
            None if features is None else torch.randn(len(labels), features.shape[1]),
        )
        fitting = 0.0
        for part in calibrators:
            evidence = [noise] * len(Calibrator.named(part.name).fitted_on)
            fitting += timed(partial(fit_calibrator, part, evidence, 0, device))
        per_score = timed(lambda: evaluate(noise.logits, labels)) / sizes["calib"]
        step = _packed_step_seconds(pack, data, device) if pack else fmean(map(step_seconds, trainers))
    epoch = step * sizes["train"] / min(sizes["train"], training.step_size)
    epoch += per_example * (sizes["val"] + sizes["calib"]) / max(1, data.info.folds)
    scored = sum(size for name, size in sizes.items() if name != "train")
    return Cost(
        epoch * training.epochs,
        fitting + scored * (per_example + per_score * len(calibrators)),
        sum(tensor.nbytes for tensor in trainers[0].model.state_dict().values()),
    )


def _packed_step_seconds(learners: Sequence[NetworkLearner], data: Data, device: torch.device) -> float:
    """One trial's share."""
    rows = torch.arange(min(len(data.splits["train"]), _TIMED * learners[0].training.batch_size))
    brief = with_train(replace(data, info=data.info.model_copy(update={"folds": 0})), rows)
    pack = Pack(learners, [0], replace(brief, splits={**brief.splits, "calib": brief.splits["val"]}), device)
    return min(pack.run_epoch() for _ in range(2)) / math.ceil(len(rows) / learners[0].training.batch_size)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
