"""What every learner offers. Importing it needs no PyTorch, so that records can be read at once."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from trainables.criterion.recipe import NO_LOSSES, Recipe
from trainables.metrics.names import History
from trainables.parts.part import Part
from trainables.parts.registry import Method

if TYPE_CHECKING:
    import torch
    from torch import Tensor, nn

    from trainables.calibrators.base import Predictions
    from trainables.data.base import Data

View = Literal["inputs", "features"]


class Fitting(ABC):
    """A learner at work on one trial. It advances an epoch at a time, and can be saved between any two."""

    model: nn.Module
    """From normalised rows to logits. Once ``finished``, its ``state_dict`` is what ships."""
    history: History

    @property
    @abstractmethod
    def finished(self) -> bool: ...

    @abstractmethod
    def run_epoch(self) -> dict[str, float]:
        """Adds a row to ``history``, and returns it."""

    @abstractmethod
    def predict_in_chunks(self, name: str, with_features: bool = False) -> Iterator[Predictions]:
        """A split's predictions, in order. No row of a held-out split is predicted by a fit that saw it."""

    @abstractmethod
    def restore(self, weights: Mapping[str, Tensor]) -> None:
        """Take up the ``state_dict`` of a finished ``model``, to predict with."""

    def predict(self, name: str, with_features: bool = False) -> Predictions:
        from trainables.calibrators.base import Predictions

        return Predictions.join(self.predict_in_chunks(name, with_features))

    def state_dict(self) -> dict[str, Any]:
        """All state between two epochs. A fitting of one epoch has none."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The reverse of ``state_dict``."""
        return

    @property
    def doubt_of_features(self) -> str | None:
        """Why a calibrator that reads features must not be chosen, if there is a reason."""
        return None


class Learner(Method):
    """A way to get a model from rows of a view. It is a value: two with the same options are the same learner."""

    kind = "learner"
    view: View = "features"
    """``features`` are a backbone's where the sweep has one, and otherwise the inputs themselves."""
    has_features: ClassVar[bool] = False
    """Whether its predictions can come with the features that calibrators such as AdaTS read."""
    cost: ClassVar[int] = 0
    """Of learners that do about as well, the one that costs least to train and to serve is kept."""

    def start(self, data: Data, seed: int, device: torch.device, loaders: int = 0, compiled: bool = False) -> Fitting:
        raise NotImplementedError

    @cached_property
    def part(self) -> Part:
        """As a record holds it."""
        return Part.of(type(self), dict(self.options))

    @cached_property
    def identity(self) -> str:
        return self.part.identity

    @property
    def model(self) -> Part:
        """What a bundle needs besides the weights, to make the model again."""
        return self.part

    @property
    def recipe(self) -> Recipe:
        return NO_LOSSES

    @property
    def epochs(self) -> int:
        return 1

    @property
    def settings(self) -> dict[str, dict[str, Any]]:
        """Its options, under the names of their sections."""
        return {self.model.name: dict(self.model.options)}

    @property
    def extras(self) -> tuple[str, ...]:
        """The augmentation or averaging that it adds."""
        return ()

    @property
    def labels(self) -> tuple[str, ...]:
        """What sets it apart from a plain network with the same components."""
        return (self.model.name,)

    @property
    def is_cross_entropy(self) -> bool:
        return False

    def revised(self, revise: Callable[[Part], Part]) -> Self:
        """With each of its parts as today's code would run it."""
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Learner) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)


class Named(Learner):
    """A registered learner, known by its name until it starts, so that a record opens without its plug-in."""

    def __init__(self, part: Part) -> None:
        self.part = part

    @cached_property
    def view(self) -> View:  # type: ignore[override]
        return Learner.named(self.part.name).view

    def start(self, data: Data, seed: int, device: torch.device, loaders: int = 0, compiled: bool = False) -> Fitting:
        return Learner.named(self.part.name)(**self.part.options).start(data, seed, device, loaders, compiled)
