"""Learners that fit in one call, such as nearest neighbours or trees."""

import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor, nn

from trainables.calibrators.base import Predictions
from trainables.data.base import Data
from trainables.data.info import DataInfo
from trainables.data.splitting import FOLDS, Folds, assign_folds
from trainables.errors import Diverged, InputError
from trainables.learners.base import Fitting, Learner
from trainables.metrics.evaluation import score_logits
from trainables.networks.base import Network, rebuild_network
from trainables.networks.classifier import Normaliser
from trainables.parts.part import Part
from trainables.parts.registry import Method
from trainables.support.seeding import generator, seeded

_CHUNK_ROWS = 1024
_SECONDS_A_ROW = 1e-3


class OneStepLearner(Learner):
    """Write ``fit`` and ``load``. The model maps rows to logits, and keeps all that it has learned in tensors.

    Rows reach both as they reach a network: features and token ids unchanged, and images as normalised
    N x C x H x W floats.
    """

    reads: ClassVar[tuple[str, ...]] = ("features",)
    """The kinds of input that it can learn from. A backbone turns images and texts into features.

    The inputs of a table with texts count as texts: see ``DataInfo.for_backbone``.
    """

    @classmethod
    def suits(cls, data: DataInfo) -> bool:
        """Whether it enters a sweep of the user's own data unasked, given a view that it reads."""
        return False

    @classmethod
    def seconds(cls, data: DataInfo) -> float:
        """Roughly what ``fit_folds`` takes on one core, for planning a time budget."""
        return _SECONDS_A_ROW * data.sizes["train"]

    def fit(self, rows: Tensor, labels: Tensor, data: DataInfo) -> nn.Module:
        """PyTorch's random numbers follow the trial's seed."""
        raise NotImplementedError

    def fit_folds(
        self, rows: Tensor, labels: Tensor, folds: Folds, data: DataInfo
    ) -> tuple[nn.Module, Iterable[nn.Module]]:
        """The model that ships, and for each fold a model that did not see it.

        Write this in place of ``fit`` to settle a few numbers out of fold, or to ship the folds' models as a bag.
        """
        return self.fit(rows, labels, data), (self.fit(rows[rest], labels[rest], data) for rest, _ in folds)

    def load(self, state: dict[str, Tensor], data: DataInfo) -> nn.Module:
        """The model again, from its ``state_dict``."""
        raise NotImplementedError

    def start(self, data: Data, seed: int, device: torch.device, loaders: int = 0, compiled: bool = False) -> Fitting:
        return _OneStep(self, data.resident_on(torch.device("cpu")), seed)


def load_model(model: Part, state: dict[str, Tensor], data: DataInfo, architecture: Path) -> nn.Module:
    """Any learner's fitted model, from what a bundle holds of it."""
    if not issubclass(Method.named(model.name), Network):
        return OneStepLearner.named(model.name)(**model.options).load(state, data)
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
        data = self._data
        labels = data.targets("train")
        folds = self._fold_of.get("train") or Folds.deal(labels, data.sources("train"), FOLDS, generator("folds"))
        with seeded(self._seed, "model"):
            rows = self._read("train", torch.arange(len(labels)))
            model, by_fold = self._learner.fit_folds(rows, labels, folds, data.info)
            self.model = self._reloaded(model)
            self._folds = list(map(self._reloaded, by_fold)) if self._fold_of else []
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

    def _reloaded(self, model: nn.Module) -> nn.Module:
        """What is scored has been through ``load``, so it is what ships."""
        return self._learner.load(dict(model.state_dict()), self._data.info).eval()

    def _read(self, name: str, rows: Tensor) -> Tensor:
        return self._normalise(self._data.splits[name].read(rows).cpu())

    def _logits(self, model: nn.Module, inputs: Tensor) -> Tensor:
        logits = model(inputs).float()
        if logits.shape != (expected := (len(inputs), len(self._data.info.classes))):
            raise InputError(f"{self._learner.name} returns logits of shape {tuple(logits.shape)}, not {expected}.")
        if not logits.isfinite().all():
            raise Diverged(f"The logits of {self._learner.name} are not finite. Give no class a probability of zero.")
        return logits
