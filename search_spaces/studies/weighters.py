"""The same losses under each way of weighting them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from search_spaces.studies.base import Study

if TYPE_CHECKING:
    from search_spaces.methods import Catalogue, Entry
    from search_spaces.settings import Settings


class Weighters(Study):
    name = "weighters"
    summary = "Peacock under each loss weighter"
    compares_weighters = True

    def propose(self, settings: "Settings", catalogue: "Catalogue") -> Iterable["Entry"]:
        return (catalogue.method(f"peacock-{name}") for name in settings.weighter_names)
