"""Which learners enter a sweep. No module here imports PyTorch at its top, so that ``--help`` can list them at once."""

import pkgutil
from functools import cache
from importlib import import_module

from search_spaces.studies.base import Study
from trainables.errors import unknown

__all__ = ["Study", "all_studies", "study_named"]


@cache
def all_studies() -> dict[str, Study]:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return {kind.name: kind() for kind in Study.__subclasses__()}


def study_named(name: str) -> Study:
    if name not in all_studies():
        raise unknown("study", name, all_studies())
    return all_studies()[name]
