"""Learners that fit in one call, such as nearest neighbours or trees."""

import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor, nn

from trainables.calibrators.base import Predictions
from trainables.data.base import Data
from trainables.data.info import DataInfo
from trainables.data.splitting import assign_folds
from trainables.errors import Diverged, InputError
from trainables.learners.base import Fitting, Learner
from trainables.metrics.evaluation import score_logits
from trainables.networks.base import rebuild_network
from trainables.networks.classifier import Normaliser
from trainables.parts.part import Part
from trainables.parts.registry import Method
from trainables.support.seeding import seeded

_CHUNK_ROWS = 1024


class OneStepLearner(Learner):
    """Write ``fit`` and ``load``. The model maps rows to logits, and keeps all that it has learned in tensors.

    Rows reach both as they reach a network: features and token ids unchanged, and images as normalised
    N x C x H x W floats.
    """

    reads: ClassVar[tuple[str, ...]] = ("features",)
    """The kinds of input that it can learn from. A backbone turns images and texts into features."""

    def fit(self, rows: Tensor, labels: Tensor, data: DataInfo) -> nn.Module:
        """PyTorch's random numbers follow the trial's seed."""
        raise NotImplementedError

    def load(self, state: dict[str, Tensor], data: DataInfo) -> nn.Module:
        """The model again, from its ``state_dict``."""
        raise NotImplementedError

    def start(self, data: Data, seed: int, device: torch.device, loaders: int = 0, compiled: bool = False) -> Fitting:
        return _OneStep(self, data.resident_on(torch.device("cpu")), seed)


def load_model(model: Part, state: dict[str, Tensor], data: DataInfo, architecture: Path) -> nn.Module:
    """Any learner's fitted model, from what a bundle holds of it."""
    kind = Method.named(model.name)
    if issubclass(kind, OneStepLearner):
        return kind(**model.options).load(state, data)
    network = rebuild_network(model, data, architecture)
    network.load_state_dict(state)
    return network


class _OneStep(Fitting):
    def __init__(self, learner: OneStepLearner, data: Data, seed: int) -> None:
        self._learner = learner
        self._data = data
        self._seed = seed
        self._normalise = Normaliser(data.info, channels_last=False)
        self._fold_of = assign_folds(data) if data.info.folds else {}
        self._folds: list[nn.Module] = []
        self.history = []

    @property
    def finished(self) -> bool:
        return bool(self.history)

    def run_epoch(self) -> dict[str, float]:
        started = time.perf_counter()
        self._folds = [self._fit(rest) for rest, _ in self._fold_of.get("train", ())]
        self.model = self._fit(torch.arange(len(self._data.splits["train"])))
        seconds = time.perf_counter() - started
        val = self.predict("val")
        scores = {f"val/{name}": value for name, value in score_logits(val.logits, val.labels).items()}
        self.history.append({"epoch": 1, "seconds": seconds, **scores})
        return self.history[-1]

    def restore(self, weights: Mapping[str, Tensor]) -> None:
        self.model = self._learner.load(dict(weights), self._data.info).eval()

    @torch.no_grad()
    def predict_in_chunks(self, name: str, with_features: bool = False) -> Iterator[Predictions]:
        for rows in torch.arange(len(self._data.splits[name])).split(_CHUNK_ROWS):
            inputs = self._read(name, rows)
            logits = torch.empty(len(rows), len(self._data.info.classes))
            if name in self._fold_of:
                folds = self._fold_of[name].of_row[rows]
                for fold in folds.unique():
                    logits[folds == fold] = self._logits(self._folds[fold], inputs[folds == fold])
            else:
                logits[:] = self._logits(self.model, inputs)
            yield Predictions(logits, self._data.targets(name, rows), None)

    def _fit(self, rows: Tensor) -> nn.Module:
        """What is scored has been through ``load``, so it is what ships."""
        info = self._data.info
        with seeded(self._seed, "model"):
            model = self._learner.fit(self._read("train", rows), self._data.targets("train", rows), info)
            return self._learner.load(dict(model.state_dict()), info).eval()

    def _read(self, name: str, rows: Tensor) -> Tensor:
        return self._normalise(self._data.splits[name].read(rows).cpu())

    def _logits(self, model: nn.Module, inputs: Tensor) -> Tensor:
        logits = model(inputs).float()
        if logits.shape != (expected := (len(inputs), len(self._data.info.classes))):
            raise InputError(f"{self._learner.name} returns logits of shape {tuple(logits.shape)}, not {expected}.")
        if not logits.isfinite().all():
            raise Diverged(f"The logits of {self._learner.name} are not finite. Give no class a probability of zero.")
        return logits
