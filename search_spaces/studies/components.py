"""Every subset of the components."""

from collections.abc import Iterable
from itertools import combinations
from typing import TYPE_CHECKING

from search_spaces.studies.base import Study
from trainables.criterion.recipe import COMPONENTS
from trainables.errors import InputError

if TYPE_CHECKING:
    from search_spaces.methods import Catalogue, Entry
    from search_spaces.settings import Settings

_MAX_COMPONENTS = 12


class Components(Study):
    name = "components"
    summary = f"every subset of {', '.join(COMPONENTS)}"
    own_flags = ("--screen",)
    seeks_best = True
    can_screen = True
    is_large = True
    compares_subsets = True

    def propose(self, settings: "Settings", catalogue: "Catalogue") -> Iterable["Entry"]:
        names = settings.training_components
        if len(names) > _MAX_COMPONENTS:
            raise InputError(
                f"{len(names)} components have {2 ** len(names):,} subsets. Use the search study for that."
            )
        return (catalogue.subset(subset) for size in range(len(names) + 1) for subset in combinations(names, size))
