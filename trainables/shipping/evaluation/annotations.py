"""What a table says of its rows besides their inputs: their labels, groups, sites, subgroups and months."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from shlex import quote

import numpy as np
import pandas as pd

from trainables.data.layouts.columns import USUAL_NAMES, Names, flat, matches, position_of
from trainables.data.layouts.grid import Sheet
from trainables.data.layouts.labels import are_customary, class_indices, class_names, side_of
from trainables.data.layouts.listing import LayoutOptions
from trainables.data.layouts.table import TABLE_SPLITS, as_names
from trainables.data.tabular.cells import as_number, is_gap, mapped, written
from trainables.data.tabular.names import column_name, fold
from trainables.data.tabular.notation import typed
from trainables.data.tabular.subgroups import UNSTATED, band_edges, subgroups_of
from trainables.data.tabular.times import holds_dates, read_times
from trainables.errors import InputError
from trainables.shipping.manifest import Manifest
from trainables.shipping.prediction.kept_columns import reads_by_position
from trainables.shipping.scores.columns import ScoreOptions, label_ranks, names_scores, score_columns
from trainables.support.wording import counted, listed

UNLABELLED = -1
SITE = "site"
MONTH = "month"
MOST_PARTS = 36
ONLY_FOR_PARTS = ("time_column", "subgroup_columns")
"""The settings that do not bear on how the inputs are read."""
_TIME_NAMES = ("date", "time", "timestamp", "datetime", "month")
_SEARCHED_COLUMNS = 200


@dataclass(frozen=True)
class Annotations:
    """Each array has one entry for each row."""

    labels: np.ndarray
    """The class's position, or ``UNLABELLED``."""
    groups: np.ndarray
    is_marked_train: np.ndarray
    parts: Mapping[str, pd.Categorical]
    """By ``SITE``, ``MONTH`` or the title of a subgroup's column: the name of the part that the row is in."""
    titles: Mapping[str, str]
    """Of the column that each of these came from."""
    notes: Sequence[str] = ()

    def rows(self, chosen: np.ndarray) -> "Annotations":
        return replace(
            self,
            labels=self.labels[chosen],
            groups=self.groups[chosen],
            is_marked_train=self.is_marked_train[chosen],
            parts={title: names[chosen] for title, names in self.parts.items()},
        )


def annotating_titles(named: LayoutOptions) -> list[str]:
    """Of the columns that hold no input, for a model that has no names for its own."""
    roles = ("label", "split", "group", "domain", "time")
    usual = flat([*USUAL_NAMES["split"], *USUAL_NAMES["group"], *USUAL_NAMES["domain"], _TIME_NAMES])
    return [*filter(None, map(named.named, roles)), *named.subgroup_columns, *usual]


def read_annotations(
    manifest: Manifest, sheet: Sheet | None, count: int, named: LayoutOptions, where: str, given: np.ndarray | None
) -> Annotations:
    """``given`` are labels that came apart from the ``count`` inputs."""
    sheet = sheet or Sheet([], [], range(count))
    usual = _usual_names(manifest, sheet.header, where)
    if given is not None:
        del usual["label"]
    roles = named.roles(sheet.header, usual, where)
    cells = {role: sheet.columns[at] for role, at in roles.items()}
    notes = []
    labels = np.full(count, UNLABELLED)
    if given is not None:
        if len(given) != count:
            raise InputError(f"There are {counted(count, 'input')} and {counted(len(given), 'label')}. Give one each.")
        labels = _labels(manifest, pd.Series(given), "y", "")
    elif "label" in cells:
        title = sheet.header[roles["label"]]
        advice = f" If '{title}' holds no labels, name the column that does with --set data.label_column=NAME."
        labels = _labels(manifest, cells["label"], where, advice)
        if lacking := int((labels == UNLABELLED).sum()):
            notes.append(f"{lacking:,} of the {counted(count, 'row')} have no label, and are only checked for drift.")
    elif named.label_column is None and (likely := _likely_labels(manifest, sheet)):
        setting = quote(f"data.label_column={likely}")
        notes.append(f"If the column '{likely}' holds the labels, add --set {setting} for scores.")

    parts = {SITE: _in_order(_names(cells["domain"]))} if "domain" in cells else {}
    titles = {SITE if role == "domain" else role: sheet.header[at] for role, at in roles.items()}
    for title, subgroups in _subgroups(manifest, sheet, named, where).items():
        key = f"subgroup {title}" if title in (MONTH, SITE, *titles) else title
        titles[key], parts[key] = title, subgroups
    try:
        if dated := _months(manifest, sheet, named, where):
            titles[MONTH], parts[MONTH] = dated[0], _in_order(dated[1])
    except InputError as error:
        if named.time_column:
            raise
        notes.append(f"There are no results by month. {error}")
    groups = np.arange(count)
    if "group" in cells:
        names = _names(cells["group"])
        groups = np.where(names == UNSTATED, groups, count + pd.factorize(names)[0])
    splits = cells.get("split", pd.Series([""] * count))
    is_train = mapped(lambda cell: TABLE_SPLITS.get(fold(written(cell))) == "train", splits, bool)
    return Annotations(labels, groups, is_train, parts, titles, notes)


