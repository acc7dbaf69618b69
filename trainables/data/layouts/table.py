"""A table of texts, image paths or features, with labels and optional split, group and domain columns."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas import DataFrame, Series

from trainables.data.images import is_file, is_image_name
from trainables.data.info import DataInfo
from trainables.data.layouts import columns
from trainables.data.layouts.columns import Names, flat, matches
from trainables.data.layouts.delimited import read_delimited
from trainables.data.layouts.grid import IsHeader, Sheet
from trainables.data.layouts.labels import SEVERAL_TAGS, has_tags
from trainables.data.layouts.listing import SPLIT_NAMES, LayoutOptions, ModelLayout
from trainables.data.layouts.parquet import read_parquet
from trainables.data.layouts.workbook import read_workbook
from trainables.data.tabular.cells import answer_in, as_number, is_gap, mapped, numbers_in, spelling, written
from trainables.data.tabular.names import column_name, fold, locate
from trainables.data.tabular.notation import Kind, Typed, typed
from trainables.errors import InputError
from trainables.support.wording import listed

_NAMES_FILES = re.compile(r"\b(path|image|img|file|filename|photo|picture|id)\b")
TABLE_SPLITS = SPLIT_NAMES | dict.fromkeys(["cal", "calib", "calibration"], "val")
_SAMPLE = 50
TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")
_TOTALS = ("total", "totals", "grand total", "sum")


@dataclass(frozen=True)
class Unlabelled:
    """``names`` say which input each row of a prediction belongs to."""

    names: Sequence[str]
    items: Sequence[Any]
    notes: Sequence[str] = ()
    sheet: Sheet | None = None
    """Whatever the file says of each input, such as its identifier or its label."""


def read_inputs(path: Path, options: ModelLayout, info: DataInfo) -> Unlabelled:
    """Only what the model reads. Other columns may be missing or empty."""
    if info.kind == "features":
        table = Table(path, options, {})
        if not info.columns and all(any(numbers_in(title)) or title == "0" for title in table.header):
            raise table.lacks("a header that names its columns", "input")
        features = table.features()
        cells = table.frame(features).table
        table.refuse_units(cells)
        if info.from_table:  # not to_dict, which would make a workbook's percentage a plain float
            rows: list[Any] = [dict(zip(info.columns, row, strict=True)) for row in cells.to_numpy(object)]
        else:
            rows = list(table.numbers(cells))
        return Unlabelled([f"{path}[{row}]" for row in range(len(rows))], rows, table.notes(features), table.sheet)
    usual = columns.TEXT_NAMES if info.kind == "texts" else columns.PATH_NAMES
    table = Table(path, options, {"input": [usual]})
    if "input" not in table.roles:
        raise table.lacks(f"a '{usual[0]}' column", "input")
    kind, items = table.inputs()
    if kind != info.kind:
        raise InputError(f"{path} holds {kind}, but this bundle reads {info.kind}.")
    return Unlabelled(items, items, table.notes(), table.sheet)


def read_sheet(path: Path, encoding: str | None, header_tests: Sequence[IsHeader], label_names: Sequence[str]) -> Sheet:
    """The header is the first early line that passes a test, and an earlier test wins. Failing that it is line 1."""
    if path.suffix.lower() == ".parquet":
        return read_parquet(path)
    if path.suffix.lower() == ".xlsx":
        sheet = read_workbook(path, header_tests)
    else:
        sheet = read_delimited(path, encoding, header_tests, label_names)
    if not any(sheet.header) and not sheet.lines:
        raise InputError(f"{path} is empty. Save the table again.")
    return _without_totals(sheet)


class Table:
    """A sheet, with the role of each of its columns."""

    def __init__(self, path: Path, options: LayoutOptions, usual: Mapping[str, Names]) -> None:
        self.path = path
        self._options = options
        self._model = options if isinstance(options, ModelLayout) else ModelLayout()
        known = {role: [[column_name(title)]] for role, title in self._model.remembered.items()}
        usual = {role: [*known.get(role, ()), *ranks] for role, ranks in usual.items()}
        wanted = options.wanted(usual)
        tests = _header_tests(wanted, self._model.features)
        self.sheet = read_sheet(path, options.encoding, tests, flat(wanted.get("label", ())))
        self.notation = options.notation(self.sheet.delimiter)
        self.header = [cell.strip() for cell in self.sheet.header]
        # A title says nothing of a column that is known to be a feature.
        features = {*map(column_name, (*self._model.features, *options.kinds))}
        if "input" in usual and "label" in usual:
            features |= {column_name(self.header[at]) for at in self._numbers_among(flat(usual["input"]))}
        if self.sheet.label is not None and not isinstance(options, ModelLayout):
            features |= self._features_of_x()
        usual = {role: [[n for n in rank if n not in features] for rank in usual[role]] for role in usual}
        if self._model.features or self._model.reads_numbers:
            usual.pop("input", None)
        if self.sheet.label is not None:
            usual.pop("label", None)
        elif "label" in usual and not matches(self.header, flat(wanted["label"])) and _has_no_header(self.sheet):
            raise self.lacks("a header", "label")
        self.roles = options.roles(self.header, usual, str(path))
        if self.sheet.label is not None:
            self.roles["label"] = self.sheet.label

    def check_settings(self) -> None:
        titles = set(map(column_name, self.header))
        for setting in ("ignore_columns", "kinds", "subgroup_columns"):
            for name in (name for name in getattr(self._options, setting) if column_name(name) not in titles):
                raise columns.no_column(str(self.path), name, setting, self.header)

    def lacks(self, what: str, role: str) -> InputError:
        beginning = ", ".join(self.header)[:200]
        if _has_no_header(self.sheet):
            return InputError(
                f"{self.path} has no header: its first line, '{beginning}', is a row of data. Add a line above it "
                f"that names the columns{', and call that of the classes label' if role == 'label' else ''}."
            )
        return InputError(
            f"{self.path} needs {what}, but begins '{beginning}'. "
            f"Rename a column, or add --set data.{role}_column=NAME."
        )

    def features(self) -> list[int]:
        if names := self._model.features:
            if not matches(self.header, list(map(column_name, names))) and _has_no_header(self.sheet):
                raise self.lacks("a header", "input")
            return locate(names, self.header, str(self.path))
        ignored = [*self._options.ignore_columns, *(n for n, kind in self._options.kinds.items() if kind == "ignore")]
        unwanted = set(map(column_name, ignored))
        if self.sheet.label is None:
            unwanted |= set(columns.ROW_NUMBERS) - set(map(column_name, self._options.kinds))
        if "label" not in self.roles:
            unwanted |= set(flat(columns.USUAL_NAMES["label"][:2]))
        taken = set(self.roles.values())
        return [at for at, title in enumerate(self.header) if at not in taken and column_name(title) not in unwanted]

    def inputs(self) -> tuple[Literal["images", "texts"], list[str]]:
        cells = self._filled("input")
        return ("images", self._paths(cells)) if self.input_kind == "images" else ("texts", cells)

    @cached_property
    def input_kind(self) -> Literal["images", "texts"]:
        """Names of files are never taken for texts."""
        title = self.header[self.roles["input"]]
        cells = list(filter(None, mapped(written, self.column(self.roles["input"]), object)))
        sample = self._paths(cells[:: max(1, len(cells) // _SAMPLE)])
        if 2 * sum(map(is_image_name, cells)) > len(cells) or 2 * sum(map(is_file, sample)) > len(sample):
            return "images"
        if _NAMES_FILES.search(column_name(title)) and 2 * sum(" " in cell for cell in cells) < len(cells):
            raise InputError(
                f"In {self.path}, the column '{title}' holds names such as '{cells[0][:80]}', which are not image "
                "files. Give each image's path from the table's folder, with its ending. If they are texts, call the "
                "column 'text'."
            )
        return "texts"

    def frame(self, positions: Sequence[int]) -> Typed:
        """The cells of these columns, under the model's names for them if there is a model. They may be empty."""
        if not positions:
            raise self.lacks("a 'text' or 'path' column, or columns of features", "input")
        options = self._options
        titles = self._model.features or [self.header[position] for position in positions]
        locate(titles, self.header, str(self.path))  # refuses a repeated title
        table = DataFrame({title: self.column(at) for title, at in zip(titles, positions, strict=True)})
        stated = {column_name(name): kind for name, kind in options.kinds.items()}
        kinds: dict[str, Kind] = {title: stated[column_name(title)] for title in titles if column_name(title) in stated}
        if (at := self.roles.get("input")) is not None:
            kinds[self.header[at]] = "text"
        return typed(table, str(self.path), self.notation, kinds, self._model.trained).checked()

    def refuse_units(self, cells: DataFrame) -> None:
        """A first row that has only words in the columns of numbers would be predicted too."""
        numeric = [name for name, kind in self._options.kinds.items() if kind == "number" and name in cells]
        first = [written(cell) for cell in cells[numeric].iloc[0] if not is_gap(cell)]
        if len(cells) > 1 and len(first) > 1 and all(np.isnan([as_number(c), answer_in(fold(c))]).all() for c in first):
            raise InputError(
                f"{self._where(0)} has words where numbers belong ({listed(first)}), like a row of units or a second "
                "header. Remove it."
            )

    def numbers(self, cells: DataFrame) -> np.ndarray:
        """For a model that was trained on arrays, and so has no way to fill a gap."""
        values = np.stack([mapped(as_number, own, np.float64) for _, own in cells.items()], 1)
        for row, at in np.argwhere(np.isnan(values)):
            raise InputError(
                f"{self._where(row)}: '{written(cells.iloc[row, at])[:80]}' in the column '{cells.columns[at]}' is not "
                "a number, and this model reads only numbers. Correct it, or remove the row."
            )
        return values

    def names(self, role: str) -> list[str]:
        cells = self._filled(role) if role in self.roles else []
        if role != "split":
            return as_names(cells)
        for at, cell in enumerate(cells):
            if fold(cell) not in TABLE_SPLITS:
                raise InputError(f"{self._where(at)}: the split is '{cell}'. Use train, val or test.")
        return [TABLE_SPLITS[fold(cell)] for cell in cells]

    def notes(self, features: Sequence[int] = ()) -> list[str]:
        used = [
            f"'{self.header[self.roles[role]]}' as the {role}" for role in columns.USUAL_NAMES if role in self.roles
        ]
        if others := set(features) - set(self.roles.values()):
            used.insert(0, f"{len(others):,} as features")
        taken = {*self.roles.values(), *features}
        ignored = [f"'{title}'" for position, title in enumerate(self.header) if position not in taken]
        account = f"{self.path.name} has {self.sheet.tally()}. Columns used: {', '.join(used)}."
        return [f"{account} Ignored: {listed(ignored, 50) or 'none'}.", *self.sheet.notes]

    def _paths(self, cells: Sequence[str]) -> list[str]:
        return [str(self.path.parent / cell.replace("\\", "/")) for cell in cells]

    def _numbers_among(self, names: Sequence[str]) -> list[int]:
        """The columns with such a name that hold numbers, as a `review` of 1 to 5 does."""
        samples = {at: self.sheet.columns[at].dropna()[:_SAMPLE] for at in matches(self.header, names)}
        return [
            at
            for at, cells in samples.items()
            if len(cells) and column_name(self.header[at]) in columns.TEXT_NAMES
            if all(cell == "" or not np.isnan(as_number(cell)) for cell in cells) and any(cells != "")
        ]

    def _features_of_x(self) -> set[str]:
        """All its columns, unless it has only one, which may then hold texts or paths."""
        titles = set(map(column_name, self.header))
        others = 1 + sum(bool(self._options.named(role)) for role in ("split", "group", "time"))
        return titles if len(self.header) > 1 + others else titles - set(flat(columns.USUAL_NAMES["input"]))

    def _filled(self, role: str) -> list[str]:
        if role == "label" and self.roles[role] in self.sheet.nested:
            raise InputError(f"In {self.path}, each label is a list. {SEVERAL_TAGS}")
        cells = mapped(written, self.column(self.roles[role]), object).tolist()
        if "" not in cells:
            return cells
        if role == "label" and (example := has_tags(cells)):
            raise InputError(f"In {self.path}, a row has no label, or several as in '{example}'. {SEVERAL_TAGS}")
        raise InputError(f"{self._where(cells.index(''))}: the {role} is empty. Fill it in, or remove the row.")

    def column(self, position: int) -> Series:
        if position in self.sheet.nested:
            raise InputError(
                f"In {self.path}, the column '{self.header[position]}' holds bytes, lists or records, not one value "
                "in each row. If they are images, save them as files and give their paths."
            )
        if not self.sheet.lines:
            raise InputError(f"{self.path} has a header but no rows.")
        return self.sheet.columns[position]

    def _where(self, row: int) -> str:
        return f"{self.path}, line {self.sheet.lines[row]}"


