"""Which columns hold another model's scores, of what kind, and for which class. Names decide, never positions."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from trainables.data.containers import as_pandas
from trainables.data.layouts.columns import OUTCOME_NAMES, USUAL_NAMES, Names, RoleOptions, flat, matches
from trainables.data.layouts.grid import IsHeader
from trainables.data.layouts.labels import class_indices
from trainables.data.tabular.names import column_name, fold
from trainables.errors import InputError
from trainables.learners.scores import Kind, ScoreReading
from trainables.support.wording import listed

_OF_A_CLASS = re.compile(r"\s*(p|logit)\s*[(\uff08]\s*(.*?)\s*[)\uff09]\s*", re.IGNORECASE | re.DOTALL)
_TRUE_NAMES = ("target", *OUTCOME_NAMES)
_PREDICTION_NAMES = (
    *("prediction", "predicted", "pred", "y pred"),
    *(f"{first} {second}" for first in ("prediction", "predicted", "pred") for second in ("label", "class")),
)
_SINGLE: Mapping[str, Names] = {
    "probability": [("probability", "probability (%)", "probability %", "prob", "proba", "p")],
    "logit": [("logit", "log odds")],
    "confidence": [("confidence", "score", "prediction score", "predicted score", "pred score")],
}
"""A confidence is the probability of the predicted class."""
_OTHERS: Mapping[str, Names] = {
    "label": [("label", *_TRUE_NAMES), ("class",), ("category",)],  # `class` is also what predict calls its answer
    "split": USUAL_NAMES["split"],
    "group": USUAL_NAMES["group"],
    "domain": [*USUAL_NAMES["domain"], ("subgroup",)],
    "prediction": [_PREDICTION_NAMES],
}


class ScoreOptions(RoleOptions):
    probability_column: str | None = None
    logit_column: str | None = None
    confidence_column: str | None = None
    prediction_column: str | None = None
    percent: bool | None = None
    """Whether a bare number in the one column of probabilities is a percentage."""


@dataclass(frozen=True)
class ScoreColumns:
    kind: Kind
    positions: list[int]
    classes: list[str]
    """Of those positions; empty if there is one column."""
    roles: dict[str, int]


def header_tests(options: ScoreOptions, fitted: ScoreReading | None) -> list[IsHeader]:
    def has_label(cells: Sequence[str]) -> bool:
        return len(cells) > 1 and bool(matches(cells, label_names(options)))

    def has_scores(cells: Sequence[str]) -> bool:
        return names_scores(cells, options, fitted)

    def has_several(cells: Sequence[str]) -> bool:
        return len(cells) > 1 and has_scores(cells)

    return [lambda cells: has_label(cells) and has_scores(cells), has_several, has_label, has_scores]


def label_names(options: ScoreOptions) -> list[str]:
    return flat(options.wanted(_OTHERS)["label"])


def label_ranks(header: Sequence[str]) -> Names:
    """For scores that may have no labels. Beside a confidence, ``class`` is the answer of ``peacock predict``."""
    return _OTHERS["label"][: 1 if matches(header, ["confidence"]) else None]


def names_scores(header: Sequence[str], options: ScoreOptions, fitted: ScoreReading | None) -> bool:
    names = [name for ranks in options.wanted(_SINGLE).values() for name in flat(ranks)]
    names += [column_name(fitted.column)] if fitted and fitted.column else []
    return bool(matches(header, names)) or any(map(_OF_A_CLASS.fullmatch, header))


def score_columns(
    header: Sequence[str], options: ScoreOptions, fitted: ScoreReading | None, origin: str
) -> ScoreColumns:
    """A table that is to be predicted has a ``fitted`` reading, and needs no label."""
    named = [role for role in _SINGLE if options.named(role)]
    single = {role: _SINGLE[role] for role in named or ("probability", "logit")}
    if not named and fitted and fitted.column and matches(header, [column_name(fitted.column)]):
        single = {fitted.role: [[column_name(fitted.column)]]}
        named = [fitted.role]
    each = {} if named else {at: match for at, cell in enumerate(header) if (match := _OF_A_CLASS.fullmatch(cell))}
    if not (named or each or options.roles(header, single, origin)):
        single = {"confidence": _SINGLE["confidence"]}
    may_be_confidence = "confidence" in single or (not fitted and bool(options.probability_column))
    roles = options.roles(header, {**single, **_other_roles(header, options, fitted, may_be_confidence)}, origin)

    forms: dict[Kind, tuple[str, ...]] = {"probabilities": ("p", "probability", "confidence"), "logits": ("logit",)}
    found = []
    for kind, words in forms.items():
        found += [ScoreColumns(kind, [roles[role]], [], roles) for role in words if role in roles]
        if own := {at: match[2] for at, match in each.items() if match[1].lower() in words}:
            found.append(ScoreColumns(kind, list(own), list(own.values()), roles))
    if "confidence" in roles and "prediction" not in roles:
        raise unclear_score(header[roles["confidence"]], origin, "no column names a predicted class")
    if len(found) != 1:
        fault = "has several kinds of scores" if found else "has no column that says what kind of score it holds"
        raise InputError(
            f"{origin} {fault}: {listed(header)}. Keep one of probability, logit, p(<class>) and logit(<class>), or "
            "name a column with --set data.probability_column=NAME or data.logit_column=NAME. For a predicted class "
            "and its probability, name both, with data.prediction_column and data.confidence_column."
        )
    classes = found[0].classes
    if len(classes) == 1 or len(set(classes)) < len(classes):
        raise InputError(
            f"{origin} needs one column of scores for each class. For two, one called probability will do."
        )
    return found[0]


def unclear_score(title: str, origin: str, cause: str) -> InputError:
    return InputError(
        f"In {origin}, it is not clear what '{title}' holds: {cause}. If it is the probability of the predicted class, "
        "as Hugging Face pipelines and PyCaret write it, name that class's column with --set "
        "data.prediction_column=NAME. Only if it is always that of one class, use data.probability_column=NAME and "
        "--set 'data.prediction_column=\"\"'; or data.logit_column=NAME for log-odds."
    )


def _other_roles(
    header: Sequence[str], options: ScoreOptions, fitted: ScoreReading | None, has_confidence: bool
) -> dict[str, Names]:
    """Beside a confidence, ``label`` or ``class`` is the prediction, unless it is needed as the true class."""
    if fitted:
        earlier = [[column_name(fitted.prediction)]] if fitted.prediction else []
        return {"prediction": [*earlier, _PREDICTION_NAMES, *[("label",), ("class",)] * has_confidence]}
    if not has_confidence or matches(header, _PREDICTION_NAMES) or options.prediction_column:
        return dict(_OTHERS)
    answers = [("class",)] if matches(header, ["label"]) else []
    if options.label_column or matches(header, _TRUE_NAMES):
        answers = [("label",), ("class",)]
    return {"prediction": answers} | {role: names for role, names in _OTHERS.items() if role != "prediction"}


def named_columns(scores: Any, *namings: Sequence[str]) -> pd.DataFrame | None:
    """As a DataFrame, unless the columns have no names. A Series whose index is one of the ``namings`` is a row."""
    if isinstance(scores, Mapping):
        scores = pd.DataFrame([scores] if all(map(pd.api.types.is_scalar, scores.values())) else dict(scores))
    elif isinstance(scores, list) and scores and isinstance(scores[0], Mapping):
        scores = pd.DataFrame(scores)
    scores = as_pandas(scores)
    if isinstance(scores, pd.Series):
        is_named = scores.index.inferred_type == "string"
        is_a_row = is_named and any(
            positions_of(list(scores.index), names) for names in namings if len(names) == len(scores) > 1
        )
        scores = scores.to_frame().T if is_a_row else scores.to_frame()
    if not isinstance(scores, pd.DataFrame) or list(scores.columns) == list(range(scores.shape[1])):
        return None
    return scores.rename(columns=str)


def in_class_order(frame: pd.DataFrame, classes: Sequence[str], fitted_on: Sequence[str] = ()) -> pd.DataFrame:
    """``fitted_on`` are the titles that the columns had before. Titles that say nothing leave the order as it is."""
    titles = list(frame.columns)
    if len(titles) == 1:
        return frame
    if positions := (fitted_on and _titled(titles, fitted_on)) or positions_of(titles, classes):
        return frame.iloc[:, positions]
    if fitted_on or any(fold(title) in map(fold, classes) for title in titles):
        raise InputError(
            f"The scores have the columns {listed(titles)}, and need one for each of {listed(fitted_on or classes)}. "
            "Rename them."
        )
    return frame


def classes_of(frame: pd.DataFrame, labels: Sequence[str]) -> list[str] | None:
    """In the order of their columns, if the titles name these labels."""
    titles = list(frame.columns)
    if set(labels) <= set(titles):
        return titles
    positions = positions_of(titles, labels) if len(labels) == len(titles) else None
    return [label for _, label in sorted(zip(positions, labels, strict=True))] if positions else None


def class_of_column(frame: pd.DataFrame | None, classes: Sequence[str]) -> str | None:
    """The class that a single column is named after."""
    if frame is None or frame.shape[1] != 1 or (title := frame.columns[0]).isdigit():
        return None
    wrapped = _OF_A_CLASS.fullmatch(title)
    found = _titled(classes, [title]) or (wrapped and _titled(classes, [wrapped[2]]))
    return classes[found[0]] if found else None


def positions_of(titles: Sequence[str], names: Sequence[str]) -> list[int] | None:
    """Of the one title for each name: the name itself, or the name with the same words around each, as in p(name)."""
    if positions := _titled(titles, names):
        return positions
    first = re.compile(rf"(?<![^\W_]){re.escape(fold(names[0]))}(?![^\W_])")
    around = {(title[: at.start()], title[at.end() :]) for title in map(fold, titles) for at in first.finditer(title)}
    each = (_titled(titles, [f"{before}{name}{after}" for name in names]) for before, after in around)
    found = list(filter(None, each))
    return found[0] if len(found) == 1 else None


def _titled(titles: Sequence[str], names: Sequence[str]) -> list[int] | None:
    """The position of each name's own title, spelt as labels may be."""
    indices = class_indices(set(names), titles, False)
    counts = Counter(titles)
    positions = [at for name in names if (at := indices[name]) is not None and counts[titles[at]] == 1]
    return positions if len(set(positions)) == len(names) else None
