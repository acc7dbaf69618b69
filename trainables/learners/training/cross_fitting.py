"""With folds, every example both trains the model and, through a fit that did not see it, validates it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from trainables.calibrators.base import Predictions
from trainables.data.base import Data
from trainables.data.splitting import assign_folds
from trainables.learners.network import NetworkLearner, OnHalves
from trainables.learners.training.trainer import Trainer
from trainables.networks.classifier import Classifier


@dataclass(frozen=True)
class Fits:
    """The networks that one trial trains. The first is the trial's own, and predicts every split that has no folds."""

    data: Sequence[Data]
    predictor: Mapping[str, Tensor]
    """For each row of a split that has folds, the fit that did not see it."""

    @classmethod
    def of(cls, learner: NetworkLearner, data: Data) -> Self:
        if not data.info.folds:
            return cls([data], {})
        whole = [] if isinstance(learner, OnHalves) else [data]
        fold_of = assign_folds(data if whole else replace(data, info=data.info.model_copy(update={"folds": 2})))
        rests = [with_train(data, rest) for rest, _ in fold_of.pop("train")]
        return cls([*whole, *rests], {name: len(whole) + folds.of_row for name, folds in fold_of.items()})

    def rows(self, split: str, fit: int) -> Tensor:
        """Those that the fit predicts."""
        if split in self.predictor:
            return (self.predictor[split] == fit).nonzero()[:, 0]
        return torch.arange(0 if fit else len(self.data[0].splits[split]))


class CrossFitter(Trainer):
    """Trains the other fits in step with its own, so that a loss which adapts on ``calib`` gets the same out-of-fold
    predictions in all of them."""

    def __init__(
        self, learner: NetworkLearner, data: Data, seed: int, device: torch.device, loaders: int, compiled: bool
    ) -> None:
        fits = Fits.of(learner, data)
        own, *others = fits.data
        super().__init__(learner, own, seed, device, loaders, compiled)
        self._predictor = fits.predictor
        self._folds = [Trainer(learner, other, seed, device, loaders, compiled) for other in others]

    @property
    def doubt_of_features(self) -> str | None:
        own, other = (Trainer._predict(fit, "test", torch.arange(1), True).features for fit in (self, self._folds[0]))
        if own is None or other is None or torch.equal(own, other):
            return None
        return "it was fitted on the features of the folds' networks, which differ from those of the one that ships"

    @property
    def models(self) -> list[nn.Module]:
        return [self.model, *(fold.model for fold in self._folds)]

    @property
    def _classifiers(self) -> list[Classifier]:
        return [self._classifier, *(fold._classifier for fold in self._folds)]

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

    def _train_epoch(self) -> float:
        for fold in self._in_step():
            fold._train_epoch()
        return super()._train_epoch()

    def _after_scores(self, row: dict[str, float]) -> None:
        for fold in self._folds:
            fold._after_scores(row)
        super()._after_scores(row)

    def _end_epoch(self, calib: Predictions | None) -> dict[str, float]:
        for fold in self._folds:
            fold._end_epoch(calib)
        return super()._end_epoch(calib)

    def _predict(self, name: str, rows: Tensor, with_features: bool) -> Predictions:
        if name not in self._predictor:
            return super()._predict(name, rows, with_features)
        fits, numbers = [self, *self._folds], self._predictor[name][rows]
        parts = (Trainer._predict(fits[fit], name, rows[numbers == fit], with_features) for fit in numbers.unique())
        return Predictions.join(parts).rows(numbers.argsort(stable=True).argsort())


def with_train(data: Data, rows: Tensor) -> Data:
    whole = data.splits["train"]
    train = whole.subset(rows)
    if isinstance(whole.inputs, Tensor):
        train = replace(train, inputs=whole.read(rows))
    augmented = None if data.augmented is None else data.augmented[:, rows]
    return replace(data, splits={**data.splits, "train": train}, augmented=augmented)
