"""A trial is a learner and a seed, on some data. Its key follows from that content alone."""

from abc import abstractmethod
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, PositiveFloat

from trainables.criterion.recipe import COMPONENTS
from trainables.learners.base import Learner, Named
from trainables.learners.network import FineTuning, NetworkLearner, OnHalves
from trainables.parts.options import Strict
from trainables.parts.part import Part
from trainables.support.cache import digest

ENSEMBLE = "ensemble"
BLEND = "blend"
_NETWORKS = {kind.name: kind for kind in (NetworkLearner, OnHalves, FineTuning)}


def _learner(stored: Any) -> Learner:
    if isinstance(stored, Learner):
        return stored
    part = Part.model_validate(stored)
    return _NETWORKS[part.name](**part.options) if part.name in _NETWORKS else Named(part)


class _Scored(Strict):
    """Whatever leaves held-out predictions, and so has a record."""

    @property
    @abstractmethod
    def trials(self) -> tuple["Trial", ...]: ...

    @property
    def extras(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for trial in self.trials for name in trial.learner.extras))

    @property
    def parts(self) -> tuple[Part, ...]:
        return tuple(part for trial in self.trials for part in (trial.learner.model, *trial.learner.recipe.parts))

    def active(self, calibrator: str) -> tuple[str, ...]:
        """Its components, and ``calibrator`` if that is one."""
        return self.trials[0].learner.recipe.active(calibrator)

    def label(self, calibrator: str) -> str:
        """The column ``components`` of ``results.csv``."""
        labels = dict.fromkeys(name for trial in self.trials for name in trial.learner.labels)
        return "+".join([*self.active(calibrator), *labels]) or "none"


class Trial(_Scored):
    data: str
    """The fingerprint of the rows and their splits."""
    learner: Annotated[Learner, PlainValidator(_learner), PlainSerializer(lambda learner: learner.part, Part)]
    seed: int

    @property
    def trials(self) -> tuple["Trial", ...]:
        return (self,)

    @property
    def identity(self) -> str:
        """The same for every seed."""
        return digest([self.data, self.learner.identity])

    def key(self) -> str:
        return digest([self.identity, self.seed])


class Ensemble(_Scored):
    """The mean of its members' probabilities. The first member stands for it where one learner or seed is shown."""

    members: tuple[Trial, ...]

    @property
    def learner(self) -> Learner:
        return self.members[0].learner

    @property
    def seed(self) -> int:
        return self.members[0].seed

    @property
    def trials(self) -> tuple[Trial, ...]:
        return self.members

    @property
    def identity(self) -> str:
        return self.key()

    def key(self) -> str:
        return digest([ENSEMBLE, *(member.key() for member in self.members)])

    def active(self, calibrator: str) -> tuple[str, ...]:
        names = {name for member in self.members for name in member.active(calibrator)}
        return (*(name for name in COMPONENTS if name in names), *sorted(names.difference(COMPONENTS)))

    def label(self, calibrator: str) -> str:
        return f"{super().label(calibrator)}+{ENSEMBLE}".removeprefix("none+")


class Blend(Ensemble):
    """A weighted sum of the logits of different learners, the heaviest first."""

    weights: tuple[PositiveFloat, ...]

    def key(self) -> str:
        return digest([BLEND, super().key(), self.weights])
