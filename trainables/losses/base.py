"""What a loss sees, and the roles that it can play in ``base + sum(weight * scale * term)``."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar

from pydantic import NonNegativeFloat
from torch import Tensor, nn

from trainables.parts.options import Range
from trainables.parts.registry import Method


@dataclass(frozen=True)
class Mixes:
    """Q rounds of mixing over the same H anchors: ``beta * anchor + (1 - beta) * partner``."""

    logits: Tensor  # Q x H x K
    anchor_logits: Tensor  # H x K
    anchor_labels: Tensor  # H
    partner_labels: Tensor  # Q x H
    betas: tuple[float | Tensor, ...]  # Q


@dataclass(frozen=True)
class Batch:
    """The unmixed samples of one step, from all workers: N x K ``logits`` and N ``labels``.

    ``log_probs`` and ``probs`` are computed once and shared by every loss. For a loss that ``packs``, every
    tensor may have leading dimensions, which its result keeps.
    """

    logits: Tensor
    labels: Tensor
    mixes: Mixes | None = None

    @cached_property
    def log_probs(self) -> Tensor:
        return self.logits.log_softmax(-1)

    @cached_property
    def probs(self) -> Tensor:
        return self.log_probs.exp()

    def of_label(self, values: Tensor) -> Tensor:
        """From N x K values, those in each sample's true class."""
        return values.gather(-1, self.labels[..., None])[..., 0]


class Loss(Method, nn.Module):
    """A part of the training loss. ``prior`` holds the class frequencies of the training split.

    Keep state in buffers, which move with the device and go into checkpoints.
    """

    kind = "component"
    implies_focal: ClassVar[bool] = False
    """Whether the base is focal, rather than cross-entropy, when nothing else sets it."""

    def __init__(self, prior: Tensor, **options: Any) -> None:
        super().__init__(**options)

    @property
    def can_pack(self) -> bool:
        """With these options."""
        return self.packs

    @classmethod
    def adapts(cls) -> bool:
        """Whether it reads held-out predictions after an epoch. In a pack, each trial then has its own buffers."""
        return cls.end_epoch is not Loss.end_epoch

    def end_epoch(self, logits: Tensor | None, labels: Tensor | None) -> dict[str, Any]:
        """Called after each epoch with the calibration split's predictions. Returns values to log."""
        return {}


class BaseLoss(Loss):
    """The classification loss. ``forward`` returns one value for each sample."""

    def forward(self, batch: Batch) -> Tensor:
        raise NotImplementedError


class Term(Loss):
    """An auxiliary loss that the weighter balances. ``forward`` returns one number for the batch."""

    class Options(Loss.Options):
        scale: Annotated[NonNegativeFloat, Range(0.1, 10, log=True)] = 1.0

    options: Options

    def forward(self, batch: Batch) -> Tensor:
        raise NotImplementedError


class CrossEntropy(BaseLoss):
    name = "ce"
    packs = True

    def forward(self, batch: Batch) -> Tensor:
        return -batch.of_label(batch.log_probs)
