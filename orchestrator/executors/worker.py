"""Completes one trial from whatever its folder already holds. It knows nothing of Ray."""

import io
import json
import socket
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from types import MappingProxyType

import torch
from torch import Tensor

from orchestrator.executors.base import Context, Job, Watch
from orchestrator.executors.node import load_inputs, open_sweep, with_backbone
from orchestrator.executors.scores import Warnings, own_warnings, store_scores
from orchestrator.store.folder import (
    CHECKPOINT,
    HISTORY,
    LOGITS,
    WEIGHTS,
    trial_file,
)
from orchestrator.store.records import Calibration, Record
from orchestrator.store.retention import brief_splits
from trainables.calibrators.base import Calibrator, Predictions
from trainables.calibrators.fitting import needs_features
from trainables.calibrators.temperature import TemperatureScaling
from trainables.contest.calibrating import score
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

    def __init__(self, record: Record, job: Job, context: Context, device: torch.device) -> None:
        self._record = record
        self._job = job
        self._context = context
        self._device = device
        self._folder, self._data = open_sweep(context, device)

    def run(self, report: Callable[[int], None]) -> None:
        """Do the least that gives the missing scores: use saved logits, else saved weights, else train."""
        missing = self._record.lacking(self._job.calibrators)
        with own_warnings() as caught:
            if saved := self._saved_logits(missing):
                self._score(
                    lambda name: [Predictions(saved[name], self._data.targets(name), None)], saved, missing, caught
                )
                return
            fitting = self._start()
            weights = {} if self._data.info.folds else self._read_tensors(WEIGHTS)  # the folds' weights are not kept
            if weights and len(self._folder.history(self._record.key)) == self._record.spec.learner.epochs:
                fitting.restore(weights)
                self._score_model(fitting, missing, {}, caught)
            elif self._train(fitting, report):
                self.complete(fitting, {}, caught)

    def complete(self, fitting: Fitting, fitted: Mapping[str, Calibrator], caught: Warnings) -> None:
        """Save and score a model that has just been trained. Of its calibrators, some may be ``fitted`` already."""
        self._write_tensors(WEIGHTS, weights := fitting.model.state_dict())
        self._write_history(fitting)
        # Scores of earlier weights must not stand beside these: training on a GPU is not repeatable.
        place = f"{distributed.world_size()} x {device_name(self._device)} on {socket.gethostname()}"
        size = sum(tensor.nbytes for tensor in weights.values())
        self._record = self._record.model_copy(update={"calibrations": {}, "ran_on": place, "size": size})
        self._score_model(fitting, self._job.calibrators, fitted, caught)

    def pause(self, fitting: Fitting, watch: Watch) -> None:
        scores = self._interim_scores(fitting, watch)
        self._write_history(fitting)
        if distributed.rank() == 0:
            calibration = Calibration(part=Part.of(TemperatureScaling, {}), scores=scores)
            changes = {"calibrations": {"temperature": calibration}, "pack": ()}
            self._folder.save_record(self._record.model_copy(update=changes))

    def _saved_logits(self, missing: Sequence[Part]) -> dict[str, Tensor]:
        """Empty unless they are all that the ``missing`` calibrators need."""
        if self._record.status != "finished" or needs_features(missing):
            return {}
        saved = self._read_tensors(LOGITS)
        needed = {split for part in missing for split in Calibrator.named(part.name).fitted_on}
        return saved if saved.keys() >= needed.union(brief_splits(self._data.info)) else {}

    def _score_model(
        self, fitting: Fitting, parts: Sequence[Part], fitted: Mapping[str, Calibrator], caught: Warnings
    ) -> None:
        with_features = needs_features(parts)
        predict = partial(fitting.predict_in_chunks, with_features=with_features)
        self._score(
            predict, self._data.splits, parts, caught, fitted, fitting.doubt_of_features if with_features else None
        )

    def _score(
        self,
        predict: Callable[[str], Iterable[Predictions]],
        available: Collection[str],
        parts: Sequence[Part],
        caught: Warnings,
        fitted: Mapping[str, Calibrator] = MappingProxyType({}),
        doubt_of_features: str | None = None,
    ) -> None:
        data, seed = self._data, self._record.spec.seed
        names = [name for name in data.splits if name != "train" and name in available]
        brief = brief_splits(data.info)
        logits, results = score(
            predict, names, parts, data.info.classes, seed, self._device, brief, data.sources, fitted
        )
        for result in results:
            if needs_features([result.part]):
                result.doubt = result.doubt or doubt_of_features
        if distributed.rank() == 0:
            store_scores(self._folder, self._record, logits, results, caught)
            self._folder.store.delete(trial_file(self._record.key, CHECKPOINT))

    def _start(self) -> Fitting:
        learner, seed = self._record.spec.learner, self._record.spec.seed
        context = self._context
        data = load_inputs(context) if context.stage and learner.view == "inputs" else self._data
        if not isinstance(learner, FineTuning):
            return learner.start(data, seed, self._device, context.loaders, context.compiled)
        assert context.stage and self._job.head
        inputs = data.resident_on(self._device)
        network = with_backbone(self._folder, context.stage, inputs.info, learner.model, self._job.head)
        return Trainer(learner, inputs, seed, self._device, context.loaders, context.compiled, network)

    def _train(self, fitting: Fitting, report: Callable[[int], None]) -> bool:
        """False if it stops short: at a pause, or because the driver pruned it."""
        self._restore(fitting)
        watch = self._job.watch
        interval = self._context.checkpoint_seconds
        reported = time.monotonic()
        due = reported + (_FIRST_CHECKPOINT_SECONDS if interval is None else 0)
        while not fitting.finished:
            if watch and watch.pause_at and len(fitting.history) >= watch.pause_at:
                self._checkpoint(fitting)
                self.pause(fitting, watch)
                return False
            row = fitting.run_epoch()
            epoch = len(fitting.history)
            judged = watch is not None and epoch in watch.epochs
            if watch and judged:
                row[WATCHED] = watch.cost(self._interim_scores(fitting, watch))
            now = time.monotonic()
            # The first worker's clock decides for all of them.
            checkpoint, has_news = distributed.collect((now >= due, now >= reported + 1))[0]
            if (checkpoint or judged) and not fitting.finished:
                self._checkpoint(fitting)
                spent = time.monotonic() - now
                due = now + spent + (spent * _WORK_PER_CHECKPOINT if interval is None else interval)
            if has_news or judged:
                report(epoch)
                reported = now
            if watch and watch.epochs and not fitting.finished and distributed.collect(self._is_pruned())[0]:
                return False
        return True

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
