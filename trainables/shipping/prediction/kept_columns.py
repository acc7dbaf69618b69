"""Columns of the inputs, such as an identifier, that are carried to the predictions as they are."""

from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd

from trainables.data.containers import table_in
from trainables.data.layouts.columns import position_of
from trainables.data.layouts.grid import Sheet
from trainables.data.tabular.names import column_name
from trainables.errors import InputError
from trainables.shipping.manifest import Manifest


def titles_in(keep: str | Sequence[Any]) -> list[str]:
    titles = keep.split(",") if isinstance(keep, str) else map(str, keep)
    return list(dict.fromkeys(filter(None, map(str.strip, titles))))


def kept_columns(sheet: Sheet | None, titles: Sequence[str], where: str) -> pd.DataFrame:
    if sheet is None:
        raise InputError(f"{where} has no columns to keep. Give a table, or drop --keep: `input` names each row.")
    return pd.DataFrame({title: sheet.columns[position_of(title, sheet.header, where)] for title in titles})


def split_off(manifest: Manifest, inputs: Any, keep: str | Sequence[Any]) -> tuple[Any, pd.DataFrame]:
    """What the model is to read, and the kept columns."""
    if not (titles := titles_in(keep)):
        return inputs, pd.DataFrame()
    table = table_in(inputs)
    kept = kept_columns(None if table is None else Sheet.of(table), titles, "The input")
    if table is None or not reads_by_position(manifest):
        return inputs, kept
    return without(table, titles), kept


def reads_by_position(manifest: Manifest) -> bool:
    """A model that was trained on arrays would take any further column for a feature."""
    info = manifest.inputs
    return info is not None and info.kind == "features" and not info.columns


def without(table: pd.DataFrame, titles: Collection[str]) -> pd.DataFrame:
    unwanted = set(map(column_name, titles))
    return table.loc[:, [column_name(str(title)) not in unwanted for title in table.columns]]


def beside(kept: pd.DataFrame, taken: Collection[str]) -> pd.DataFrame:
    """Under titles that the output does not use itself. A label column is often called ``class``."""
    return kept.rename(columns=lambda title: f"kept {title}" if title in taken else title)


def after_kept(decisions: pd.DataFrame, kept: pd.DataFrame) -> pd.DataFrame:
    """The kept columns come first, row by row whatever their index."""
    for at, (title, cells) in enumerate(beside(kept, decisions.columns).items()):
        decisions.insert(at, title, cells.set_axis(decisions.index))
    return decisions
