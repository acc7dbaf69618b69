"""Decides from the training rows how each column is read, and says so."""

import re
import warnings
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from trainables.data.tabular.cells import (
    LONGEST_VALUE,
    Percentage,
    as_days,
    as_number,
    is_bound,
    is_gap,
    mapped,
    mark,
    named,
    spelling,
)
from trainables.data.tabular.encoding import Column, TableEncoding
from trainables.data.tabular.names import column_name
from trainables.data.tabular.notation import Kind, Notation
from trainables.errors import InputError
from trainables.support.wording import listed

_READABLE_SHARE = 0.8
_FEW_VALUES = 10
_MOST_CATEGORIES = 100
_LEAST_CATEGORY_ROWS = 3
_LEAST_COMMON_ROWS = 10
_ROWS_PER_BIN = 100
_MOST_BINS = 16
_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key|index|row|no|nr)\W*$|^id[\W_])|[a-z](Id|ID)$")
_POSTAL_CODE = re.compile(r"(.* )?((zip|postal|post) ?code|zip5?|plz)")
_PADDED_CODE = re.compile(r"0\d{3,}")
_UNREAD_FORMS = {
    "numbers with words or units": re.compile(r"[^\W\d]{0,3} ?-?[\d.,]+ ?[^\d\s.,-]\D*|\D+ -?\d+[.,]\d+"),
    "times, or dates in a form that is not read": re.compile(r".*\d:\d\d.*|\d\d?\W+\w+\W+\d{4}|\d{4}\W\w?\d\d?"),
}
_FEWEST_WORDS = 4
_WORD_END = re.compile(r"\s+|[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]{2}")
"""Thai, Lao, Japanese and Chinese have no spaces."""
_TEXT_SAMPLE = 500
_LEAK_ROWS = 5000
_LEAK_ERROR = 0.02
"""Of the error of always naming the commonest class."""
_USES = {
    "number": "as numbers",
    "measurement": "as numbers, with a bound such as <0.01 or 3+ read as its number",
    "date": "as dates",
    "category": "as categories",
    "text": "as text",
}


def fit_encoding(
    table: pd.DataFrame, notation: Notation, kinds: Mapping[str, Kind], labels: np.ndarray, embed_numbers: bool
) -> tuple[TableEncoding, list[str]]:
    """``kinds`` are the user's word. Only the warning about a column that gives the label away reads ``labels``."""
    stated = {column_name(name): kind for name, kind in kinds.items()}
    columns = []
    uses = defaultdict(list)
    leaks = []
    for name, cells in table.rename(columns=str).items():
        kind, column, values, reason = _judged(name, cells, stated.get(column_name(name)), embed_numbers)
        if reason:
            uses[f"left out as {reason}"].append(f"'{name}'")
            continue
        columns.append(column)
        uses[_USES[kind]].append(f"'{name}'")
        if kind != "text" and _gives_away(values, labels):
            leaks.append(
                f"The column '{name}' alone gives the label away. If it is not known when you predict, add it to "
                "data.ignore_columns."
            )
    account = "; ".join(f"{listed(names, 50)} {use}" for use, names in sorted(uses.items()))
    advice = "To read a column otherwise, add --set data.kinds.NAME=number, date or category."
    if not columns:
        raise InputError(
            f"No column can be a feature: {account}. To classify a column's texts or images, add "
            f"--set data.input_column=NAME. {advice}"
        )
    if "left out as free text" in uses:
        advice += " To read a text beside the others, make its kind text; to read it alone, set data.input_column."
    # A long text that comes first would push the others beyond what a backbone reads.
    columns.sort(key=lambda own: table[own.name].astype(str).str.len().mean() if own.kind == "text" else -1)
    return TableEncoding(columns=tuple(columns), notation=notation), [f"Features: {account}. {advice}", *leaks]


def is_free_text(name: str, cells: pd.Series) -> bool:
    """Whether it holds sentences that seldom repeat."""
    if cells.dtype.kind not in "OU" or isinstance(cells.dtype, pd.CategoricalDtype):
        return False
    distinct = _given(cells.drop_duplicates().head(_TEXT_SAMPLE))
    texts = mapped(spelling, distinct, object)
    if len(texts) <= _FEW_VALUES or not _are_sentences(texts):
        return False
    if _unread_form(texts) and np.median(list(map(len, texts))) <= LONGEST_VALUE:
        return False
    return _kind(name, distinct) == "category" and len(texts) > min(len(_given(cells)) / 2, _MOST_CATEGORIES)


