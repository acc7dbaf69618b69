"""The interface of a post-hoc calibrator, and the predictions that it is fitted on."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, get_args

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from trainables.data.splitting import Folds
from trainables.parts.registry import Method, register
from trainables.support.seeding import generator


@dataclass(frozen=True)
class Predictions:
    """A split's outputs, in order, on the CPU. For segmentation, a row is a labelled pixel."""

    logits: Tensor
    labels: Tensor
    features: Tensor | None
    groups: Tensor | None = None
    """Rows with the same number are not independent."""
    sites: Tensor | None = None
    marks: Tensor | None = None
    """Copies of an example share one. It is 0 for a row that chance could repeat."""

    @classmethod
    def join(cls, chunks: Iterable["Predictions"]) -> "Predictions":
        columns = zip(*(vars(chunk).values() for chunk in chunks), strict=True)
        joined: list[Any] = [None if column[0] is None else torch.cat(column) for column in columns]
        return cls(*joined)

    @property
    def sources(self) -> Tensor:
        return torch.arange(len(self.labels)) if self.groups is None else self.groups

    def rows(self, chosen: Tensor) -> "Predictions":
        return self._mapped(lambda column: column[chosen])

    def to(self, device: torch.device) -> "Predictions":
        return self._mapped(lambda column: column.to(device))

    def halves(self) -> tuple[Tensor, Tensor]:
        """Row numbers. Each group stays whole, so with only one the second half is empty.

        The labels have no say. Halves with the same class counts would each confirm a bias that chance gave both.
        """
        folds = Folds.deal(torch.zeros_like(self.labels), self.sources, 2, generator("halves"))
        return folds.rows(0), folds.rows(1)

    def _mapped(self, change: Callable[[Tensor], Tensor]) -> "Predictions":
        return replace(self, **{name: change(column) for name, column in vars(self).items() if column is not None})


Occasion = Literal["every trial", "finalists", "one model"]
OCCASIONS: tuple[Occasion, ...] = get_args(Occasion)
"""A sweep's stages, and then ``calibrate``. Each has fewer models than the last, and so time for slower fits."""
_LBFGS = {"maxiter": 200, "ftol": 1e-8}


class Calibrator(Method, nn.Module):
    """Maps a frozen model's logits to calibrated logits.

    Create all state in ``__init__``, as parameters or buffers, so that a fitted one can be saved and
    loaded. ``features`` is the width of what enters the model's head.
    """

    kind = "calibrator"
    needs_features: ClassVar[bool] = False
    """Whether ``fit`` and ``forward`` get the features that enter the model's head."""
    fitted_on: ClassVar[tuple[str, ...]] = ("calib",)
    """The splits whose predictions ``fit`` gets in a sweep. None that chooses or reports may be among them."""
    tried_on: ClassVar[Occasion] = "one model"
    """The first of ``OCCASIONS`` on which it is fitted unasked, if it ``suits`` and the data has what it needs."""
    needs_real_shift: ClassVar[bool] = False
    """Whether it is fitted unasked only on another site's data, and not on corrupted copies."""
    learns: ClassVar[bool] = True
    keeps_predictions: ClassVar[bool] = False
    """Whether the likeliest class never changes. If it can, every class must be among the rows that fit it."""
    complexity: ClassVar[int] = 10
    """Of calibrators that do about as well, the least complex is kept."""
    quick_options: ClassVar[Mapping[str, Any]] = {}
    """What ``calibrate`` uses in place of the defaults, so that a comparison takes seconds."""
    enough_rows: ClassVar[int | None] = None
    """For the same reason, ``calibrate`` fits it on a sample of this many."""

    def __init__(self, classes: int, features: int = 0, **options: Any) -> None:
        super().__init__(**options)

    @classmethod
    def suits(cls, rows: int, classes: int) -> bool:
        """Whether it is worth trying, unasked, on this many logits."""
        return False

    @classmethod
    def reads_head(cls, kind_of_input: str) -> bool:
        return cls.needs_features

    def fit(self, logits: Tensor, labels: Tensor, features: Tensor | None = None) -> None:
        """Learn from held-out predictions."""
        raise NotImplementedError

    def fit_splits(self, splits: Sequence[Predictions]) -> None:
        """Those of ``fitted_on``, in order. Override it to tell them apart."""
        whole = splits[0] if len(splits) == 1 else Predictions.join(splits)
        if whole.features is None:
            self.fit(whole.logits, whole.labels)
        else:
            self.fit(whole.logits, whole.labels, whole.features)

    def forward(self, logits: Tensor, features: Tensor | None = None) -> Tensor:
        raise NotImplementedError


def minimise(module: nn.Module, objective: Callable[[], Tensor]) -> None:
    """Fit the module's parameters with at most 200 iterations of L-BFGS. PyTorch's takes seconds to import."""
    from scipy.optimize import minimize
    from threadpoolctl import threadpool_limits

    parameters = list(module.parameters())
    start = parameters_to_vector(parameters).detach()

    def value_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        vector_to_parameters(start.new_tensor(point), parameters)
        with torch.enable_grad():
            value = objective()
        gradient = parameters_to_vector(torch.autograd.grad(value, parameters))
        return float(value.detach()), gradient.double().cpu().numpy()

    with threadpool_limits(1, "blas"):  # its steps are tiny, and waiting threads would take the cores from PyTorch
        found = minimize(value_and_gradient, start.double().cpu().numpy(), method="L-BFGS-B", jac=True, options=_LBFGS)
    fitted = start.new_tensor(found.x).split([parameter.numel() for parameter in parameters])
    for parameter, values in zip(parameters, fitted, strict=True):
        parameter.data = values.view_as(parameter).clone()  # its own memory, as safetensors needs


@register
class Identity(Calibrator):
    name = "none"
    learns = False
    keeps_predictions = True
    complexity = 0

    def fit(self, logits: Tensor, labels: Tensor, features: Tensor | None = None) -> None:
        pass

    def forward(self, logits: Tensor, features: Tensor | None = None) -> Tensor:
        return logits
