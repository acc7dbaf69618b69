"""Completes one trial from whatever its folder already holds. It knows nothing of Ray."""

import io
import json
import socket
import time
import warnings
from collections.abc import Callable
from functools import lru_cache, partial

import torch
from torch import Tensor

from orchestrator.execution.job import Context, Job, Watch
from orchestrator.folder.records import Calibration
from orchestrator.folder.sweep_folder import (
    CHECKPOINT,
    HISTORY,
    LOGITS,
    WEIGHTS,
    SweepFolder,
    calibrator_file,
    trial_file,
)
from trainables import peers
from trainables.calibrators.temperature import TemperatureScaling
from trainables.data.base import Data
from trainables.data.cache import load_data
from trainables.errors import InputError
from trainables.metrics import evaluate
from trainables.scores import CALIBRATION_ERRORS
from trainables.tensor_files import from_bytes, to_bytes
from trainables.training.scoring import Fitted, needs_features, score
from trainables.training.trainer import Predictions, Trainer

WATCHED = "pruning_cost"
_WORK_PER_CHECKPOINT = 50
"""Unless an interval is set, train this many times as long as the last checkpoint took: under 2% overhead."""


def worker_device(cpus: int, gpus: float) -> torch.device:
    """Ray shows a lone worker only its own GPU, and Ray Train makes each worker's the current one."""
    torch.set_num_threads(cpus)
    if gpus and torch.cuda.is_available():
        torch.backends.cudnn.benchmark = True
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


@lru_cache(maxsize=1)
def attach(context_json: str, device: torch.device) -> tuple[SweepFolder, Data]:
    """Check this node's view of the storage and the data. A reused actor does so only once."""
    context = Context.model_validate_json(context_json)
    for plugin in context.plugins:
        plugin.load()
    folder = SweepFolder(context.url)
    try:
        shared = folder.identity().id == context.sweep_id
    except InputError:
        shared = False
    if not shared:
        raise InputError(f"This node does not see {context.url}. Use a shared folder or an s3:// address for --out.")
    data = load_data(context.data)
    if data.info.fingerprint != context.fingerprint:
        raise InputError("This node's copy of the data differs from the driver's. Give every node the same files.")
    return folder, data.resident_on(device)


