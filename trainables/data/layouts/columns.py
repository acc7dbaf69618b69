"""Which of a table's columns plays which role."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import model_validator

from trainables.data.tabular.names import column_name, two_columns
from trainables.errors import InputError
from trainables.parts.options import Strict
from trainables.support.wording import listed

Names = Sequence[Sequence[str]]
"""The titles that can fill a role, in order of preference. Two of one rank are asked about."""

TEXT_NAMES = ("text", "review", "sentence", "comment")
PATH_NAMES = ("path", "image", "file", "filename", "image path", "file path")
OUTCOME_NAMES = ("y", "y true", "outcome", "true label", "true class", "truth", "ground truth", "actual")
USUAL_NAMES: Mapping[str, Names] = {
    "input": [TEXT_NAMES + PATH_NAMES],
    "label": [("label", "class", "target"), ("category",), OUTCOME_NAMES],
    "split": [("split",)],
    "group": [("group", "patient", "group id", "patient id")],
    "domain": [("domain", "site")],
    "time": [],
}
ROW_NUMBERS = ("", "id", "index", "unnamed: 0", "index level 0")
"""No feature, though they are numbers."""


class RoleOptions(Strict):
    """What every table can be told, whether it holds examples or scores. ``""`` leaves a role unfilled."""

    label_column: str | None = None
    split_column: str | None = None
    group_column: str | None = None
    domain_column: str | None = None
    """It is also called ``site_column``."""
    ignore_columns: tuple[str, ...] = ()
    encoding: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _site_is_domain(cls, values: Any) -> Any:
        if not isinstance(values, Mapping) or "site_column" not in values:
            return values
        return {key: values[key] for key in values if key != "site_column"} | {"domain_column": values["site_column"]}

    def named(self, role: str) -> str | None:
        return getattr(self, f"{role}_column")

    def wanted(self, usual: Mapping[str, Names]) -> dict[str, Names]:
        """The names that can fill each of these roles."""
        named = {role: self.named(role) for role in usual}
        return {r: usual[r] if name is None else [[column_name(name)]] if name else [] for r, name in named.items()}

    def roles(self, header: Sequence[str], usual: Mapping[str, Names], where: str) -> dict[str, int]:
        """Each role's position, for those that have a column. A guess between two would be silently wrong."""
        taken = set(matches(header, list(map(column_name, self.ignore_columns))))
        positions: dict[str, int] = {}
        for role, ranks in sorted(self.wanted(usual).items(), key=lambda item: self.named(item[0]) is None):
            free = ([at for at in matches(header, names) if at not in taken] for names in ranks)
            found = next(filter(None, free), [])
            titles = [header[position].strip() for position in found]
            if len(set(map(column_name, titles))) < len(titles):
                raise two_columns(where, titles[0])
            if len(found) > 1:
                raise InputError(
                    f"In {where}, both '{titles[0]}' and '{titles[1]}' could be the {role}. "
                    f"Say which with --set data.{role}_column=NAME."
                )
            if found:
                taken.add(positions.setdefault(role, found[0]))
            elif name := self.named(role):
                raise no_column(where, name, f"{role}_column", header)
        return positions


def flat(names: Names) -> list[str]:
    return [name for rank in names for name in rank]


def matches(header: Sequence[str], names: Sequence[str]) -> list[int]:
    wanted = set(names)
    return [position for position, cell in enumerate(header) if column_name(cell) in wanted]


def no_column(where: str, name: str, setting: str, header: Sequence[str]) -> InputError:
    return InputError(f"{where} has no column '{name}' for data.{setting}. It has: {listed(header, 50)}.")


def position_of(title: str, header: Sequence[str], where: str) -> int:
    """By its exact title, or else in any letter case and spacing."""
    found = [at for at, own in enumerate(header) if own == title] or matches(header, [column_name(title)])
    if not found:
        raise InputError(f"{where} has no column '{title}'. It has: {listed(header, 50)}.")
    if len(found) > 1:
        raise two_columns(where, title)
    return found[0]
