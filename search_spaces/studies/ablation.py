"""What is lost without each component."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from search_spaces.studies.base import Study

if TYPE_CHECKING:
    from search_spaces.methods import Catalogue, Entry
    from search_spaces.settings import Settings


class Ablation(Study):
    name = "ablation"
    summary = "all components, and each one left out"
    compares_subsets = True
    leaves_one_out = True

    def propose(self, settings: "Settings", catalogue: "Catalogue") -> Iterable["Entry"]:
        names = settings.training_components
        return (catalogue.subset(name for name in names if name != left_out) for left_out in (None, *names))
