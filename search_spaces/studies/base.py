"""What a study is: the learners that enter, and what its results can show."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar

from trainables.errors import InputError

if TYPE_CHECKING:
    from search_spaces.methods import Catalogue, Entry
    from search_spaces.settings import Settings
    from trainables.learners.network import NetworkLearner
    from trainables.parts.part import Part


class Study(ABC):
    """A subclass in a module of this package is a new study. Other code reads these properties, not its name."""

    name: ClassVar[str]
    summary: ClassVar[str]
    own_flags: ClassVar[tuple[str, ...]] = ()
    """Flags that mean nothing to a study that does not list them."""

    samples: ClassVar[bool] = False
    """Whether Optuna proposes further learners, up to ``search.trials``."""
    seeks_best: ClassVar[bool] = False
    """Whether its finalists and the baseline are also tried with each extra, as ensembles, and against rivals."""
    can_screen: ClassVar[bool] = False
    is_large: ClassVar[bool] = False
    """Whether the terminal shows only the leading methods."""
    compares_methods: ClassVar[bool] = False
    """Whether the report has the papers' tables for all of its methods."""
    compares_subsets: ClassVar[bool] = False
    """Whether its networks differ in their components alone, so that each component's effect can be told."""
    leaves_one_out: ClassVar[bool] = False
    compares_weighters: ClassVar[bool] = False

    @abstractmethod
    def propose(self, settings: "Settings", catalogue: "Catalogue") -> Iterable["Entry"]:
        """Its networks. Raises ``InputError`` for settings that the study cannot work with."""

    def networks(self, settings: "Settings", model: "Part") -> dict[str, "NetworkLearner"]:
        """By the names of their methods. Cross-entropy always enters, and comes first."""
        from search_spaces.methods import Catalogue, distinct

        catalogue = Catalogue(settings, model)
        networks = self.propose(settings, catalogue) if settings.trains_networks else ()
        if self.samples and not settings.trains_networks:
            raise InputError(f"The {self.name} study searches over networks. Add network to --learners.")
        return distinct([catalogue.subset(()), *networks])
