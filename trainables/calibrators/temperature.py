"""Temperature scaling (Guo et al., 2017, section 4.2).

https://arxiv.org/abs/1706.04599
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Literal

import torch
from torch import Tensor, nn

from trainables.calibrators.base import Calibrator, Predictions
from trainables.metrics.checks import checked, look_like_probabilities, refuse_probabilities
from trainables.metrics.evaluation import evaluate
from trainables.parts.registry import register

_LOWEST = 0.01
_HIGHEST = 100.0
_CHUNK_VALUES = 1 << 20


@register
class TemperatureScaling(Calibrator):
    """Divides the logits by the one ``temperature`` that minimises the NLL.

    ``grid="nll"`` or ``"ece"`` instead takes the best of 0.1, 0.2, ... 10, as the papers' code does.
    """

    name = "temperature"
    tried_on = "every trial"
    keeps_predictions = True
    complexity = 1

    class Options(Calibrator.Options):
        grid: Literal["nll", "ece"] | None = None

    options: Options

    def __init__(self, classes: int = 0, features: int = 0, **options: Any) -> None:
        super().__init__(classes, features, **options)
        self.temperature: Tensor = nn.Buffer(torch.ones((), dtype=torch.float64))

    @classmethod
    def suits(cls, rows: int, classes: int) -> bool:
        return True

    def fit(self, logits: Tensor, labels: Tensor, features: Tensor | None = None) -> None:
        logits, labels = checked(logits, labels)
        refuse_probabilities(logits)
        if metric := self.options.grid:
            grid = [tenths / 10 for tenths in range(1, 101)]
            log_probs = logits.double().log_softmax(1)
            best = min(grid, key=lambda value: evaluate(log_probs / value, labels, only=metric)[metric])
        else:
            best = solve_temperature(logits, labels)
        if best in (_LOWEST, _HIGHEST):
            warnings.warn(f"The temperature ended on its bound, {best:g}: {_cause(best, logits, labels)}", stacklevel=2)
        self.temperature.fill_(best)

    def fit_splits(self, splits: Sequence[Predictions]) -> None:
        """A network's own outputs are its logits, even if they look like probabilities."""
        whole = splits[0] if len(splits) == 1 else Predictions.join(splits)
        logits = whole.logits.log_softmax(1) if look_like_probabilities(whole.logits) else whole.logits
        super().fit_splits([replace(whole, logits=logits)])

    def forward(self, logits: Tensor, features: Tensor | None = None) -> Tensor:
        return logits / self.temperature


def solve_temperature(logits: Tensor, labels: Tensor) -> float:
    """The NLL is convex in 1/T, so its minimum is where the slope crosses zero."""
    from scipy.optimize import brentq

    step = max(1, _CHUNK_VALUES // logits.shape[1])
    chunks = list(zip(logits.split(step), labels.split(step), strict=True))

    def margins() -> Iterator[Tensor]:
        """A chunk at a time, because in double precision the whole would take gigabytes."""
        for rows, truth in chunks:
            yield (rows.double() - rows.gather(1, truth[:, None])).clamp_(-1e30, 1e30).nan_to_num_()

    kept = list(margins()) if len(chunks) == 1 else []

    @cache  # the solver asks again for both ends
    def slope(inverse: float) -> float:
        return sum(float(((chunk * inverse).softmax(1) * chunk).sum()) for chunk in kept or margins())

    if not any(chunk.any() for chunk in margins()):
        return 1.0
    if slope(1 / _LOWEST) <= 0:
        return _LOWEST
    if slope(1 / _HIGHEST) >= 0:
        return _HIGHEST
    return 1 / brentq(slope, 1 / _HIGHEST, 1 / _LOWEST, xtol=1e-12)


def _cause(bound: float, logits: Tensor, labels: Tensor) -> str:
    if logits.gather(1, labels[:, None]).isneginf().any():
        return "a true class has a probability of zero, which no temperature can mend. peacock.calibrate can."
    if (logits.argmax(1) == labels).all():
        return "every calibration example is predicted rightly. Use a larger calibration split."
    if bound == _HIGHEST:
        return "the calibration predictions are no better than chance, or far too confident."
    return "the logits are very close together. Check that they are the model's raw outputs."


@register
class ShiftTemperature(TemperatureScaling):
    """One temperature, fitted on clean and shifted examples together (Tomani et al., 2021, arXiv:2012.10988).

    Data that can choose a candidate can also fit one, so every trial gets this, the baseline included.
    """

    name = "shift-temperature"
    fitted_on = ("calib", "calib_shift")
    complexity = 2