class Trial:
    """Under DDP every worker runs this in step, and the first one writes."""

    def __init__(self, job: Job, device: torch.device, report: Callable[[int], None]) -> None:
        self._job, self._device, self._report = job, device, report
        self._record = job.record
        self._folder, self._data = attach(job.context.model_dump_json(), device)

    def run(self) -> None:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("ignore")
            warnings.filterwarnings("always", category=UserWarning, module="trainables|peacock_plugin")
            outcome = self._score()
        if outcome is None:
            return
        logits, results = outcome
        self._write_tensors(LOGITS, logits)
        calibrations = dict(self._record.calibrations)
        for result in results:
            tensors = {f"state:{name}": value for name, value in result.state.items()}
            tensors |= {f"logits:{split}": value for split, value in result.logits.items()}
            if tensors:
                self._write_tensors(calibrator_file(result.part.name), tensors)
            calibrations[result.part.name] = Calibration(part=result.part, scores=result.scores, error=result.error)
        notes = tuple(dict.fromkeys([*self._record.warnings, *(str(warning.message) for warning in caught)]))
        if peers.rank() == 0:
            update = {"status": "finished", "calibrations": calibrations, "warnings": notes}
            self._folder.save_record(self._record.model_copy(update=update))
            self._folder.store.delete(trial_file(self._record.key, CHECKPOINT))

    def _score(self) -> tuple[dict[str, Tensor], list[Fitted]] | None:
        """Do the least that gives the missing scores: use saved logits, else saved weights, else train."""
        spec, names = self._record.spec, [name for name in self._data.splits if name != "train"]
        missing = self._record.lacking(self._job.calibrators)
        if self._record.status == "finished" and not needs_features(missing) and (saved := self._read_tensors(LOGITS)):
            return score(
                lambda n: [Predictions(saved[n], self._data.targets(n), None)],
                names,
                missing,
                spec.seed,
                self._device,
            )

        trainer = Trainer(spec, self._data, self._device, self._job.context.loaders)
        weights = self._read_tensors(WEIGHTS)
        if weights and len(self._folder.history(self._record.key)) == spec.training.epochs:
            trainer.model.load_state_dict(weights)
        elif self._train(trainer):
            self._write_tensors(WEIGHTS, trainer.model.state_dict())
            # Scores of earlier weights must not stand beside these: training on a GPU is not repeatable.
            place = f"{peers.world_size()} x {self._device.type} on {socket.gethostname()}"
            self._record = self._record.model_copy(update={"calibrations": {}, "ran_on": place})
            missing = list(self._job.calibrators)
        else:
            return None
        predict = partial(trainer.predict_in_chunks, with_features=needs_features(missing))
        return score(predict, names, missing, spec.seed, self._device)

    def _train(self, trainer: Trainer) -> bool:
        """False if the driver pruned the trial."""
        self._restore(trainer)
        watch, interval = self._job.watch, self._job.context.checkpoint_seconds
        due = reported = time.monotonic()
        while not trainer.finished:
            row = trainer.run_epoch()
            epoch = len(trainer.history)
            judged = watch is not None and epoch in watch.epochs
            if watch and judged:
                row[WATCHED] = _pruning_cost(trainer, watch)
            now = time.monotonic()
            # The first worker's clock decides for all of them.
            checkpoint, report = peers.collect((now >= due, now >= reported + 1))[0]
            if checkpoint or judged or trainer.finished:
                self._checkpoint(trainer)
                spent = time.monotonic() - now
                due = now + spent + (spent * _WORK_PER_CHECKPOINT if interval is None else interval)
            if report or judged:
                self._report(epoch)
                reported = now
            if watch and not trainer.finished and peers.collect(self._is_pruned())[0]:
                return False
        return True

    def _is_pruned(self) -> bool:
        record = self._folder.record(self._record.key)
        return record is not None and record.status == "pruned"

    def _restore(self, trainer: Trainer) -> None:
        content = self._folder.store.read(trial_file(self._record.key, CHECKPOINT))
        if content is None:
            return
        try:
            state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        except Exception:  # a cut or garbled archive fails in many ways
            note = "A damaged checkpoint was ignored, and its trial started again."
            self._record = self._record.model_copy(update={"warnings": (*self._record.warnings, note)})
            return
        trainer.load_state_dict(state)
        self._write(HISTORY, json.dumps(trainer.history).encode())

    def _checkpoint(self, trainer: Trainer) -> None:
        if peers.rank() == 0:
            torch.save(trainer.state_dict(), buffer := io.BytesIO())
            self._write(CHECKPOINT, buffer.getvalue())
            self._write(HISTORY, json.dumps(trainer.history).encode())

    def _write(self, name: str, content: bytes) -> None:
        if peers.rank() == 0:
            self._folder.store.write(trial_file(self._record.key, name), content)

    def _write_tensors(self, name: str, tensors: dict[str, Tensor]) -> None:
        if peers.rank() == 0:
            self._write(name, to_bytes(tensors))

    def _read_tensors(self, name: str) -> dict[str, Tensor]:
        return from_bytes(self._folder.store.read(trial_file(self._record.key, name)))


def _pruning_cost(trainer: Trainer, watch: Watch) -> float:
    """The first objective after temperature scaling, which a half-trained focal model needs to be judged fairly.

    NLL stands in for a calibration error, which cannot see that a model is failing to learn.
    """
    objective = watch.objective
    if objective.metrics[0] in CALIBRATION_ERRORS:
        objective = objective.model_copy(update={"metrics": ("nll",)})
    calib, held_out = trainer.predict("calib"), trainer.predict(objective.split)
    calibrator = TemperatureScaling()
    calibrator.fit(calib.logits, calib.labels)
    return objective.costs({objective.split: evaluate(calibrator(held_out.logits), held_out.labels)})[0]
