"""What calibrators are fitted on and applied to."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from trainables.data.splitting import Folds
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
