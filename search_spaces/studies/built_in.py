"""Peacock's five studies."""

from collections.abc import Iterable
from itertools import combinations
from typing import TYPE_CHECKING

from search_spaces.studies.base import Study
from trainables.criterion.recipe import COMPONENTS, PEACOCK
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


class Baselines(Study):
    name = "baselines"
    summary = "named methods side by side"
    own_flags = ("--methods",)
    compares_methods = True

    def propose(self, settings: "Settings", catalogue: "Catalogue") -> Iterable["Entry"]:
        return map(catalogue.method, settings.methods or [*catalogue.published, "peacock-equal", "peacock-attention"])


class Weighters(Study):
    name = "weighters"
    summary = "Peacock under each loss weighter"
    compares_weighters = True

    def propose(self, settings: "Settings", catalogue: "Catalogue") -> Iterable["Entry"]:
        return (catalogue.method(f"peacock-{name}") for name in settings.weighter_names)


class Ablation(Study):
    name = "ablation"
    summary = "all components, and each one left out"
    compares_subsets = True
    leaves_one_out = True

    def propose(self, settings: "Settings", catalogue: "Catalogue") -> Iterable["Entry"]:
        names = settings.training_components
        return (catalogue.subset(name for name in names if name != left_out) for left_out in (None, *names))
