"""The settings that have a flag of their own on the command line, and a keyword of the same name in Python."""

from collections.abc import Mapping
from typing import Any

from search_spaces.documents import nested
from search_spaces.studies import all_studies, study_named
from trainables.errors import InputError

SHORTCUTS = {
    "preset": "preset",
    "data": "data.path",
    "shift": "data.shift",
    "val_shift": "data.val_shift",
    "positive": "positive",
    "learners": "learners",
    "components": "components",
    "methods": "methods",
    "calibrators": "calibrators",
    "seeds": "seeds",
    "epochs": "training.epochs",
    "finalists": "finalists",
    "max_members": "max_members",
    "objective": "objective",
    "select_on": "select_on",
    "workers": "run.workers",
    "screen": "screen.enabled",
    "trials": "search.trials",
    "minutes": "minutes",
    "finetune": "finetune.enabled",
    "prune": "search.prune",
}


def flag(keyword: str) -> str:
    return f"--{keyword.replace('_', '-')}"


def shortcut_settings(study: str, values: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A layer of settings for each shortcut that has a value. One that belongs to another study is refused."""
    given = {keyword: values[keyword] for keyword in SHORTCUTS if values.get(keyword) is not None}
    allowed = study_named(study).own_flags
    for name in (flag(keyword) for keyword, value in given.items() if value is not False):
        owner = next((other.name for other in all_studies().values() if name in other.own_flags), None)
        if owner and name not in allowed:
            raise InputError(f"{name} belongs to the {owner} study. Drop it, or run `peacock sweep {owner}`.")
    settings = SHORTCUTS | ({"minutes": "search.minutes"} if study_named(study).samples else {})
    return [nested(settings[keyword], value) for keyword, value in given.items()]
