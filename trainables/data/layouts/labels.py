"""From labels as people write them to classes, with a word on those that may not mean what they seem to."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from trainables.data.info import rare_classes
from trainables.data.tabular.names import MISSING, fold
from trainables.errors import InputError, unknown
from trainables.support.wording import listed

_SEPARATORS = re.compile(r"""[\s'"\[\]()]*[#|,;+&/][\s'"\[\]()]*|\s+""")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d*)?([eE][+-]?\d{1,2})?")
_PAIRS = {("0", "1"), ("0.0", "1.0"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("negative", "positive")}
"""Labels whose second is the positive class by custom."""
SEVERAL_TAGS = (
    "That is multi-label data, and Peacock predicts one class for each example. Run a sweep for each tag, with yes and "
    "no as its labels."
)
_BETWEEN_TAGS = re.compile(r"""[\s'"]*[#|,;+&/][\s'"]*""")
_IN_A_LIST = re.compile(r"""[\s'"]*[#|,;][\s'"]*""")
_MANY_VALUES = 20
_ASSIGNMENT = re.compile(r"(.+?)=([^=,]*)(?:,|$)", re.DOTALL)
"""A class's name may hold either sign, as ``<=50K`` does."""

ByClass = str | Mapping[Any, float]
"""A number for some of the classes: ``{"fraud": 20}``, or as on the command line, ``fraud=20``."""


def class_names(labels: Iterable[str], are_exact: bool) -> list[str]:
    """Each under its commonest spelling; numbers in numeric order, and names in sorted order."""
    spellings: dict[str, str] = {}
    for name, _ in sorted(Counter(labels).items(), key=lambda pair: (-pair[1], pair[0])):
        spellings.setdefault(name if are_exact else fold(name), name)
    names = sorted(spellings.values())
    return sorted(names, key=int) if all(re.fullmatch(r"-?\d{1,18}", name) for name in names) else names


def class_indices(names: set[str], classes: Sequence[str], are_exact: bool) -> dict[str, int | None]:
    """By its exact spelling, or else by the only class that it resembles. ``None`` if there is no such class."""
    exact = {name: index for index, name in enumerate(classes)}
    alike = _grouped(classes, fold)
    bare = {} if are_exact else _grouped(classes, _bare)

    def index(name: str) -> int | None:
        if name in exact:
            return exact[name]
        matches = alike.get(fold(name)) or bare.get(_bare(name), [])
        is_another_class = are_exact and bool(names.intersection(matches))
        return exact[matches[0]] if len(matches) == 1 and not is_another_class else None

    return {name: index(name) for name in names}


def without_full_stops(labels: Sequence[str]) -> tuple[list[str], list[str]]:
    """A label that is another with a full stop after it becomes that other. Also a note, if any does."""
    distinct = set(labels)
    known = set(map(fold, distinct))
    mended = {name: name[:-1] for name in sorted(distinct) if name.endswith(".") and fold(name[:-1]) in known}
    pairs = listed([f"'{bare}' and '{name}'" for name, bare in mended.items()], separator="; ")
    note = f"Labels that differ only by a full stop are read as one class: {pairs}. If that is wrong, rename them."
    return [mended.get(name, name) for name in labels], [note] if mended else []


def refuse_non_classes(labels: Sequence[str], rare: Collection[str], where: str) -> None:
    """Measurements and lists of tags, which would otherwise be refused as classes that are too ``rare``."""
    distinct = sorted(set(labels))
    numbers = [name for name in distinct if _NUMBER.fullmatch(name)]
    are_whole = all(name.lstrip("+-").isdigit() for name in numbers)
    if len(numbers) >= max(_MANY_VALUES, 0.9 * len(distinct)) and len(rare) > (len(distinct) / 2 if are_whole else 0):
        raise InputError(
            f"In {where}, the label is a continuous number: it has {len(distinct):,} different values, such as "
            f"{listed(numbers[:3])}. Peacock predicts classes, and does no regression. Divide the values into ranges, "
            "or name the column of classes with --set data.label_column=NAME."
        )
    if rare and (example := has_tags(labels, among=rare)):
        raise InputError(f"In {where}, a row has several labels, as in '{example}'. {SEVERAL_TAGS}")


def refuse_tags(labels: Iterable[str], where: str) -> None:
    """However often each combination occurs."""
    if example := listed_tags(labels):
        raise InputError(
            f"In {where}, a row has several labels, as in '{example}'. {SEVERAL_TAGS} If each combination is meant as "
            "a class of its own, add --set data.combined_labels=true."
        )


def listed_tags(labels: Iterable[str]) -> str | None:
    """A label that is beyond doubt a list, if there is one.

    Each of its parts occurs in other labels, and one of them in another place. A name such as ``Portland, Maine`` is
    none, since a town always comes first and a state last.
    """
    names = [name for name in sorted(set(labels)) if not _NUMBER.fullmatch(name)]
    parts = {name: tuple(filter(None, _IN_A_LIST.split(fold(name).strip("[]{}()'\" ")))) for name in names}
    places: dict[str, list[int]] = {}
    for own in set(parts.values()):
        for place, tag in enumerate(dict.fromkeys(own)):
            places.setdefault(tag, []).append(place)
    for name, own in parts.items():
        uses = [places[tag] for tag in set(own)]
        if len(uses) > 1 and min(map(len, uses)) > 1 and any(len(set(use)) > 1 for use in uses):
            return name
    return None


def has_several_hot(labels: np.ndarray) -> bool:
    """Whether it has a column of 0 and 1 for each tag, and a row with more than one."""
    are_flags = labels.ndim == 2 and labels.dtype.kind in "biuf" and np.isin(labels, (0, 1)).all()
    return bool(are_flags and (labels.sum(1) > 1).any())


def has_tags(labels: Iterable[str], among: Collection[str] | None = None) -> str | None:
    """A label that lists several tags which other labels have too, if there is one."""
    distinct = sorted(set(labels))
    tags = {name: set(_BETWEEN_TAGS.split(fold(name).strip("[]()'\" "))) for name in distinct}
    uses = Counter(tag for own in tags.values() for tag in own)
    shared = [name for name, own in tags.items() if len(own) > 1 and all(uses[tag] > 1 for tag in own)]
    lists = [name for name in [*shared, *_combinations(distinct)] if not _NUMBER.fullmatch(name)]
    return next((name for name in lists if among is None or name in among), None)


def label_notes(labels: Iterable[str], classes: Sequence[str], are_exact: bool) -> list[str]:
    notes = []
    if alike := _clashes(classes if are_exact else sorted(set(labels)), fold):
        outcome = "are kept as separate classes" if are_exact else "are read as one class"
        notes.append(f"Labels that differ only in case or spacing {outcome}: {alike}. If that is wrong, rename them.")
    numbers = [name for name in classes if _NUMBER.fullmatch(name)]
    if equal := _clashes(numbers, lambda name: str(float(name.replace(",", ".")))):
        notes.append(f"Labels that may be the same number are separate classes: {equal}. If so, write them alike.")
    if joined := _combinations(classes):
        notes.append(
            f"Labels that look like several in one are classes of their own: {listed(joined)}. Peacock predicts one "
            "class for each example, so multi-label data needs a sweep for each label."
        )
    if missing := [name for name in classes if fold(name) in MISSING]:
        notes.append(
            f"The label {listed(missing)} is a class of its own. If it marks a missing label, drop those rows."
        )
    return notes


def _combinations(classes: Sequence[str]) -> list[str]:
    """Those made of other classes, or of the same parts as another in a different order."""
    parts = {name: frozenset(_SEPARATORS.split(fold(name).strip("[]()'\" "))) for name in classes}
    singles = {part for own in parts.values() if len(own) == 1 for part in own}
    repeats = Counter(parts.values())
    several = (name for name, own in parts.items() if len(own) > 1 and not _NUMBER.fullmatch(name))
    return [name for name in several if parts[name] <= singles or repeats[parts[name]] > 1]


def _bare(name: str) -> str:
    return fold(name).removesuffix(".")


def _grouped(names: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(key(name), []).append(name)
    return groups


def _clashes(names: Iterable[str], key: Callable[[str], str]) -> str:
    groups = [" and ".join(map(repr, group)) for group in _grouped(names, key).values() if len(group) > 1]
    return listed(groups, separator="; ")


def positive_index(name: str | None, classes: Sequence[str]) -> int:
    """Of two classes, the second unless another is named."""
    if name is None:
        return 1
    if len(classes) != 2:
        raise InputError(f"A positive class needs two classes, and there are {len(classes)}. Drop --positive.")
    if (index := class_indices({name}, classes, False)[name]) is None:
        raise unknown("positive class", name, classes)
    return index


def side_of(name: str) -> int | None:
    """1 for a label that is positive by custom, and 0 for its opposite."""
    return next((pair.index(fold(name)) for pair in _PAIRS if fold(name) in pair), None)


def positive_last(labels: Iterable[str], positive: str | None) -> list[str]:
    """The two classes of a single column of scores. Which one it scores is never a guess."""
    classes = class_names(labels, False)
    if len(classes) != 2:
        raise InputError(
            f"One column of scores needs two classes, and the labels have {len(classes)}: {listed(classes)}. "
            "For more, give a column p(<class>) or logit(<class>) for each."
        )
    if positive is None:
        positive = next((name for name in classes for other in classes if (fold(other), fold(name)) in _PAIRS), None)
    if positive is None:
        raise InputError(f"Say whether the scores are for '{classes[0]}' or '{classes[1]}', with --positive CLASS.")
    return classes if positive_index(positive, classes) else classes[::-1]


def class_named(name: Any, classes: Sequence[str]) -> int:
    text = str(name).strip()
    if (index := class_indices({text}, classes, False)[text]) is None:
        raise unknown("class", text, classes)
    return index


def by_class(given: ByClass, classes: Sequence[str], flag: str, form: str) -> dict[int, Any]:
    """Each value as it was written, by its class's position. ``form`` says how to write the flag."""
    if isinstance(given, str) and not _ASSIGNMENT.sub("", given).strip():
        pairs = _ASSIGNMENT.findall(given)
    elif hasattr(given, "items"):
        pairs = list(given.items())
    else:
        raise InputError(form)
    values = {}
    for name, value in pairs:
        if (index := class_named(name, classes)) in values:
            raise InputError(f"{flag} names '{classes[index]}' twice. Drop one.")
        values[index] = value
    return values


def usual_positive(classes: Sequence[str], counts: Sequence[float]) -> int:
    """Of two: the one that custom names, such as yes or 1; or else a rare one; or else the second."""
    if are_customary(classes):
        return list(map(side_of, classes)).index(1)
    return next(iter(rare_classes(counts)), 1)


def are_customary(classes: Sequence[str]) -> bool:
    return len(classes) == 2 and set(map(side_of, classes)) == {0, 1}
