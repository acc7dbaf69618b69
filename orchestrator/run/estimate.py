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
from orchestrator.run.encode import Encoding
from orchestrator.run.plan import Launch
from orchestrator.store.folder import features_file
from orchestrator.store.opening import check_compatible
from orchestrator.store.records import Stage
from orchestrator.store.retention import brief_splits
from orchestrator.terminal import format_table, say
from search_spaces.space import trained_variants
from trainables.calibrators.base import Calibrator
from trainables.calibrators.fitting import fit_calibrator, needs_features
from trainables.calibrators.predictions import Predictions
from trainables.data.base import Split
from trainables.data.cache import load_data
from trainables.learners.training.trainer import Trainer
from trainables.learners.trial import TrialSpec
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
    scoring_seconds: float
    weight_bytes: int


def dry_run(launch: Launch) -> str:
    settings = launch.settings
    info = launch.data.info
    records = launch.folder.records()
    check_compatible(launch.folder, records, settings, launch.setup)
    rows = []
    for variant in launch.variants:
        for seed in settings.seeds_of("sweep"):
            key = variant.spec(launch.setup, seed, launch.branch).key()
            rows.append([key, variant.name, str(seed), records[key].status if key in records else "new"])
    if launch.study.samples:
        own = (r.spec for r in records.values() if (r.study, r.stage) == (launch.study.name, "sweep"))
        found = [records[key] for key in trained_variants(own, launch.setup) if key not in {row[0] for row in rows}]
        rows += [[record.key, record.method, str(record.spec.seed), record.status] for record in found]
    total = max(len(rows), settings.search.trials) if launch.study.samples else len(rows)
    done = sum(row[3] == "finished" or (row[3] == "pruned" and launch.study.samples) for row in rows)
    finished = Counter(r.stage for r in records.values() if r.status == "finished" and done == total)
    final = max(0, launch.sizes["final"] - finished["final"])
    extras = max(0, launch.sizes["extras"] - finished["extras"])
    screened = total - done if launch.branch else 0
    full = max(0, launch.sizes["sweep"] - finished["sweep"]) if launch.branch else total - done

    calibrators = launch.calibrators("sweep")
    with tempfile.TemporaryDirectory() as scratch, executor_for(settings.run, Path(scratch, "log"), say) as executor:
        allocation = executor.allocation()
        cost = trial_cost(launch, executor)
        encoding = _encoding_estimate(launch, executor)

    each = cost.training_seconds / allocation.workers + cost.scoring_seconds
    trials: dict[Stage, int] = {"screen": screened, "sweep": full, "extras": extras, "final": final}
    seconds = sum(stage_seconds(launch, trials, cost, allocation).values())
    brief = brief_splits(info)
    brief_rows = sum(map(info.rows, brief))
    logit_bytes = 4 * len(info.classes) * sum(info.rows(name) for name in info.sizes if name not in ("train", *brief))
    trial_bytes = logit_bytes * (1 + sum(needs_features([part]) for part in calibrators))
    trial_bytes += 4 * len(Outcomes._fields) * brief_rows * len(calibrators)
    trial_bytes += settings.training.epochs * _LOGGED_VALUES_PER_EPOCH * _BYTES_PER_LOGGED_VALUE
    weights = min((full + extras) * cost.weight_bytes, settings.run.keep_weights_mb * 1e6)
    for_final = final * (cost.weight_bytes + 4 * len(info.classes) * brief_rows)
    work = f"screen; then up to {full} in full" if launch.branch else "train"
    work += f"; then {extras} with {', '.join(launch.extras)}" if extras else ""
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


def trial_cost(launch: Launch, executor: Executor) -> Cost:
    by_size = sorted(launch.variants, key=lambda variant: len(variant.recipe.parts))
    specs = [variant.spec(launch.setup, 0) for variant in (by_size[0], by_size[-1])]
    allocation = executor.allocation()
    calibrators = launch.calibrators("sweep")
    return executor.call(measure, launch.context(""), specs, calibrators, allocation.cpus, allocation.gpus)


def stage_seconds(
    launch: Launch, trials: Mapping[Stage, int], cost: Cost, allocation: Allocation
) -> dict[Stage, float]:
    settings = launch.settings
    training = cost.training_seconds / allocation.workers
    rounds = {stage: math.ceil(count / allocation.concurrency) for stage, count in trials.items()}
    seconds = {stage: count * (training + cost.scoring_seconds) for stage, count in rounds.items()}
    if trials["screen"]:
        trunks = math.ceil(settings.seeds / allocation.concurrency)
        seconds["screen"] -= (rounds["screen"] - trunks) * training * launch.branch / settings.training.epochs
    return seconds


def _encoding_estimate(launch: Launch, executor: Executor) -> list[str]:
    if launch.stage is None or launch.folder.store.exists(features_file(launch.stage.features.fingerprint)):
        return []
    encoding = Encoding(launch.stage, launch.inputs, launch.settings.training)
    lines = [
        f"Before that, encoding {counted(encoding.missing, 'input')} takes {duration(encoding.seconds(executor))}."
    ]
    if launch.settings.tune.weight_decays:
        lines.append("The weight decay is tuned then too, which changes the trials' keys.")
    return lines + (["Fine-tuning is not counted."] if launch.settings.finetune.enabled else [])


def measure(context: Context, specs: Sequence[TrialSpec], calibrators: Sequence[Part], cpus: int, gpus: float) -> Cost:
    """Time a few real steps of each spec, a few batches of prediction, and the calibrators on noise."""
    context.load_code()
    device = worker_device(cpus, gpus)
    inputs = load_data(context.data)
    data = (context.stage.stand_in(inputs) if context.stage else inputs).resident_on(device)
    sizes = data.info.sizes
    training = specs[0].training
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
        trainers = [Trainer(spec, data, device, context.loaders) for spec in specs]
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
        step = fmean(map(step_seconds, trainers))
    epoch = step * sizes["train"] / min(sizes["train"], training.step_size) * max(1, data.info.folds) + per_example * (
        sizes["val"] + sizes["calib"]
    )
    scored = sum(size for name, size in sizes.items() if name != "train")
    return Cost(
        epoch * training.epochs,
        fitting + scored * (per_example + per_score * len(calibrators)),
        sum(tensor.nbytes for tensor in trainers[0].model.state_dict().values()),
    )


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