def _usual_names(manifest: Manifest, header: Sequence[str], where: str) -> dict[str, Names]:
    """The training table's titles come first. What the model reads can be a site, and fills no other role."""
    usual = {role: USUAL_NAMES[role] for role in ("label", "split", "group")}
    if info := manifest.inputs:
        inputs, trained = info.columns, info.roles
        usual["label"] = usual["label"][: 2 if reads_by_position(manifest) else None]
    else:
        inputs, trained = _score_titles(manifest, header, where), {}
        usual["label"] = label_ranks(header)
    taken = set(map(column_name, inputs))
    usual = {role: [[name for name in rank if name not in taken] for rank in ranks] for role, ranks in usual.items()}
    usual["domain"] = [["site"], ["domain"], ["subgroup"]]
    return {role: [[column_name(trained[role])], *ranks] if role in trained else ranks for role, ranks in usual.items()}


def _score_titles(manifest: Manifest, header: Sequence[str], where: str) -> tuple[str, ...]:
    """Among them is any predicted class, which would pass for a label that is always right."""
    fitted = manifest.scores.options.reading
    if not names_scores(header, ScoreOptions(), fitted):
        return ()
    found = score_columns(header, ScoreOptions(), fitted, where)
    return tuple(header[at] for at in (*found.positions, *found.roles.values()))


def _labels(manifest: Manifest, cells: pd.Series, subject: str, advice: str) -> np.ndarray:
    """By name, where true or 1 will do for yes. With another model's scores, also by the column's number."""
    classes = manifest.classes
    names = as_names(mapped(written, cells, object).tolist())
    indices = class_indices(set(names), classes, False)
    if are_customary(classes):
        sides = {side_of(name): index for index, name in enumerate(classes)}
        indices = {name: sides.get(side_of(name)) if index is None else index for name, index in indices.items()}
    if manifest.inputs is None and cells.dtype.kind in "biuf" and set(indices.values()) == {None}:
        names = as_names(mapped(written, cells.astype(float), object).tolist())
        indices = class_indices(set(names), list(map(str, range(len(classes)))), False)
    if strangers := sorted(name for name, index in indices.items() if index is None and not is_gap(name)):
        raise InputError(
            f"{subject} has the label {listed(strangers, 5)}, and the model's classes are {listed(classes)}. Rename "
            f"it, or remove its rows.{advice}"
        )
    return np.array([UNLABELLED if (index := indices[name]) is None else index for name in names], int)


def _likely_labels(manifest: Manifest, sheet: Sheet) -> str | None:
    """A column that holds only names of classes. It could as well be an earlier prediction, so it is never used."""
    inputs = set(map(column_name, manifest.inputs.columns if manifest.inputs else ()))
    for title, cells in zip(sheet.header, sheet.columns, strict=True):
        names = {written(cell) for cell in cells[:1000]} - {""}
        could_be = column_name(title) not in inputs and 1 < len(names) <= 2 * len(manifest.classes)
        if could_be and None not in class_indices(names, manifest.classes, False).values():
            return title
    return None


def _subgroups(manifest: Manifest, sheet: Sheet, named: LayoutOptions, where: str) -> dict[str, pd.Categorical]:
    """A number has the bands that it had in the sweep."""
    trained = manifest.inputs.subgroup_columns if manifest.inputs else {}
    bands = {column_name(title): edges for title, edges in trained.items()}
    found = {}
    for title in named.subgroup_columns or [own for own in trained if matches(sheet.header, [column_name(own)])]:
        column = sheet.columns[position_of(title, sheet.header, where)].to_frame(title)
        cells = typed(column, where, named.notation(sheet.delimiter), {}).table[title]
        edges = bands[column_name(title)] if column_name(title) in bands else band_edges(cells)
        names = np.array(subgroups_of(cells, edges), object)
        rising = pd.unique(names[np.argsort(mapped(as_number, cells, np.float64))])
        found[title] = pd.Categorical(names, rising) if edges else _in_order(names)
    return found


def _months(manifest: Manifest, sheet: Sheet, named: LayoutOptions, where: str) -> tuple[str, np.ndarray] | None:
    """The time column's title, and each row's month. Without such a column, another of recent dates will do."""
    info = manifest.inputs
    header = sheet.header

    def months(at: int) -> np.ndarray:
        times = read_times(
            sheet.columns[at], header[at], where, named.notation(sheet.delimiter), info.clock if info else None
        )
        return np.array([month or UNSTATED for month in times.months()], object)

    if named.time_column is not None:
        return (named.time_column, months(position_of(named.time_column, header, where))) if named.time_column else None
    if info and "time" in info.roles and (trained := matches(header, [column_name(info.roles["time"])])):
        return header[trained[0]], months(trained[0])
    titled = matches(header, _TIME_NAMES)
    for at in dict.fromkeys([*titled, *range(min(len(header), _SEARCHED_COLUMNS))]):
        if holds_dates(sheet.columns[at], header[at]) and (at in titled or len(set(months(at))) <= MOST_PARTS):
            return header[at], months(at)
    return None


def _in_order(names: np.ndarray) -> pd.Categorical:
    distinct = set(names)
    return pd.Categorical(names, [*class_names(distinct - {UNSTATED}, True), *distinct & {UNSTATED}])


def _names(cells: pd.Series) -> np.ndarray:
    """Each under its commonest spelling."""
    names = as_names(mapped(written, cells, object).tolist())
    spellings = {fold(name): name for name in class_names(names, False)} | {"": UNSTATED}
    return mapped(lambda name: spellings[fold(name)], pd.Series(names, dtype=object), object)
