"""With little data, every example both trains the model and, through a fit that did not see it, validates it."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from trainables.calibrators.base import Predictions
from trainables.data.base import Data, Split
from trainables.data.splitting import assign_folds
from trainables.learners.network import NetworkLearner
from trainables.learners.training.trainer import Trainer


class CrossFitter(Trainer):
    """Trains a model for each fold in step with its own, which sees all of ``train`` and predicts ``test``.

    In step, so that a loss which adapts on ``calib`` gets the same out-of-fold predictions in all of them.
    """

    def __init__(
        self, learner: NetworkLearner, data: Data, seed: int, device: torch.device, loaders: int, compiled: bool
    ) -> None:
        super().__init__(learner, data, seed, device, loaders, compiled)
        self._fold_of = assign_folds(data)
        rests = [rest for rest, _ in self._fold_of["train"]]
        self._folds = [Trainer(learner, with_train(data, rows), seed, device, loaders, compiled) for rows in rests]

    @property
    def doubt_of_features(self) -> str | None:
        own, other = (Trainer._predict(fit, "test", torch.arange(1), True).features for fit in (self, self._folds[0]))
        if own is None or other is None or torch.equal(own, other):
            return None
        return "it was fitted on the features of the folds' networks, which differ from those of the one that ships"

    @property
    def models(self) -> list[nn.Module]:
        return [self.model, *(fold.model for fold in self._folds)]

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "folds": [fold.state_dict() for fold in self._in_step()]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        for fold, own in zip(self._folds, state["folds"], strict=True):
            fold.load_state_dict(own)

    def _in_step(self) -> list[Trainer]:
        for fold in self._folds:
            fold.history = self.history
        return self._folds

    def _train_epoch(self, lr: float) -> None:
        for fold in self._in_step():
            fold._train_epoch(lr)
        super()._train_epoch(lr)

    def _end_epoch(self, calib: Predictions | None) -> dict[str, float]:
        for fold in self._folds:
            fold._end_epoch(calib)
        return super()._end_epoch(calib)

    def _predict(self, name: str, rows: Tensor, with_features: bool) -> Predictions:
        if name == "train" or name not in self._fold_of:
            return super()._predict(name, rows, with_features)
        folds = self._fold_of[name].of_row[rows]
        parts = (self._folds[fold]._predict(name, rows[folds == fold], with_features) for fold in folds.unique())
        return Predictions.join(parts).rows(folds.argsort(stable=True).argsort())


def with_train(data: Data, rows: Tensor) -> Data:
    whole = data.splits["train"]
    train = Split(whole.read(rows), whole.labels[rows]) if isinstance(whole.inputs, Tensor) else whole.subset(rows)
    augmented = None if data.augmented is None else data.augmented[:, rows]
    return replace(data, splits={**data.splits, "train": train}, augmented=augmented)
