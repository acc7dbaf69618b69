"""Trains many small networks as one computation: learners x seeds x folds.

Each ends as it would alone, up to rounding. It has the same initial weights, batches, mixes and dropout masks, and no
value passes from one to another.
"""

import math
import time
from collections.abc import Hashable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from trainables.criterion.loss import build_loss
from trainables.criterion.packed import PackedLoss, can_pack, mixing_of
from trainables.data.base import Data
from trainables.data.info import DataInfo
from trainables.learners.base import Learner
from trainables.learners.network import FineTuning, NetworkLearner
from trainables.learners.training.averaging import WeightAverage
from trainables.learners.training.batches import batch_count, epoch_steps, upload
from trainables.learners.training.cross_fitting import Fits
from trainables.learners.training.optimising import Schedule, optimizer_for
from trainables.learners.training.trainer import Trainer, check_finite, logits_diverged, val_scores
from trainables.metrics.names import History
from trainables.networks.base import Network, build_network
from trainables.networks.classifier import Normaliser
from trainables.networks.packed import PackedNetwork
from trainables.support.seeding import derive, seeded


def pack_kind(learner: Learner, data: DataInfo) -> Hashable | None:
    """Learners of one kind can share a pack. ``None`` if it must be trained alone."""
    if not isinstance(learner, NetworkLearner) or isinstance(learner, FineTuning):
        return None
    if data.pixels or not Network.named(learner.model.name).packs:
        return None
    training = learner.training
    is_plain = (training.precision, training.keep, training.layers) == ("float32", "last", "all")
    if not is_plain or training.micro_batch or training.is_users or not can_pack(learner.recipe, data.class_counts):
        return None
    mixup = mixing_of(learner.recipe)
    return (
        learner.name,
        learner.model.identity,
        training.model_copy(update={"weight_decay": 0, "ema": False}),
        mixup and mixup.identity,
    )


def step_bytes(learner: NetworkLearner, data: Data) -> int:
    """What one more network adds to a pack's step, measured on a real one.

    That is its weights with their gradients and moments, and twice what the backward pass needs, for the gradients.
    """
    with seeded(0, "model"):
        network = build_network(learner.model, data.info)
        train = data.splits["train"]
        rows = torch.arange(min(len(train), learner.training.batch_size))
        inputs = Normaliser(data.info)(train.read(rows).cpu())
        saved: dict[int, int] = {}

        def note(tensor: Tensor) -> Tensor:
            if tensor.requires_grad:  # the others, such as the inputs, are shared
                saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            build_loss(learner.recipe, data.info.class_counts)(network, inputs, train.labels[rows].cpu())
    return 2 * sum(saved.values()) + 4 * sum(weight.nbytes for weight in network.parameters())


class Pack:
    """Every one of the ``learners``, which are of one kind, on every one of the ``seeds``."""

    def __init__(
        self, learners: Sequence[NetworkLearner], seeds: Sequence[int], data: Data, device: torch.device
    ) -> None:
        self.learners = learners
        self._seeds = seeds
        self._data = data
        self._device = device
        self._fits = Fits.of(learners[0], data)
        by_size: dict[int, list[_Run]] = {}
        for fit, own in enumerate(self._fits.data):
            by_size.setdefault(len(own.splits["train"]), []).extend(_Run(seed, fit, own) for seed in seeds)
        self._blocks = [_Block(learners, runs, device) for runs in by_size.values()]
        self._histories: dict[tuple[int, int], History] = {(n, s): [] for n in range(len(learners)) for s in seeds}
        self._trainer = learners[0].start(data, seeds[0], device)
        self.epochs = 0

    def run_epoch(self) -> float:
        """Returns one trial's share of the seconds. A trial that has diverged gets no more rows of history."""
        started = time.perf_counter()
        lr, *_ = [block.train_epoch(self.epochs) for block in self._blocks]
        calib = self._predict("calib") if self._blocks[0].criterion.adapts else None
        reports: dict[int, list[dict[str, float]]] = {}
        for block in self._blocks:
            own = None if calib is None else calib[[self._seeds.index(run.seed) for run in block.runs]]
            by_run = block.criterion.end_epoch(own, self._data.targets("calib"))
            reports |= {run.seed: report for run, report in zip(block.runs, by_run, strict=True) if run.fit == 0}
        shared = {"epoch": self.epochs + 1, "lr": lr, "seconds": (time.perf_counter() - started) / len(self._histories)}
        labels = self._data.targets("val")
        for seed, by_learner in zip(self._seeds, self._predict("val"), strict=True):
            for number, logits in enumerate(by_learner):
                history = self._histories[number, seed]
                if not history or "val/nll" in history[-1]:
                    history.append(shared | reports[seed][number])
                    if math.isfinite(history[-1]["loss/total"]) and logits.isfinite().all():
                        history[-1] |= val_scores(logits, labels, is_last=self.epochs + 1 == self.learners[0].epochs)
        self.epochs += 1
        return shared["seconds"]

    def trainer(self, learner: Learner, seed: int) -> Trainer:
        """One trial as it stands, to predict with until the next is asked for. Raises ``Diverged`` if it has."""
        number = self.learners.index(learner)
        history = self._histories[number, seed]
        check_finite(history[-1]["loss/total"], len(history))
        if "val/nll" not in history[-1]:
            raise logits_diverged("val")
        for block in self._blocks:
            for place, run in enumerate(block.runs):
                if run.seed == seed:
                    self._trainer.models[run.fit].load_state_dict(block.state_of(place, number))
        self._trainer.history = history
        return self._trainer

    @torch.no_grad()
    def _predict(self, name: str) -> Tensor:
        """Seeds x learners x rows x classes. With folds, each row comes from the fit that did not see it."""
        split = self._data.splits[name]
        logits = None
        for block in self._blocks:
            rows = [self._fits.rows(name, run.fit) for run in block.runs]
            if not any(map(len, rows)):
                continue
            chunks = pad_sequence(rows, batch_first=True).split(self.learners[0].training.batch_size, 1)
            inputs = ([block.normalise(upload(split.read(own), self._device)) for own in chunk] for chunk in chunks)
            with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # as a trial alone is scored
                outputs = torch.cat([block.predict(own) for own in inputs], 2).cpu()
            if logits is None:
                logits = outputs.new_empty(len(self._seeds), len(self.learners), len(split), outputs.shape[-1])
            for run, own, output in zip(block.runs, rows, outputs, strict=True):
                logits[self._seeds.index(run.seed), :, own] = output[:, : len(own)]
        assert logits is not None
        return logits


