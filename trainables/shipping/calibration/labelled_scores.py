"""Reads a model's scores and their labels for ``calibrate``: from a table, an ``.npz`` file or arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from trainables.calibrators.base import Predictions
from trainables.contest.cross_validation import Evidence
from trainables.data.layouts.arrays import load_arrays
from trainables.data.layouts.labels import class_indices, class_names, positive_index, positive_last
from trainables.data.layouts.table import TABLE_SPLITS, TABLE_SUFFIXES
from trainables.data.tabular.names import fold
from trainables.errors import InputError
from trainables.learners.scores import Scores, Zeros
from trainables.metrics.checks import checked
from trainables.shipping.calibration.division import as_given, divided, reserved, with_marks
from trainables.shipping.evidence.seen import Seen
from trainables.shipping.scores.arrays import as_logits, as_numbers, both_logits, is_one_column, log_probabilities
from trainables.shipping.scores.columns import class_of_column, classes_of, in_class_order, named_columns
from trainables.shipping.scores.table import ScoreTable
from trainables.support.wording import counted, listed


@dataclass(frozen=True)
class LabelledScores:
    """The evidence, and the form in which it came, which is the form that its calibrator will take."""

    evidence: Evidence
    is_test: Tensor | None = None
    """The user's own split of the rows, all of which are in ``evidence.val`` until they are divided."""
    form: Scores.Options = field(default_factory=Scores.Options)

    def divided(self) -> Self:
        rows = with_marks(self.evidence.val)
        division = reserved(rows, Seen()) if self.is_test is None else as_given(rows, self.is_test, Seen())
        return self.with_floor(divided(replace(self.evidence, val=rows), division))

    def with_floor(self, evidence: Evidence) -> Self:
        """The floor for zeros is fitted on ``val``. It is kept even if that has no zero, because later scores may."""
        zeros = Zeros.fit(evidence.val.logits, evidence.val.labels)
        form = self.form.model_copy(update={"zeros": zeros})
        return replace(self, evidence=_without_zeros(evidence, zeros), is_test=None, form=form)


def from_file(path: Path, positive: str | None) -> LabelledScores:
    if path.suffix.lower() != ".npz":
        raise InputError(
            f"{path} is neither a table ({listed(TABLE_SUFFIXES)}) nor an .npz file. Save the scores as one of those."
        )
    arrays = load_arrays(path)
    needed = [f"{split}_{name}" for split in ("val", "test") for name in ("logits", "labels")]
    if missing := [name for name in needed if name not in arrays]:
        raise InputError(f"{path} lacks {', '.join(missing)}; it holds {', '.join(arrays) or 'nothing'}. Add them.")
    val, test = (_split_of(arrays, split, path) for split in ("val", "test"))
    widths = [(p.logits.shape[1], None if p.features is None else p.features.shape[1]) for p in (val, test)]
    if widths[0] != widths[1]:
        raise InputError(f"In {path}, val and test need the same classes and features, but have {widths}.")
    whole = Predictions.join([val, test])
    evidence = Evidence(_class_names(arrays.get("classes"), val.logits.shape[1]), whole, None, positive=positive)
    return LabelledScores(evidence, torch.arange(len(whole.labels)) >= len(val.labels))


def from_table(table: ScoreTable, positive: str | None) -> LabelledScores:
    cells = table.filled("label")
    classes = table.classes or positive_last(cells, positive)
    indices = class_indices(set(cells), classes, False)
    if strangers := sorted(name for name, index in indices.items() if index is None):
        raise InputError(f"{table.origin} has no column of scores for the label {listed(strangers)}. Add or mend it.")
    if table.kind == "logits":
        logits = both_logits(as_numbers(table.values, table.origin))
    else:
        logits = log_probabilities(table.values, f"The scores in {table.origin}")
    groups = _numbered(table.filled("group"))[0] if "group" in table.columns else None
    sites, site_names = _numbered(table.filled("site")) if "site" in table.columns else (None, [])
    whole = replace(_predictions(logits, np.array([indices[cell] for cell in cells]), None), groups=groups, sites=sites)
    evidence = Evidence(tuple(classes), whole, None, table.notes, positive, site_names)
    evidence, is_test = _split_rows(evidence, table) if "split" in table.columns else (evidence, None)
    return LabelledScores(evidence, is_test, Scores.Options(takes=table.kind, reading=table.reading))


