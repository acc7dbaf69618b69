"""Labelled examples as a file or folder lists them, and the corpus that they make."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from pandas import DataFrame
from pydantic import BeforeValidator, Field
from torch import Tensor

from trainables.data.base import Corpus, Inputs, Split
from trainables.data.images import Images
from trainables.data.info import DataInfo
from trainables.data.layouts.columns import RoleOptions
from trainables.data.layouts.labels import class_indices, class_names, label_notes, refuse_non_classes
from trainables.data.tabular.encoding import Cells, TableEncoding
from trainables.data.tabular.names import fold, locate
from trainables.data.tabular.notation import DateOrder, DecimalMark, Kind, Notation
from trainables.data.tabular.subgroups import Subgroups
from trainables.data.tabular.times import Times
from trainables.data.texts import Texts
from trainables.errors import InputError, unknown
from trainables.support.seeding import derive

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def _titles(value: Any) -> Any:
    titles = value.split(",") if isinstance(value, str) else value
    return [own for title in titles if (own := str(title).strip())] if isinstance(titles, list | tuple) else titles


class LayoutOptions(RoleOptions):
    input_column: str | None = None
    time_column: str | None = None
    """The past trains, and the future calibrates and tests."""
    subgroup_columns: Annotated[tuple[str, ...], BeforeValidator(_titles)] = ()
    """Each gets a table of its own in the report."""
    text_with_columns: bool = False
    """Whether a table's texts and its other columns are read together. Otherwise it is one or the other."""
    train_domains: tuple[str, ...] = ()
    kinds: dict[Annotated[str, BeforeValidator(str)], Kind] = Field(default_factory=dict)
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    raw_arrays: bool = False
    """Arrays of more than two dimensions reach the network unchanged, rather than as images."""
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    """Images reach the network normalised by these two, and those that come as floats have been so already."""

    @staticmethod
    def among(settings: Mapping[str, Any]) -> "LayoutOptions":
        """Those of a ``data`` section that has others too."""
        known = {*LayoutOptions.model_fields, "site_column"}
        return LayoutOptions.parse({key: settings[key] for key in settings if key in known}, "data")

    def notation(self, delimiter: str | None = None) -> Notation:
        """What a table's delimiter and these settings say of its numbers and dates."""
        return Notation(delimiter=delimiter, decimal=self.decimal, date_order=self.date_order)

    def for_model(self, info: DataInfo, encoding: TableEncoding | None) -> "ModelLayout":
        """So that new data is read as the model's own was."""
        reads_numbers = info.kind == "features"
        layout = self.for_table(encoding) if encoding else ModelLayout(**self._own(), features=info.columns)
        settled = {"raw_arrays": reads_numbers, "reads_numbers": reads_numbers, "remembered": info.roles}
        return layout.model_copy(update=settled | (info.normalisation._asdict() if info.normalisation else {}))

    def for_site(self) -> "LayoutOptions":
        """Another site's data is not divided, and has the inputs that the training data has."""
        return self.model_copy(
            update={"split_column": None, "time_column": "", "subgroup_columns": (), "text_with_columns": False}
        )

    def for_table(self, encoding: TableEncoding) -> "ModelLayout":
        own = self._own() | {"kinds": encoding.kinds}
        return ModelLayout(**own, features=tuple(encoding.names), trained=encoding.notation)

    def _own(self) -> dict[str, Any]:
        return self.model_dump(include=set(LayoutOptions.model_fields))


class ModelLayout(LayoutOptions):
    """With what a trained model has settled."""

    reads_numbers: bool = False
    features: tuple[str, ...] = ()
    trained: Notation | None = None
    remembered: dict[str, str] = Field(default_factory=dict)
    """The title that each role had in training. It comes before the usual ones."""