@dataclass(frozen=True)
class _Run:
    seed: int
    fit: int
    data: Data


class _Block:
    """The runs that have as many training rows, so that their batches have the same sizes."""

    def __init__(self, learners: Sequence[NetworkLearner], runs: Sequence[_Run], device: torch.device) -> None:
        self.runs = runs
        self._device = device
        self._training = training = learners[0].training
        info = runs[0].data.info
        initial = {}
        for seed in {run.seed for run in runs}:
            with seeded(seed, "model"):
                initial[seed] = build_network(learners[0].model, info)
        self.network = PackedNetwork([initial[run.seed] for run in runs], len(learners)).to(device)
        self.normalise = Normaliser(info).to(device)
        recipes = [learner.recipe for learner in learners]
        self.criterion = PackedLoss(recipes, info.class_counts, [run.seed for run in runs]).to(device)
        decays = [learner.training.weight_decay for learner in learners]
        self._decays = torch.tensor(decays, device=device)[:, None] if len(set(decays)) > 1 else None
        shared_decay = decays[0] if self._decays is None else 0
        self._optimizer = optimizer_for(self.network, training.model_copy(update={"weight_decay": shared_decay}))
        self._schedule = Schedule(self._optimizer, training, batch_count(len(runs[0].data.splits["train"]), training))
        steps = training.epochs * math.ceil(len(runs[0].data.splits["train"]) / training.batch_size)
        self._averaged = [number for number, learner in enumerate(learners) if learner.training.ema]
        self._average = WeightAverage(self.network, steps) if self._averaged else None
        self._unaveraged = self.network

    def train_epoch(self, epoch: int) -> float:
        """Returns the learning rate of its first batch."""
        self.network.seed_dropout([derive(run.seed, "dropout", epoch, 0) for run in self.runs])
        self.network.train()
        rates = []
        for batch, (inputs, labels) in enumerate(self.batches(epoch)):
            self._schedule.before_batch(epoch, batch)
            rates.append(self._schedule.lr)
            self.step(inputs, labels, rates[-1])
        if self._average and epoch + 1 == self._training.epochs:
            self._unaveraged = deepcopy(self.network)
            self._average.apply_to(self.network, ([inputs] for inputs, _ in self.batches(epoch, augmented=False)))
        return rates[0]

    def predict(self, inputs: Sequence[Tensor]) -> Tensor:
        logits = self._unaveraged.eval()(inputs)
        if self._unaveraged is not self.network:
            logits[:, self._averaged] = self.network.eval()(inputs)[:, self._averaged]
        return logits

    def state_of(self, run: int, learner: int) -> dict[str, Tensor]:
        """Averaging changes no step, so it is done for all, and kept for the learners that asked for it."""
        return (self.network if learner in self._averaged else self._unaveraged).state_of(run, learner)

    def batches(self, epoch: int, augmented: bool = True) -> Iterator[tuple[list[Tensor], Tensor]]:
        by_run = (
            epoch_steps(run.data, self._training, run.seed, epoch, self._device, 0, augmented) for run in self.runs
        )
        for steps in zip(*by_run, strict=True):
            yield [self.normalise(step.inputs) for step in steps], torch.stack([step.labels for step in steps])

    def step(self, inputs: Sequence[Tensor], labels: Tensor, lr: float) -> None:
        self._optimizer.zero_grad()
        self.criterion(self.network, inputs, labels).sum().backward()
        with torch.no_grad():
            if self._training.clip_norm:
                self._clip(self._training.clip_norm)
            if self._decays is not None:
                self._decay(self._decays, lr)
        self._optimizer.step()
        if self._average:
            self._average.update()

    def _clip(self, most: float) -> None:
        """Each copy by the norm of its own gradient."""
        gradients = [gradient for _, gradient in self.network.by_copy()]
        norms = torch.stack([gradient.norm(dim=2, keepdim=True) for gradient in gradients]).norm(dim=0)
        for gradient in gradients:
            gradient.mul_((most / (norms + 1e-6)).clamp(max=1))

    def _decay(self, decays: Tensor, lr: float) -> None:
        """PyTorch's optimisers have one weight decay for a whole tensor."""
        for weight, gradient in self.network.by_copy():
            if self._training.optimizer == "adamw":
                weight.mul_(1 - lr * decays)
            else:
                gradient.addcmul_(weight, decays)
