"""A table's labelled examples: which of its columns a model reads, and which divide the rows."""

from dataclasses import replace
from pathlib import Path
from shlex import quote

import pandas as pd

from trainables.data.layouts import columns
from trainables.data.layouts.labels import SEVERAL_TAGS, listed_tags, without_full_stops
from trainables.data.layouts.listing import LayoutOptions, Listing, ModelLayout
from trainables.data.layouts.table import Table
from trainables.data.tabular.cells import mapped, written
from trainables.data.tabular.fitting import is_free_text, uses_beside_text
from trainables.data.tabular.names import column_name, locate
from trainables.data.tabular.notation import typed
from trainables.data.tabular.subgroups import Subgroups
from trainables.data.tabular.times import holds_dates, read_times
from trainables.errors import InputError
from trainables.support.wording import listed

_TAG_NAMES = ("labels", "tags", "classes", "categories", "topics", "genres")


def read_table(path: Path, options: LayoutOptions) -> Listing:
    table = Table(path, options, columns.USUAL_NAMES)
    is_for_training = not isinstance(options, ModelLayout)
    if is_for_training:  # the settings may name columns that only the training table has
        table.check_settings()
    if "label" not in table.roles:
        _refuse_column_of_tags(table)
        raise table.lacks("a 'label' column", "label")
    labels, splits, groups, domains = (table.names(role) for role in ("label", "split", "group", "domain"))
    labels, remarks = without_full_stops(labels)
    roles = {role: table.header[at] for role, at in table.roles.items() if role != "split"}
    listing = Listing(path, "table", (), labels, splits, groups, domains, notes=remarks, roles=roles)
    listing = _with_inputs(listing, table, options)
    return _with_subgroups(_with_times(listing, table, options), table, options) if is_for_training else listing


def _with_inputs(listing: Listing, table: Table, options: LayoutOptions) -> Listing:
    features = _beside_text(table, options) if "input" in table.roles else table.features()
    notes = [*table.notes(features), *listing.notes]
    if "input" in table.roles and not features:
        kind, items = table.inputs()
        return replace(listing, kind=kind, items=items, notes=notes)
    cells = table.frame(features)
    stated = {column_name(name): kind for name, kind in options.kinds.items()}

    def is_text(title: str) -> bool:
        if kind := stated.get(column_name(title)):
            return kind == "text"
        is_input = title == listing.roles.get("input")
        return is_input or (options.text_with_columns and is_free_text(title, cells.table[title]))

    texts = list(filter(is_text, cells.table))
    return replace(listing, items=cells.table, notes=notes, notation=cells.notation, text_columns=texts)


def _beside_text(table: Table, options: LayoutOptions) -> list[int]:
    """The columns to read if another could be of use beside the input's, and otherwise none."""
    if not options.text_with_columns or isinstance(options, ModelLayout) or table.input_kind != "texts":
        return []
    others = [at for at in table.features() if at not in table.sheet.nested]
    is_of_use = others and "feature" in uses_beside_text(table.frame(others).table, options.kinds).values()
    return [*others, table.roles["input"]] if is_of_use else []


def _with_times(listing: Listing, table: Table, options: LayoutOptions) -> Listing:
    if "time" in table.roles:
        notation = table.notation.model_copy(update={"date_order": options.date_order or listing.notation.date_order})
        times = read_times(table.column(table.roles["time"]), listing.roles["time"], str(table.path), notation)
        return replace(listing, times=times)
    if options.time_column is not None:
        return listing
    candidates = (at for at in table.features() if at not in table.sheet.nested)
    if not (dates := [table.header[at] for at in candidates if holds_dates(table.column(at), table.header[at])]):
        return listing
    note = (
        f"There are dates in {listed([f'{title!r}' for title in dates], 5)}. If the "
        f"model will predict later rows, add --set {quote(f'data.time_column={dates[0]}')} to test it on the future."
    )
    return replace(listing, notes=[*listing.notes, note])


def _with_subgroups(listing: Listing, table: Table, options: LayoutOptions) -> Listing:
    if not options.subgroup_columns:
        return listing
    positions = locate(options.subgroup_columns, table.header, str(table.path))
    cells = pd.DataFrame({table.header[at]: table.column(at) for at in positions})
    known = table.notation.model_copy(update=listing.notation.model_dump(exclude_none=True))
    return replace(listing, subgroups=Subgroups.of(typed(cells, str(table.path), known, {}).table))


def _refuse_column_of_tags(table: Table) -> None:
    for at in columns.matches(table.header, _TAG_NAMES):
        if at in table.sheet.nested or listed_tags(mapped(written, table.column(at), object)):
            raise InputError(
                f"{table.path} has no 'label' column, and '{table.header[at]}' has several labels in a row. "
                f"{SEVERAL_TAGS} If another column holds the class, add --set data.label_column=NAME."
            )
