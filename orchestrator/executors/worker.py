"""Completes one trial from whatever its folder already holds. It knows nothing of Ray."""

import io
import json
import socket
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from orchestrator.executors.base import Context, Job, Watch
from orchestrator.executors.node import load_inputs, open_sweep, with_backbone
from orchestrator.executors.scores import own_warnings, store_scores
from orchestrator.store.folder import (
    CHECKPOINT,
    HISTORY,
    LOGITS,
    WEIGHTS,
    trial_file,
)
from orchestrator.store.records import Calibration
from orchestrator.store.retention import brief_splits
from trainables.calibrators.base import Calibrator
from trainables.calibrators.fitting import needs_features
from trainables.calibrators.predictions import Predictions
from trainables.calibrators.temperature import TemperatureScaling
from trainables.contest.calibrating import Fitted, score
from trainables.learners.base import Fitting
from trainables.learners.network import FineTuning
from trainables.learners.training.trainer import Trainer
from trainables.metrics.evaluation import score_logits
from trainables.metrics.names import Scores
from trainables.parts.part import Part
from trainables.support import distributed
from trainables.support.hardware import device_name
from trainables.support.tensor_files import from_bytes, to_bytes

WATCHED = "pruning_cost"
_WORK_PER_CHECKPOINT = 50
"""Unless an interval is set, train this many times as long as the last checkpoint took: under 2% overhead."""
_FIRST_CHECKPOINT_SECONDS = 1


