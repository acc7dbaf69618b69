"""The variants that each study starts from. Cross-entropy comes first in all of them."""

from collections.abc import Callable, Iterable
from itertools import combinations

from search_spaces.methods import BASELINE, PUBLISHED, Catalogue, Variant
from search_spaces.settings import Settings
from search_spaces.space import Space
from trainables.errors import InputError
from trainables.recipe import PEACOCK

_MAX_COMPONENTS = 12


def variants(study: str, settings: Settings) -> list[Variant]:
    catalogue = Catalogue(settings)
    planned = [catalogue.method(BASELINE), *_STUDIES[study](settings, catalogue)]
    return list({variant.identity: variant for variant in planned}.values())


def _components(settings: Settings, catalogue: Catalogue) -> Iterable[Variant]:
    names = settings.training_components
    if len(names) > _MAX_COMPONENTS:
        raise InputError(f"{len(names)} components have {2 ** len(names):,} subsets. Use the search study for that.")
    return (catalogue.subset(subset) for size in range(len(names) + 1) for subset in combinations(names, size))


def _search(settings: Settings, catalogue: Catalogue) -> Iterable[Variant]:
    catalogue.subset(settings.training_components)  # refuses components that cannot be combined
    Space(settings)  # refuses impossible ranges
    search, peacock = (
        settings.search,
        catalogue.subset(name for name in PEACOCK if name in settings.components),
    )
    if search.prune and search.grace_epochs >= settings.training.epochs:
        raise InputError(f"To prune, search.grace_epochs ({search.grace_epochs}) must be below the number of epochs.")
    if search.trials < 2 * settings.seeds:
        raise InputError(f"--trials must be at least {2 * settings.seeds}: the baseline and Peacock, on each seed.")
    return [peacock]


def _baselines(settings: Settings, catalogue: Catalogue) -> Iterable[Variant]:
    return map(catalogue.method, settings.methods or [*PUBLISHED, "peacock-equal", "peacock-attention"])


def _weighters(settings: Settings, catalogue: Catalogue) -> Iterable[Variant]:
    return (catalogue.method(f"peacock-{name}") for name in settings.weighter_names)


def _ablation(settings: Settings, catalogue: Catalogue) -> Iterable[Variant]:
    names = settings.training_components
    return (catalogue.subset(name for name in names if name != left_out) for left_out in (None, *names))


_STUDIES: dict[str, Callable[[Settings, Catalogue], Iterable[Variant]]] = {
    "components": _components,
    "search": _search,
    "baselines": _baselines,
    "weighters": _weighters,
    "ablation": _ablation,
}
