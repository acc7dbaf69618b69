"""Subsets and their hyperparameters together, starting from the paper's Peacock."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from search_spaces.studies.base import Study
from trainables.criterion.recipe import PEACOCK
from trainables.errors import InputError

if TYPE_CHECKING:
    from search_spaces.methods import Catalogue, Entry
    from search_spaces.settings import Settings


class Search(Study):
    name = "search"
    summary = "subsets and their hyperparameters together, by Optuna's TPE"
    own_flags = ("--trials", "--prune")
    samples = True
    seeks_best = True
    is_large = True

    def propose(self, settings: "Settings", catalogue: "Catalogue") -> Iterable["Entry"]:
        from search_spaces.space import Space

        catalogue.subset(settings.training_components)  # refuses components that cannot be combined
        Space(settings, settings.model_part)  # refuses impossible ranges
        search = settings.search
        if search.prune and search.grace_epochs >= settings.training.epochs:
            raise InputError(
                f"To prune, search.grace_epochs ({search.grace_epochs}) must be below the number of epochs."
            )
        if search.trials < 2 * settings.seeds:
            raise InputError(f"--trials must be at least {2 * settings.seeds}: the baseline and Peacock, on each seed.")
        return [catalogue.subset(name for name in PEACOCK if name in settings.components)]
