"""Runs a job: one trial alone, or a pack whose trials are then each completed as if they had been alone."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import torch

from orchestrator.executors.base import Context, Job, classify
from orchestrator.executors.node import open_sweep
from orchestrator.executors.scores import own_warnings
from orchestrator.executors.worker import Worker
from orchestrator.store.folder import SweepFolder
from orchestrator.store.records import Record
from trainables.calibrators.base import Calibrator
from trainables.calibrators.fitting import fit_together
from trainables.criterion.loss import build_loss
from trainables.errors import Diverged
from trainables.learners.network import NetworkLearner
from trainables.learners.training.pack import Pack
from trainables.parts.part import Part


def run_job(job: Job, context: Context, device: torch.device, report: Callable[[int], None]) -> None:
    if job.pack:
        _run_pack(job, context, device, report)
    else:
        Worker(job.records[0], job, context, device).run(report)


def _run_pack(job: Job, context: Context, device: torch.device, report: Callable[[int], None]) -> None:
    """It takes no checkpoints, since only networks that train quickly are packed."""
    folder, data = open_sweep(context, device)
    learners = list(dict.fromkeys(trial.learner for trial in job.pack if isinstance(trial.learner, NetworkLearner)))
    seeds = sorted({trial.seed for trial in job.pack})
    with own_warnings():  # each trial's are raised again below, for its own record
        pack = Pack(learners, seeds, data, device)
    pause_at = job.watch and job.watch.pause_at
    reported = time.monotonic()
    while pack.epochs < (pause_at or learners[0].epochs):
        pack.run_epoch()
        if time.monotonic() >= reported + 1:
            report(pack.epochs)
            reported = time.monotonic()
    for seed in seeds:
        fitted = {} if pause_at else _fitted_together(pack, seed, job.calibrators, device)
        for record in (record for record in job.records if record.spec.seed == seed):
            worker = Worker(record, job, context, device)
            with own_warnings() as caught, _failing_alone(record, folder):
                trainer = pack.trainer(record.spec.learner, seed)
                if job.watch and pause_at:
                    worker.pause(trainer, job.watch)
                else:
                    build_loss(record.spec.learner.recipe, data.info.class_counts)  # for its warnings
                    worker.complete(trainer, fitted[pack.learners.index(record.spec.learner)], caught)


def _fitted_together(
    pack: Pack, seed: int, parts: Sequence[Part], device: torch.device
) -> dict[int, dict[str, Calibrator]]:
    """For each of the pack's learners, the calibrators that can be fitted in a pack too."""
    fitted: dict[int, dict[str, Calibrator]] = {number: {} for number in range(len(pack.learners))}
    for part in (part for part in parts if Calibrator.named(part.name).packs):
        evidence = {}
        for number, learner in enumerate(pack.learners):
            with suppress(Diverged):
                evidence[number] = pack.trainer(learner, seed).predict("calib", with_features=True)
        for number, calibrator in zip(evidence, fit_together(part, list(evidence.values()), seed, device), strict=True):
            fitted[number][part.name] = calibrator
    return fitted


@contextmanager
def _failing_alone(record: Record, folder: SweepFolder) -> Iterator[None]:
    try:
        yield
    except Diverged as error:
        failures = (*record.failures, classify(error))
        folder.save_record(record.model_copy(update={"status": "failed", "failures": failures}))
