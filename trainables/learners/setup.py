"""The data and the network that all trials of a sweep share."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from trainables.data.info import DataInfo
from trainables.errors import InputError
from trainables.learners.base import Learner
from trainables.learners.corrections import Use, missed_corrections
from trainables.learners.trial import Trial
from trainables.networks.classifier import Anatomy
from trainables.parts.part import Part
from trainables.parts.registry import Method


@dataclass(frozen=True)
class Setup:
    data: DataInfo
    model: Part
    anatomy: Anatomy
    architecture: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """The files that a bundle holds in place of a function's network, which were checked before training."""

    def trial(self, learner: Learner, seed: int) -> Trial:
        return Trial(data=self.data.fingerprint, learner=learner.revised(self.revised), seed=seed)

    def revised(self, part: Part) -> Part:
        """The part as today's code would run it here."""
        missed = missed_corrections(self.use(part))
        return part.model_copy(update={"revision": missed[-1].number}) if missed else part

    def use(self, part: Part) -> Use:
        return Use(part, self.data, self.anatomy.has_early_head and self.reads_head(part))

    def reads_head(self, part: Part) -> bool:
        try:
            return Method.named(part.name).reads_head(self.data.kind)
        except InputError:  # a stored trial's plug-in, which this launch does not load
            return False