class Worker:
    """Under DDP every worker runs this in step, and the first one writes."""

    def __init__(self, job: Job, context: Context, device: torch.device, report: Callable[[int], None]) -> None:
        self._job = job
        self._context = context
        self._device = device
        self._report = report
        self._record = job.record
        self._folder, self._data = open_sweep(context, device)

    def run(self) -> None:
        with own_warnings() as caught:
            outcome = self._score()
        if outcome and distributed.rank() == 0:
            store_scores(self._folder, self._record, *outcome, caught)
            self._folder.store.delete(trial_file(self._record.key, CHECKPOINT))

    def _score(self) -> tuple[dict[str, Tensor], list[Fitted]] | None:
        """Do the least that gives the missing scores: use saved logits, else saved weights, else train."""
        spec = self._record.spec
        names = [name for name in self._data.splits if name != "train"]
        missing = self._record.lacking(self._job.calibrators)
        saved = self._read_tensors(LOGITS) if self._record.status == "finished" and not needs_features(missing) else {}
        brief = brief_splits(self._data.info)
        needed = {split for part in missing for split in Calibrator.named(part.name).fitted_on}
        if saved and saved.keys() >= needed | set(brief).intersection(names):
            return score(
                lambda n: [Predictions(saved[n], self._data.targets(n), None)],
                [name for name in names if name in saved],
                missing,
                self._data.info.classes,
                spec.seed,
                self._device,
                brief,
                self._data.sources,
            )

        fitting = self._start()
        weights = {} if self._data.info.folds else self._read_tensors(WEIGHTS)  # the folds' weights are not kept
        if weights and len(self._folder.history(self._record.key)) == spec.learner.epochs:
            fitting.restore(weights)
        elif self._train(fitting):
            self._write_tensors(WEIGHTS, fitting.model.state_dict())
            self._write_history(fitting)
            # Scores of earlier weights must not stand beside these: training on a GPU is not repeatable.
            place = f"{distributed.world_size()} x {device_name(self._device)} on {socket.gethostname()}"
            self._record = self._record.model_copy(update={"calibrations": {}, "ran_on": place})
            missing = list(self._job.calibrators)
        else:
            return None
        predict = partial(fitting.predict_in_chunks, with_features=needs_features(missing))
        logits, results = score(
            predict, names, missing, self._data.info.classes, spec.seed, self._device, brief, self._data.sources
        )
        for result in results:
            if needs_features([result.part]):
                result.doubt = result.doubt or fitting.doubt_of_features
        return logits, results

    def _start(self) -> Fitting:
        learner, seed = self._record.spec.learner, self._record.spec.seed
        context = self._context
        if not isinstance(learner, FineTuning):
            return learner.start(self._data, seed, self._device, context.loaders, context.compiled)
        assert context.stage and self._job.head
        inputs = load_inputs(context).resident_on(self._device)
        network = with_backbone(self._folder, context.stage, inputs.info, learner.model, self._job.head)
        return Trainer(learner, inputs, seed, self._device, context.loaders, context.compiled, network)

    def _train(self, fitting: Fitting) -> bool:
        """False if it stops short: at a pause, or because the driver pruned it."""
        self._restore(fitting)
        watch = self._job.watch
        interval = self._context.checkpoint_seconds
        reported = time.monotonic()
        due = reported + (_FIRST_CHECKPOINT_SECONDS if interval is None else 0)
        while not fitting.finished:
            if watch and watch.pause_at and len(fitting.history) >= watch.pause_at:
                self._pause(fitting, watch)
                return False
            row = fitting.run_epoch()
            epoch = len(fitting.history)
            judged = watch is not None and epoch in watch.epochs
            if watch and judged:
                row[WATCHED] = watch.cost(self._interim_scores(fitting, watch))
            now = time.monotonic()
            # The first worker's clock decides for all of them.
            checkpoint, report = distributed.collect((now >= due, now >= reported + 1))[0]
            if (checkpoint or judged) and not fitting.finished:
                self._checkpoint(fitting)
                spent = time.monotonic() - now
                due = now + spent + (spent * _WORK_PER_CHECKPOINT if interval is None else interval)
            if report or judged:
                self._report(epoch)
                reported = now
            if watch and watch.epochs and not fitting.finished and distributed.collect(self._is_pruned())[0]:
                return False
        return True

    def _pause(self, fitting: Fitting, watch: Watch) -> None:
        scores = self._interim_scores(fitting, watch)
        self._checkpoint(fitting)
        if distributed.rank() == 0:
            calibration = Calibration(part=Part.of(TemperatureScaling, {}), scores=scores)
            self._folder.save_record(self._record.model_copy(update={"calibrations": {"temperature": calibration}}))

    def _interim_scores(self, fitting: Fitting, watch: Watch) -> Scores:
        """After temperature scaling, which a half-trained focal model needs to be judged fairly.

        Only the splits that choices are made on are scored, so there is no test result that could be quoted.
        """
        calibrator = TemperatureScaling()
        calibrator.fit_splits([fitting.predict("calib")])
        held_out = {split: fitting.predict(split) for split in watch.objective.weights}
        return {
            split: score_logits(calibrator(own.logits), own.labels, self._data.sources(split))
            for split, own in held_out.items()
        }

    def _is_pruned(self) -> bool:
        record = self._folder.record(self._record.key)
        return record is not None and record.status == "pruned"

    def _restore(self, fitting: Fitting) -> None:
        content = self._folder.store.read(trial_file(self._record.key, CHECKPOINT))
        if content is None:
            return
        try:
            state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        except Exception:  # a cut or garbled archive fails in many ways
            note = "A damaged checkpoint was ignored, and its trial started again."
            self._record = self._record.model_copy(update={"warnings": (*self._record.warnings, note)})
            return
        fitting.load_state_dict(state)
        self._write_history(fitting)

    def _checkpoint(self, fitting: Fitting) -> None:
        if distributed.rank() == 0:
            torch.save(fitting.state_dict(), buffer := io.BytesIO())
            self._write(CHECKPOINT, buffer.getvalue())
        self._write_history(fitting)

    def _write_history(self, fitting: Fitting) -> None:
        self._write(HISTORY, json.dumps(fitting.history).encode())

    def _write(self, name: str, content: bytes) -> None:
        if distributed.rank() == 0:
            self._folder.store.write(trial_file(self._record.key, name), content)

    def _write_tensors(self, name: str, tensors: dict[str, Tensor]) -> None:
        if distributed.rank() == 0:
            self._write(name, to_bytes(tensors))

    def _read_tensors(self, name: str) -> dict[str, Tensor]:
        return from_bytes(self._folder.store.read(trial_file(self._record.key, name)))