def uses_beside_text(
    table: pd.DataFrame, kinds: Mapping[str, Kind], labels: np.ndarray | None = None
) -> dict[str, Literal["feature", "leak", "none"]]:
    """Of each column. A table of texts often has its label a second time, by name or as the rating that it was made
    from. Only the training rows' ``labels`` may show that."""
    stated = set(map(column_name, kinds))

    def use(name: str, cells: pd.Series) -> Literal["feature", "leak", "none"]:
        if column_name(name) in stated or is_free_text(name, cells):
            return "feature"
        kind, _, values, reason = _judged(name, cells, None, False)
        if reason:
            return "none"
        if kind == "category":  # the rare ones too
            values = pd.factorize(mapped(spelling, cells, object))[0].astype(np.float64)
        return "leak" if labels is not None and _gives_away(values, labels) else "feature"

    return {name: use(name, table[name]) for name in table}


def _judged(
    name: str, cells: pd.Series, stated: Kind | None, embed_numbers: bool
) -> tuple[Kind, Column, np.ndarray, str | None]:
    """Last comes the reason to leave it out, if there is one."""
    given = _given(cells)
    kind = stated or _kind(name, given)
    column = _fitted(name, kind, cells, embed_numbers)
    values = column.values(cells)
    if stated and stated != "text" and np.isnan(values).all():
        raise InputError(f"No training cell in '{name}' is a {kind}, as data.kinds says. Change that, or them.")
    is_stated = stated or isinstance(cells.dtype, pd.CategoricalDtype)
    return (
        kind,
        column,
        values,
        _constant(column, values) or (None if is_stated else _reason_to_leave_out(column, given)),
    )


def _given(cells: pd.Series) -> pd.Series:
    return cells.dropna() if cells.dtype.kind in "biuf" else cells[~mapped(is_gap, cells, bool)]


def _kind(name: str, given: pd.Series) -> Kind:
    """From the cells that are no gaps."""
    if isinstance(given.dtype, pd.CategoricalDtype) or _POSTAL_CODE.fullmatch(column_name(name)):
        return "category"
    if given.dtype.kind in "biuf":
        return "number"
    counts = given.value_counts()
    cells, counts = counts.index.to_series(), counts.to_numpy()
    texts = [cell for cell in cells if isinstance(cell, str)]
    if any(map(_PADDED_CODE.fullmatch, texts)) and len(set(map(len, filter(str.isdigit, texts)))) == 1:
        return "category"
    are_numbers = np.isfinite(mapped(as_number, cells, np.float64))
    are_bounds = are_numbers & mapped(is_bound, cells, bool)
    if len(cells) <= _FEW_VALUES and (counts[~are_numbers | are_bounds] >= _LEAST_CATEGORY_ROWS).any():
        are_numbers[:] = False  # such as 0, 1, 2 and 3+
    if _is_mostly(are_numbers, counts):
        return "measurement" if are_bounds.any() else "number"
    return "date" if _is_mostly(np.isfinite(mapped(as_days, cells, np.float64)), counts) else "category"


def _is_mostly(are_readable: np.ndarray, counts: np.ndarray) -> bool:
    """Nearly every cell, or many values beside a few words such as "not measured"."""
    is_common = counts[are_readable].sum() > _READABLE_SHARE * counts.sum()
    values, words = are_readable.sum(), (~are_readable).sum()
    return bool(is_common or (words <= _FEW_VALUES < values and 4 * words <= values))


def _constant(column: Column, values: np.ndarray) -> str | None:
    return "constant" if len(np.unique(values)) + len(column.rare) - bool(column.rare) < 2 else None


def _reason_to_leave_out(column: Column, given: pd.Series) -> str | None:
    distinct = len(column.categories) + len(column.rare) if column.kind == "category" else given.nunique()
    if column.kind == "date" or distinct <= max(len(given) / 2, _FEW_VALUES):
        return None
    is_named = bool(_IDENTIFIER.search(column.name))
    if column.kind == "number":
        values = column.values(given)
        counts_rows = distinct == len(given) and np.ptp(values) < 2.5 * len(values)  # the other splits took the rest
        return "identifiers" if (values == values.round()).all() and (counts_rows or is_named) else None
    texts = mapped(spelling, given, object)
    if not is_named and (reason := _unread_form(texts)):
        return reason
    if _POSTAL_CODE.fullmatch(column_name(column.name)):
        return "codes that seldom repeat"
    return "free text" if _are_sentences(texts) else "identifiers"


