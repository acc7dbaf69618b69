"""The named methods of both papers."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from search_spaces.studies.base import Study

if TYPE_CHECKING:
    from search_spaces.methods import Catalogue, Entry
    from search_spaces.settings import Settings


class Baselines(Study):
    name = "baselines"
    summary = "named methods side by side"
    own_flags = ("--methods",)
    compares_methods = True

    def propose(self, settings: "Settings", catalogue: "Catalogue") -> Iterable["Entry"]:
        return map(catalogue.method, settings.methods or [*catalogue.published, "peacock-equal", "peacock-attention"])