def from_arrays(
    labels: Any, logits: Any, probabilities: Any, features: Any, classes: Any, positive: str | None
) -> LabelledScores:
    """``labels`` are columns' numbers, or their names in ``classes``."""
    if (logits is None) == (probabilities is None):
        raise InputError("Give the model's scores as either logits= or probabilities=.")
    given = probabilities if logits is None else logits
    labels = np.asarray(labels.cpu() if isinstance(labels, Tensor) else labels)
    titles: tuple[str, ...] = ()
    if (frame := named_columns(given)) is not None and frame.shape[1] > 1:
        if classes is None and labels.dtype.kind not in "biuf":
            classes = classes_of(frame, np.unique(labels.astype(str)).tolist())
        given = in_class_order(frame, _class_names(classes, frame.shape[1]))
        titles = tuple(given.columns)
    if logits is None:
        scores = log_probabilities(given, "probabilities")
    else:
        scores = as_logits(given, "logits", "Pass them as probabilities=.")
    is_single = is_one_column(given)
    if is_single and classes is None and (positive is not None or labels.dtype.kind not in "biuf"):
        named = class_of_column(frame, np.unique(labels.astype(str)).tolist())
        classes = positive_last(labels.astype(str).flat, positive or named)
    names = _class_names(classes, scores.shape[-1] if scores.ndim == 2 else 0)
    if is_single:
        positive = positive or class_of_column(frame, names)
        scores = scores if positive_index(class_of_column(frame, names) or positive, names) else scores.flip(1)
    if classes is not None and np.isin(labels.astype(str), names).all():
        labels = np.vectorize(names.index, otypes=[int])(labels.astype(str))
    elif labels.dtype.kind not in "biuf":
        raise InputError(
            f"The labels ({listed(np.unique(labels.astype(str)).tolist())}) are not numbers of columns. "
            "Name every column, in order, with classes=[...]."
        )
    val = _predictions(scores, labels, features)
    form = Scores.Options(takes="probabilities" if logits is None else "logits", columns=titles)
    return LabelledScores(Evidence(names, val, None, positive=positive), form=form)


def _numbered(cells: Sequence[str]) -> tuple[Tensor, list[str]]:
    names = class_names(cells, False)
    numbers = {fold(name): number for number, name in enumerate(names)}
    return torch.tensor([numbers[fold(cell)] for cell in cells]), names


def _split_rows(evidence: Evidence, table: ScoreTable) -> tuple[Evidence, Tensor]:
    """Without the model's own training rows, which flatter it; and which of the rest are for testing."""
    splits = [fold(cell) for cell in table.filled("split")]
    if strangers := sorted(set(splits) - TABLE_SPLITS.keys()):
        raise InputError(f"{table.origin} has the split {listed(strangers)}. Use val and test, or drop the column.")
    trains, tests = (torch.tensor([TABLE_SPLITS[name] == role for name in splits]) for role in ("train", "test"))
    if trains.all():
        raise InputError(
            f"Every row of {table.origin} is marked train, and a model is too sure of the rows that trained it. Give "
            "its scores on held-out rows; or, if these did not train it, drop the split column."
        )
    whole = evidence.val
    if torch.isin(whole.sources[~trains & ~tests], whole.sources[tests]).any():
        raise InputError(f"In {table.origin}, a group has rows in test and outside it. Move them, or drop the split.")
    if trains.any():
        marks = with_marks(whole).marks
        assert marks is not None
        trains |= torch.isin(marks, marks[trains & (marks != 0)]) | torch.isin(whole.sources, whole.sources[trains])
        note = f"The {int(trains.sum()):,} train rows are left out, counting their copies and their groups."
        if trains.all():
            raise InputError(
                f"Every row of {table.origin} is a train row, its copy or of its group. Add held-out rows."
            )
        evidence = replace(evidence, val=whole.rows(~trains), notes=[*evidence.notes, note])
    return evidence, tests[~trains]


def _split_of(arrays: Mapping[str, np.ndarray], split: str, path: Path) -> Predictions:
    advice = "Save numpy.log(probabilities); exact zeros may stay."
    logits = as_logits(arrays[f"{split}_logits"], f"{split}_logits in {path}", advice)
    try:
        return _predictions(logits, arrays[f"{split}_labels"], arrays.get(f"{split}_features"))
    except InputError as error:
        raise InputError(f"The {split} arrays in {path}: {error}") from None


def _predictions(logits: Tensor, labels: np.ndarray, features: Any) -> Predictions:
    if labels.dtype.kind not in "biuf":
        raise InputError(f"Labels must be class indices, not {labels.dtype}.")
    logits, targets = checked(logits, (labels[:, 0] if labels.shape[1:] == (1,) else labels).astype(np.float64))
    hidden = None if features is None else as_numbers(features, "The features")
    if hidden is not None and (hidden.shape[:-1] != targets.shape or not hidden.isfinite().all()):
        raise InputError(f"The features must be {len(targets)} rows of finite numbers.")
    return Predictions(logits, targets, hidden)


def _class_names(given: Any, count: int) -> tuple[str, ...]:
    names = tuple(map(str, range(count) if given is None else np.asarray(given).astype(str).flat))
    if count and len(set(names)) != count:
        raise InputError(f"`classes` has {len(set(names))} different names for {count} columns of scores.")
    return names


def _without_zeros(evidence: Evidence, zeros: Zeros) -> Evidence:
    splits = {name: split for name, split in (("val", evidence.val), ("test", evidence.test)) if split is not None}
    count = sum(int(zeros.found_in(split.logits).count_nonzero()) for split in splits.values())
    if not count:
        return evidence
    note = (
        f"The scores hold {counted(count, 'probability', 'probabilities')} of zero. Each is raised to a floor of "
        f"{zeros.floor:.2g}, here and by the saved calibrator: about how often a zero was wrong, and less than "
        "any other probability."
    )
    lifted: dict[str, Any] = {name: replace(split, logits=zeros.lifted(split.logits)) for name, split in splits.items()}
    return replace(evidence, **lifted, notes=[*evidence.notes, note])
