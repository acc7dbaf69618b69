"""Multinomial logistic regression, solved by preconditioned L-BFGS."""

from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainables.data.info import DataInfo
from trainables.data.splitting import FOLDS, Folds
from trainables.learners.one_step import OneStepLearner
from trainables.learners.rivals.heads import class_shares, count_read, descend, fit_reader, load_reader, spread
from trainables.learners.rivals.out_of_fold import recalibration, scaled
from trainables.parts.registry import register

_PENALTY = 0.3
"""Where the search starts. It is beside the summed loss of rows whose mean squared length is one."""
_AXES = 128
_MOST_STEPS = 60
_TOLERANCE = 1e-5
_SECONDS_A_FIT = 0.05
_SECONDS_A_PRODUCT = 5e-9
_LEAST_CLASSES = 12
"""Fewer take no less time, since reading the rows is then the work."""


class LinearHead(nn.Module):
    def __init__(self, columns: nn.Module, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.columns = columns
        self.weight: Tensor = nn.Buffer(weight)
        self.bias: Tensor = nn.Buffer(bias)

    def forward(self, rows: Tensor) -> Tensor:
        return functional.linear(self.columns(rows), self.weight, self.bias)


class _Fit(NamedTuple):
    """Under one penalty: each fold's weights, and the out-of-fold logits."""

    weights: list[Tensor]
    logits: Tensor
    nll: float


@register
class Linear(OneStepLearner):
    name = "linear"

    @classmethod
    def suits(cls, data: DataInfo) -> bool:
        return True

    @classmethod
    def seconds(cls, data: DataInfo) -> float:
        products = data.sizes["train"] * count_read(data) * max(len(data.classes), _LEAST_CLASSES)
        return FOLDS * (_SECONDS_A_FIT + _SECONDS_A_PRODUCT * products)

    def fit_folds(
        self, rows: Tensor, labels: Tensor, folds: Folds, data: DataInfo
    ) -> tuple[nn.Module, Iterable[nn.Module]]:
        columns, values = fit_reader(rows, data)
        problem = Regression(values, labels, class_shares(labels, data).log())
        fits: dict[float, _Fit] = {}

        def nll(penalty: float) -> float:
            starts = min(fits.values(), key=attrgetter("nll")).weights if fits else [problem.zeros()] * folds.count
            weights = [problem.solve(rest, penalty, start) for (rest, _), start in zip(folds, starts, strict=True)]
            logits = torch.empty(len(rows), len(data.classes))
            for own, (_, held) in zip(weights, folds, strict=True):
                logits[held] = problem.logits(held, own)
            fits[penalty] = _Fit(weights, logits, scaled(logits, labels).nll)
            return fits[penalty].nll

        penalty = descend(nll, _PENALTY, factor=3, steps=7)
        best = fits[penalty]
        refit = problem.solve(torch.arange(len(rows)), penalty, torch.stack(best.weights).mean(0))
        factor, offsets = recalibration(best.logits, labels)
        layers = map(problem.layer, [refit, *best.weights])
        whole, *by_fold = (LinearHead(columns, factor * weight, factor * bias + offsets) for weight, bias in layers)
        return whole, by_fold

    def load(self, state: dict[str, Tensor], data: DataInfo) -> nn.Module:
        return LinearHead(load_reader(state, data), state["weight"], state["bias"])


class Regression:
    """Weights are classes x features, and apply to rows that are centred, scaled, and end in a constant one."""

    def __init__(self, values: Tensor, labels: Tensor, offsets: Tensor) -> None:
        """``offsets`` are the logits when all weights are zero."""
        self._centre, self._spread = values.mean(0), spread(values)
        self._rows = functional.pad((values - self._centre).div_(self._spread), (0, 1), value=1)
        self._labels = labels
        self._offsets = offsets
        _, lengths, self._axes = torch.svd_lowrank(self._rows, min(_AXES, *self._rows.shape), niter=1)
        self._variances = lengths.square() / len(values)

    def zeros(self) -> Tensor:
        return torch.zeros(len(self._offsets), self._rows.shape[1])

    def logits(self, among: Tensor, weights: Tensor) -> Tensor:
        return functional.linear(self._rows[among], weights, self._offsets)

    def layer(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The weight and bias for the values as they were given."""
        weight = weights[:, :-1] / self._spread
        return weight, self._offsets + weights[:, -1] - weight @ self._centre

    def solve(self, among: Tensor, penalty: float, start: Tensor) -> Tensor:
        """Minimises those rows' summed cross-entropy, plus ``penalty`` times half the weights' squares."""
        rows, labels, count = self._rows[among], self._labels[among][None], max(1, len(among))
        decay = penalty / count

        def log_probabilities(weights: Tensor) -> Tensor:
            return torch.addmm(self._offsets[:, None], weights, rows.T).log_softmax(0)

        # Along the leading axes, steps shrink by the root of the curvature, which makes all directions about alike.
        chances = log_probabilities(start).exp()
        curvature = (chances * (1 - chances)).sum() / (count * len(start))
        sizes = (curvature * self._variances + decay).rsqrt()

        def precondition(steps: Tensor) -> Tensor:
            return torch.addmm(steps * sizes[-1], (steps @ self._axes) * (sizes - sizes[-1]), self._axes.T)

        def loss() -> Tensor:
            weights = start + precondition(steps.detach())
            logs = log_probabilities(weights)
            value = decay / 2 * weights.square().sum() - logs.gather(0, labels).sum() / count
            errors = logs.exp_().scatter_add_(0, labels, -torch.ones(labels.shape))
            steps.grad = precondition(errors @ rows / count + decay * weights)
            return value

        steps = torch.zeros_like(start, requires_grad=True)
        torch.optim.LBFGS(
            [steps], max_iter=_MOST_STEPS, history_size=10, tolerance_change=_TOLERANCE, line_search_fn="strong_wolfe"
        ).step(loss)
        return start + precondition(steps.detach())
