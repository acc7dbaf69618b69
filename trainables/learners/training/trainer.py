"""The training loop. It runs alike on a CPU or a GPU, alone or as one of several DDP workers."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from trainables.calibrators.base import Predictions
from trainables.criterion.loss import adapts, build_loss
from trainables.data.base import Data, read_ahead
from trainables.errors import Diverged
from trainables.learners.base import Fitting
from trainables.learners.network import NetworkLearner
from trainables.learners.training.averaging import WeightAverage
from trainables.learners.training.batches import Step, batch_count, epoch_steps, upload
from trainables.learners.training.optimising import load_state, optimizer_for, plain_state, schedule_for
from trainables.metrics.evaluation import Scorer, score_logits
from trainables.metrics.names import COMPARED
from trainables.networks.base import Network, build_network
from trainables.networks.classifier import Classifier, Normaliser, examine, unused_parameters
from trainables.networks.output_layer import evaluating
from trainables.support import distributed
from trainables.support.distributed import synchronised
from trainables.support.seeding import derive, seeded

_BATCHES_PER_CHUNK = 64


class Trainer(Fitting):
    """Initial weights, batch order and augmentation depend on the seed alone, so methods are paired."""

    def __init__(
        self,
        learner: NetworkLearner,
        data: Data,
        seed: int,
        device: torch.device,
        loaders: int = 0,
        compiled: bool = False,
        network: nn.Module | None = None,
    ) -> None:
        """A ``network`` is trained in place of a new one."""
        self.learner = learner
        self.training = training = learner.training
        self.seed = seed
        self._adapts = adapts(learner.recipe)
        self.data = data
        self.device = device
        self._loaders = loaders
        with seeded(seed, "model"):
            model = build_network(learner.model, data.info) if network is None else network
            anatomy = examine(model, data.info, rows := data.splits["train"].read(torch.arange(2)).cpu())
        if training.layers == "last":
            assert anatomy.head is not None
            model.requires_grad_(False).get_submodule(anatomy.head).requires_grad_()
        if distributed.world_size() > 1 and device.type == "cuda":
            model = synchronised(model)
        self.model = model.to(device)
        self._normalise = Normaliser(data.info, anatomy.channels_last).to(device)
        self._replica: nn.Module = self.model
        if distributed.world_size() > 1:
            device_ids = [device] if device.type == "cuda" else None
            with evaluating(self.model):  # DDP would wait for the gradient of a weight such as DINOv2's mask token
                unused = unused_parameters(self.model, self.model(self._normalise(rows.to(device))))
            may_branch = Network.named(learner.model.name)(**learner.model.options).is_users
            self._replica = DistributedDataParallel(
                self.model, device_ids, find_unused_parameters=may_branch or bool(unused)
            )
            self._replica.broadcast_buffers = False  # as an argument, it has another name in each version of PyTorch
        # PyTorch caches compiled code by the network's structure, so a process compiles only for its first trial.
        self._compiled = torch.compile(self._replica, dynamic=False) if compiled else self._replica
        self.criterion = build_loss(learner.recipe, data.info.class_counts, seed).to(device)
        self._optimizer = optimizer_for(self.model, training)
        self._schedule = schedule_for(self._optimizer, training, batch_count(len(data.splits["train"]), training))
        steps = training.epochs * math.ceil(len(data.splits["train"]) / training.batch_size)
        self._average = WeightAverage(self.model, steps) if training.ema else None
        self._classifier = Classifier(self._normalise, self.model, anatomy.head, training.mirrors(data.info))
        self.history = []
        self._best: dict[str, Tensor] = {}

    @property
    def finished(self) -> bool:
        return len(self.history) >= self.training.epochs

    @property
    def models(self) -> list[nn.Module]:
        """Its own, and then those of any folds."""
        return [self.model]

    @property
    def _classifiers(self) -> list[Classifier]:
        return [self._classifier]

    def steps(self, augmented: bool = True) -> Iterator[Step]:
        """The next epoch's batches."""
        return epoch_steps(
            self.data, self.training, self.seed, len(self.history), self.device, self._loaders, augmented
        )

    def step(self, step: Step) -> None:
        """One update, or a micro-batch's part of one. It reads no value back from the device."""
        is_full = sum(step.shard_sizes) == self.training.step_size  # an odd last batch is not worth compiling
        if step.is_first:
            self._optimizer.zero_grad()
        replica = self._replica
        with replica.no_sync() if isinstance(replica, DistributedDataParallel) and not step.is_last else nullcontext():
            with torch.autocast(self.device.type, torch.bfloat16, self.training.precision == "bfloat16"):
                inputs = self._normalise(step.inputs)
                network = self._compiled if is_full else replica
                loss = self.criterion(network, inputs, step.labels, shard_sizes=step.shard_sizes)
            (loss if step.share == 1 else loss * step.share).backward()
        if not step.is_last:
            return
        if self.training.clip_norm:
            nn.utils.clip_grad_norm_(self.model.parameters(), self.training.clip_norm)
        self._optimizer.step()
        if self._average:
            self._average.update()

    def run_epoch(self) -> dict[str, float]:
        """Train for an epoch, adapt the loss on ``calib``, score ``val``, and add the row to ``history``."""
        epoch = len(self.history)
        started = time.perf_counter()
        lr = self._train_epoch()
        calib = self._predict_unmirrored("calib") if self._adapts else None
        report = self._end_epoch(calib)
        check_finite(report["loss/total"], epoch + 1)
        seconds = time.perf_counter() - started
        val = self._predict_unmirrored("val")
        scores = val_scores(val.logits, val.labels, is_last=epoch + 1 == self.training.epochs)
        self.history.append({"epoch": epoch + 1, "lr": lr, "seconds": seconds, **report, **scores})
        self._after_scores(self.history[-1])
        if self.training.keep == "best_accuracy":
            self._keep_best()
        return self.history[-1]

    def restore(self, weights: Mapping[str, Tensor]) -> None:
        self.model.load_state_dict(weights)

    def predict_in_chunks(self, name: str, with_features: bool = False) -> Iterator[Predictions]:
        batch_size = self.training.step_size
        for rows in torch.arange(len(self.data.splits[name])).split(_BATCHES_PER_CHUNK * batch_size):
            chunk = self._predict(name, rows, with_features)
            if not chunk.logits.isfinite().all():
                raise logits_diverged(name)
            yield chunk

    def state_dict(self) -> dict[str, Any]:
        """All state between epochs. Batches and dropout follow from the epoch, and the schedule from the history."""
        parts: dict[str, Any] = {"model": self.model, "criterion": self.criterion}
        if self._average:
            parts["average"] = self._average
        return {
            "history": self.history,
            "best": self._best,
            "optimizer": plain_state(self._optimizer),
            **{name: part.state_dict() for name, part in parts.items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.criterion.load_state_dict(state["criterion"])
        if self._average:
            self._average.load_state_dict(state["average"])
        self._schedule.restore(state["history"])
        load_state(self._optimizer, state["optimizer"])
        self.history = list(state["history"])
        self._best = state["best"]

    def _train_epoch(self) -> float:
        """Returns the learning rate of its first batch."""
        epoch = len(self.history)
        torch.manual_seed(derive(self.seed, "dropout", epoch, distributed.rank()))
        self.model.train()
        rates: list[float] = []
        for step in self.steps():
            if step.is_first:
                self._schedule.before_batch(epoch, len(rates))
                rates.append(self._schedule.lr)
            self.step(step)
            if step.is_last:
                self._schedule.after_batch()
        if self._average and epoch + 1 == self.training.epochs:
            self._average.apply_to(self.model, (self._normalise(step.inputs) for step in self.steps(augmented=False)))
        distributed.share_buffers(self.model)
        return rates[0]

    def _after_scores(self, row: dict[str, float]) -> None:
        self._schedule.after_epoch(row)

    def _predict_unmirrored(self, name: str) -> Predictions:
        """Between epochs, so that mirroring neither slows the training nor changes it."""
        for classifier in self._classifiers:
            classifier.mirrored = False
        try:
            return self.predict(name)
        finally:
            for classifier in self._classifiers:
                classifier.mirrored = self.training.mirrors(self.data.info)

    def _end_epoch(self, calib: Predictions | None) -> dict[str, float]:
        return self.criterion.end_epoch(calib.logits, calib.labels) if calib else self.criterion.end_epoch()

    @torch.no_grad()
    def _predict(self, name: str, rows: Tensor, with_features: bool) -> Predictions:
        """Workers take whole batches in turn, so each example is scored once, whatever their number."""
        split = self.data.splits[name]
        stride = self.data.info.pixel_stride
        batches = rows.split(self.training.step_size)[distributed.rank() :: distributed.world_size()]
        logits: list[Tensor] = []
        features: list[Tensor] = []
        self.model.eval()
        for batch, inputs in zip(batches, read_ahead(split, batches, self._loaders), strict=True):
            # Never in bfloat16, nor in cuDNN's shorter float32: the scores are those of the model that ships.
            with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                outputs, hidden = self._classifier(upload(inputs, self.device), with_features)
            if hidden is not None:
                features.append(hidden.float().cpu())
            if split.labels.ndim > 1:
                masks = split.labels[batch, ::stride, ::stride].to(self.device)
                outputs = outputs[..., ::stride, ::stride].movedim(1, -1)[masks >= 0].cpu()
            logits.append(outputs.float())
        joined = _interleave([part.cpu() for part in logits])
        return Predictions(joined, self.data.targets(name, rows), _interleave(features) if with_features else None)

    def _keep_best(self) -> None:
        """Remember the first epoch with the best validation accuracy, and end the training on its weights."""
        *earlier, latest = (row["val/accuracy"] for row in self.history)
        if latest > max(earlier, default=-1):
            self._best = {name: value.to("cpu", copy=True) for name, value in self.model.state_dict().items()}
        if self.finished:
            self.model.load_state_dict(self._best)


def val_scores(logits: Tensor, labels: Tensor, is_last: bool) -> dict[str, float]:
    """For a row of the history. Only the last has every metric, which would take as long as a small network's epoch."""
    if is_last:
        return {f"val/{name}": value for name, value in score_logits(logits, labels).items()}
    scorer = Scorer.of(logits, labels, COMPARED)
    return {f"val/{name}": float(scorer.score(name)) for name in COMPARED}


def check_finite(loss: float, epoch: int) -> None:
    if not math.isfinite(loss):
        raise Diverged(f"The loss became {loss} in epoch {epoch}. Lower training.lr.")


def logits_diverged(split: str) -> Diverged:
    return Diverged(f"The logits on {split} are not finite. Lower training.lr, or set training.clip_norm.")


def _interleave(own: list[Tensor]) -> Tensor:
    """Put all workers' batches back in order."""
    shares = distributed.collect(own)
    return torch.cat([share[turn] for turn in range(len(shares[0])) for share in shares if turn < len(share)])