@dataclass(frozen=True)
class Listing:
    """``items`` are image paths, texts, a tensor of arrays, or cells. Each column has one entry for each item."""

    origin: Path
    kind: Literal["images", "texts", "arrays", "table"]
    items: Sequence[str] | Tensor | DataFrame
    labels: Sequence[str]
    splits: Sequence[str] = ()
    groups: Sequence[str] = ()
    domains: Sequence[str] = ()
    class_order: Sequence[str] = ()
    notes: Sequence[str] = ()
    exact_names: bool = False
    """Whether labels that differ only in case or spacing are different classes. Typed ones are not."""
    columns: Sequence[str] = ()
    """The names of the features."""
    notation: Notation = field(default_factory=Notation)
    """How a table writes its numbers and dates."""
    text_columns: Sequence[str] = ()
    """Those of its features that are read as texts."""
    roles: Mapping[str, str] = field(default_factory=dict)
    """The title of its column for each."""
    times: Times | None = None
    subgroups: Subgroups | None = None

    def corpus(self, train_domains: Sequence[str], shape: tuple[int, ...]) -> Corpus:
        rows = self._rows_by_role(train_domains)
        if "train" not in rows:
            raise InputError(f"{self.origin} has no training examples. Mark some as train, or drop the split names.")
        self._check_groups(rows)
        if not self.exact_names or (self.kind == "arrays" and not self.class_order):
            refuse_non_classes(self.labels, self._too_rare(rows), str(self.origin))
        classes = class_names((self.labels[row] for row in rows["train"]), self.exact_names)
        ordered = [name for name in self.class_order if name in classes]
        classes = ordered + [name for name in classes if name not in ordered]
        splits = {role: self.labelled(classes, shape, members) for role, members in rows.items()}
        notes = [*self.notes, *label_notes(self.labels, classes, self.exact_names)]
        if unused := len(self.labels) - sum(map(len, rows.values())):
            notes.append(f"{unused:,} examples are not used: a shifted domain that has test rows is scored on those.")
        shifts = {role.removeprefix("shift/"): splits[role] for role in sorted(splits) if "/" in role}
        if not shifts and len(names := sorted(set(map(fold, self.domains)))) > 1:
            notes.append(
                f"The domains {', '.join(names[:10])} are pooled. To test on the others as shifts, add "
                f"--set data.train_domains=[{names[0]}]."
            )
        corpus = Corpus(classes, splits["train"], splits.get("test"), splits.get("val"), shifts, notes, self.columns)
        if self.subgroups:
            corpus = replace(corpus, subgroups=self.subgroups.names, subgroup_columns=self.subgroups.edges)
        return replace(corpus, roles=self.roles, clock=self.times.clock if self.times else None)

    def labelled(self, classes: Sequence[str], shape: tuple[int, ...], rows: Sequence[int] | None = None) -> Split:
        """Classes are matched by name, so one that is missing here does not move the others' labels."""
        rows = range(len(self.labels)) if rows is None else rows
        indices = class_indices({self.labels[row] for row in rows}, classes, self.exact_names)
        if strangers := sorted(name for name, index in indices.items() if index is None):
            raise InputError(
                f"{self.origin} has the class '{strangers[0]}', which the training split does not "
                f"({', '.join(classes[:20])}). Rename it, or remove its examples."
            )
        numbers = {name: derive(fold(name)) for name in set(self.groups)}  # the same in every file
        groups = [numbers[self.groups[row]] for row in rows if self.groups]
        labels = torch.tensor([indices[self.labels[row]] for row in rows])
        return Split(
            self._inputs(rows, shape),
            labels,
            groups=torch.tensor(groups) if groups else None,
            subgroups=self.subgroups.members[list(rows)] if self.subgroups else None,
            times=torch.from_numpy(self.times.values[list(rows)]) if self.times else None,
        )

    def with_columns(self, columns: Sequence[str]) -> "Listing":
        """Named features are matched by name, like classes."""
        if not (columns and self.columns and isinstance(self.items, Tensor)):
            return self
        return replace(self, items=self.items[:, locate(columns, self.columns, str(self.origin))], columns=columns)

    def _inputs(self, rows: Sequence[int], shape: tuple[int, ...]) -> Inputs:
        if isinstance(self.items, Tensor):
            return self.items[list(rows)]
        if isinstance(self.items, DataFrame):
            return Cells(self.items.iloc[list(rows)], self.notation, self.text_columns)
        if self.kind == "images" and len(shape) != 3:
            raise InputError(f"{self.origin} holds images, which the training data does not. Check --shift.")
        items = [self.items[row] for row in rows]
        return Texts(items) if self.kind == "texts" else Images(items, shape)

    def _rows_by_role(self, train_domains: Sequence[str]) -> dict[str, list[int]]:
        """A domain that is not trained on becomes a shift, of its test rows if it has any."""
        splits = self.splits or ["train"] * len(self.labels)
        domains = [fold(domain) for domain in self.domains] or [""] * len(self.labels)
        for name in train_domains:
            if fold(name) not in domains:
                raise unknown("domain in data.train_domains", name, sorted(set(domains) - {""}))
        pairs = list(zip(domains, splits, strict=True))
        trained = set(map(fold, train_domains)) or {domain for domain, split in pairs if split == "train"}
        tested = {domain for domain, split in pairs if split == "test"}
        rows: dict[str, list[int]] = {}
        for row, (domain, split) in enumerate(pairs):
            if domain in trained or not domain:
                rows.setdefault(split, []).append(row)
            elif split == "test" or domain not in tested:
                rows.setdefault(f"shift/{domain}", []).append(row)
        return rows

    def _too_rare(self, rows: dict[str, list[int]]) -> set[str]:
        """The labels with too few training examples to give one to each split that is carved from those."""
        names = {label: fold(label) for label in set(self.labels)}
        counts = Counter(names[self.labels[row]] for row in rows["train"])
        needed = 1 + 2 * ("val" not in rows) + ("test" not in rows)
        return {label for label, name in names.items() if counts[name] < needed}

    def _check_groups(self, rows: dict[str, list[int]]) -> None:
        homes: dict[str, str] = {}
        for role in (role for role in rows if self.groups and "/" not in role):
            for group in (self.groups[row] for row in rows[role]):
                if homes.setdefault(fold(group), role) != role:
                    raise InputError(
                        f"In {self.origin} the group '{group}' is in both {homes[fold(group)]} and {role}. "
                        "Move its rows to one split, or remove the split column."
                    )