def _unread_form(texts: np.ndarray) -> str | None:
    for reason, form in _UNREAD_FORMS.items():
        if 2 * sum(bool(form.fullmatch(text[:100])) for text in texts) > len(texts):
            return reason
    return None


def _are_sentences(texts: np.ndarray) -> bool:
    return bool(np.median([1 + len(_WORD_END.findall(text[:200])) for text in texts]) >= _FEWEST_WORDS)


def _fitted(name: str, kind: Kind, cells: pd.Series, embed_numbers: bool) -> Column:
    if kind == "text":
        return Column(name=name, kind=kind, has_gaps=bool(mapped(is_gap, cells, bool).any()))
    if kind == "category":
        names = named(cells)
        categories: Any = _frequent(names, _LEAST_CATEGORY_ROWS)
        rare = sorted(map(mark, set(names).difference(categories)))
        return Column(name=name, kind=kind, categories=categories, rare=tuple(rare))
    column = Column(
        name=name,
        kind="date" if kind == "date" else "number",
        reads_bounds=kind == "measurement",
        percentages=_percentages(cells),
    )
    values = column.values(cells)
    if not len(known := values[~np.isnan(values)]):
        return column
    fitted: dict[str, Any] = {"median": float(np.median(known)), "has_gaps": len(known) < len(values)}
    column = column.model_copy(update={**fitted, "is_flag": bool(np.isin(known, (0, 1)).all())})
    return column.model_copy(update=_embedding(known)) if embed_numbers and np.ptp(known) else column


def _percentages(cells: pd.Series) -> Any:
    distinct = cells.unique().tolist() if cells.dtype.kind in "OU" else []
    if any(isinstance(cell, Percentage) for cell in distinct):
        return "fractions"
    return "points" if any(isinstance(cell, str) and "%" in cell for cell in distinct) else None


def _embedding(known: np.ndarray) -> dict[str, Any]:
    from sklearn.preprocessing import KBinsDiscretizer

    bins = KBinsDiscretizer(int(np.clip(len(known) // _ROWS_PER_BIN, 2, _MOST_BINS)), encode="ordinal", subsample=None)
    with warnings.catch_warnings(action="ignore"):  # it drops empty bins, as it should
        # Bins of the distinct values too, for a column that is mostly one value.
        edges = [bins.fit(rows[:, None]).bin_edges_[0] for rows in (known, np.unique(known))]
    chosen = edges[0] if len(edges[0]) > bins.n_bins / 2 + 1 else np.union1d(*edges)
    chosen = np.union1d(chosen, [known.min(), known.max()])
    common = _frequent(known, _LEAST_COMMON_ROWS) if len(edges[1]) > len(edges[0]) else ()
    return {"edges": tuple(chosen.tolist()), "common": common}


def _frequent(values: np.ndarray, least_rows: int) -> tuple[object, ...]:
    from sklearn.preprocessing import OneHotEncoder

    encoder = OneHotEncoder(min_frequency=least_rows, max_categories=_MOST_CATEGORIES).fit(values[:, None])
    rare = encoder.infrequent_categories_[0]
    left_out = set() if rare is None else set(rare.tolist())
    return tuple(value for value in encoder.categories_[0].tolist() if value not in left_out)


def _gives_away(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether a tree on this column alone, fitted on half of the rows, is nearly always right on the rest."""
    from sklearn.tree import DecisionTreeClassifier

    rows = np.random.default_rng(0).permutation(len(labels))[:_LEAK_ROWS]  # a file's classes may alternate
    x, y = values[rows, None].clip(-1e30, 1e30), labels[rows]
    errors = (DecisionTreeClassifier(random_state=0).fit(x[::2], y[::2]).predict(x[1::2]) != y[1::2]).sum()
    guessing = len(y[1::2]) - np.bincount(y[1::2], minlength=1).max()
    return bool(guessing >= _LEAST_COMMON_ROWS and errors <= _LEAK_ERROR * guessing)