def as_names(cells: Sequence[str]) -> list[str]:
    """Spreadsheets write 1 as 1.0."""
    names = {cell: re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", cell) for cell in set(cells)}
    return [names[cell] for cell in cells]


def _header_tests(wanted: Mapping[str, Names], features: Sequence[str]) -> list[IsHeader]:
    needed = [flat(wanted[role]) for role in ("input", "label") if role in wanted]
    names = list(map(column_name, features))
    tests: list[IsHeader] = [lambda header: 2 * len(matches(header, names)) >= len(names)] if names else []
    if needed:
        tests.append(lambda header: all(matches(header, own) for own in needed))
    if "label" in wanted:  # a table of features has no input column, and a cell `y` is more often an answer
        usual = flat(wanted["label"][:2])
        tests.append(lambda header: len(header) > 1 and bool(matches(header, usual)))
    return tests


def _has_no_header(sheet: Sheet) -> bool:
    """Whether most titles are numbers, or come again in their own columns."""
    if [title for title in sheet.header if title][:3] == ["0", "1", "2"]:  # as pandas numbers its columns
        return False
    pairs = list(zip(sheet.header, sheet.columns, strict=True))[:_SAMPLE]
    are_data = (numbers_in(title) != (None, None) or (title and title in set(cells[:1000])) for title, cells in pairs)
    return 2 * sum(map(bool, are_data)) >= len(pairs) > 0


def _without_totals(sheet: Sheet) -> Sheet:
    """A last row that is called a total, and that holds the sum of a column, is no example."""

    def sums_up(cells: pd.Series) -> bool:
        numbers = mapped(as_number, cells, np.float64)
        return bool(numbers[-1] and np.isclose(np.nansum(numbers[:-1]), numbers[-1], rtol=1e-3))

    if len(sheet.lines) < 3 or spelling(sheet.columns[0].iloc[-1]).removesuffix(":") not in _TOTALS:
        return sheet
    if not any(map(sums_up, sheet.columns)):
        return sheet
    columns = [cells.iloc[:-1] for cells in sheet.columns]
    return replace(sheet, columns=columns, lines=sheet.lines[:-1], skipped=sheet.skipped + Counter({"of totals": 1}))
