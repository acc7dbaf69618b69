"""Judges a bundle on new data: drift, and with labels its scores and guarantees; then says what to do next."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from trainables.calibrators.base import Predictions
from trainables.data.info import rare_classes
from trainables.data.tabular.names import column_name
from trainables.metrics.intervals import scores_with_intervals
from trainables.metrics.names import FLOOR
from trainables.shipping.calibration.division import with_copies_together, with_marks
from trainables.shipping.contents import Contents
from trainables.shipping.evaluation.annotations import MONTH, MOST_PARTS, SITE, UNLABELLED
from trainables.shipping.evaluation.new_data import Observed
from trainables.shipping.evaluation.promises import FALSE_ALARMS, Promise, promises
from trainables.shipping.evaluation.result import Evaluation, Measured
from trainables.shipping.evidence.drift import FEWEST_ROWS, TRAITS, Change
from trainables.shipping.labels_needed import labels_needed
from trainables.shipping.manifest import Manifest, positive_of
from trainables.shipping.prediction.decisions import Asked, check, what_drifted
from trainables.support.wording import counted, listed

_NAMED_PARTS = 5
_LEAST_ECE = 0.05
_LEAST_INTERCEPT = 0.5
"""Smaller faults of calibration are shown, and raise no alarm."""
_LOWEST_LOGIT = -100


@dataclass(frozen=True)
class Names:
    """For the commands in the next step."""

    bundle: str = "BUNDLE"
    data: str = "DATA"
    flags: str = ""


def to_check(
    contents: Contents, coverage: float, by_class: bool, max_error: float, min_recall: float | None, positive: Any
) -> Asked:
    """The guarantees to check. A recall is among them wherever there is a class to detect."""
    if min_recall is None and (positive is not None or len(contents.manifest.classes) == 2):
        min_recall = 0.9
    asked = Asked(max_error, coverage, by_class, min_recall=min_recall, positive=positive)
    if min_recall is not None:
        positive_of(contents.manifest, positive)
    if contents.guarantees:
        check(contents, asked)
    return asked


def evaluate(contents: Contents, observed: Observed, asked: Asked, names: Names) -> Evaluation:
    manifest, annotations = contents.manifest, observed.annotations
    judge = _Judge(contents, observed, asked)
    count = len(annotations.labels)
    change = judge.change(np.ones(count, bool))
    whole = judge.measured(np.ones(count, bool), change, 1)
    positive = None if judge.positive is None else manifest.classes[judge.positive]
    problems = [*_of_inputs(contents, change), *_broken(whole), *_miscalibrated(manifest, whole, judge)]

    notes = [*observed.notes, *judge.notes]
    chosen = {}
    for title, each in annotations.parts.items():
        if len(parts := _parts(title, each)) > 1:
            chosen[title] = parts
        if len(set(each)) > len(parts):
            notes.append(f"By {title}, only the {len(parts)} {'latest' if title == MONTH else 'largest'} are shown.")
    tests = sum(map(len, chosen.values()))
    read = set(map(column_name, manifest.inputs.columns if manifest.inputs else ()))
    by: dict[str, dict[str, Measured]] = {title: {} for title in chosen}
    for title, parts in chosen.items():
        # One value of a column that the model reads is unlike the whole by its very choice.
        is_comparable = title == MONTH or (title == SITE and column_name(annotations.titles[SITE]) not in read)
        for name in parts:
            rows = annotations.parts[title] == name
            by[title][name] = judge.measured(rows, judge.change(rows) if is_comparable else None, tests)
    of_parts = list(_of_parts(by, whole))

    return Evaluation(
        **vars(whole),
        verdict=_verdict(manifest, whole, positive, bool(problems)),
        drifted=whole.change == "drift",
        positive=positive,
        by=by,
        problems=problems,
        notes=[*problems, *of_parts, *notes],
        next_step=_next_step(contents, whole, bool(problems), bool(of_parts), names),
    )


def labelled_rows(observed: Observed) -> Predictions:
    """Copies of a row are in one group. A probability of zero is raised, so that the NLL stays finite."""
    rows = observed.annotations.labels != UNLABELLED
    logits = torch.from_numpy(observed.predicted.probabilities[rows]).log().clamp(min=_LOWEST_LOGIT)
    labels, groups = (torch.from_numpy(own[rows]) for own in (observed.annotations.labels, observed.annotations.groups))
    predictions = Predictions(logits, labels, None, groups)
    return with_copies_together(with_marks(predictions)) if len(labels) else predictions


def held_out_scores(manifest: Manifest) -> Mapping[str, float]:
    """Those measured when the bundle was made."""
    scores: Any = manifest.origin.get("scores") or {}
    return scores.get("test") or scores.get("held out") or {}


class _Judge:
    """Measures any of the rows."""

    def __init__(self, contents: Contents, observed: Observed, asked: Asked) -> None:
        self._profile, self._traits = contents.profile, contents.traits
        self._measures = observed.predicted.for_drift()
        self._is_labelled = observed.annotations.labels != UNLABELLED
        self.labelled = labelled_rows(observed)
        self.positive = None if asked.min_recall is None else positive_of(contents.manifest, asked.positive)
        self.notes = []
        self._promises: list[Promise] = []
        if contents.profile is None:
            self.notes.append("This bundle has no profile of its held-out examples, so drift was not checked.")
        if not self._is_labelled.any():
            return
        if contents.guarantees is None:
            self.notes.append("This bundle holds no guarantee to check.")
            return
        probabilities = observed.predicted.probabilities[self._is_labelled]
        made = list(promises(contents, asked, probabilities, self.labelled.labels.numpy()))
        self._promises = [own for own in made if isinstance(own, Promise)]
        self.notes += [f"Not checked: the bundle's {own}" for own in made if isinstance(own, str)]

    def change(self, rows: np.ndarray) -> Change | None:
        if self._profile is None:
            return None
        return self._profile.compare({name: own[rows] for name, own in self._measures.items()})

    def measured(self, rows: np.ndarray, change: Change | None, tests: int) -> Measured:
        """``tests`` is the number of parts that share the risk of a false alarm."""
        chosen = rows[self._is_labelled]
        measured = Measured(rows=int(rows.sum()), labelled=int(chosen.sum()), change=change.kind if change else None)
        if change and self._traits:
            titles = (self._traits.title(at) for block, at in change.where if block == TRAITS)
            measured = replace(measured, columns=list(dict.fromkeys(titles)))
        if not chosen.any():
            return measured
        own = self.labelled.rows(torch.from_numpy(chosen))
        scores, intervals = scores_with_intervals(own.logits, own.labels, own.sources, self.positive)
        risk = FALSE_ALARMS / (tests * max(1, len(self._promises)))
        groups = self.labelled.sources.numpy()
        checked = {promise.name: promise.checked(chosen, groups, risk) for promise in self._promises}
        return replace(measured, scores=scores, intervals=intervals, guarantees=checked)


def _parts(title: str, names: pd.Categorical) -> list[str]:
    sizes = names.remove_unused_categories().value_counts()
    chosen = (sizes.iloc[-MOST_PARTS:] if title == MONTH else sizes.nlargest(MOST_PARTS)).index
    return [name for name in sizes.index if name in chosen]


def _of_inputs(contents: Contents, change: Change | None) -> Iterator[str]:
    if change and change.kind == "drift":
        yield (
            f"These inputs have drifted: they differ from the held-out examples in {what_drifted(contents, change)}. "
            "peacock predict withholds its guarantees from them."
        )
    if change and change.kind == "frequencies":
        yield "The class frequencies have changed, though each class looks as it did."


def _broken(measured: Measured) -> Iterator[str]:
    for name, own in measured.broken.items():
        yield f"A guarantee is broken: the {name} is {own.observed:.1%}, where {100 * own.promised:g}% was promised."


def _miscalibrated(manifest: Manifest, whole: Measured, judge: _Judge) -> Iterator[str]:
    """The ECE is blind to a rare class, whose probabilities are all small."""
    low, high = whole.intervals.get("intercept", (0, 0))
    if whole.intervals.get("ece", (0, 0))[0] > max(_LEAST_ECE, held_out_scores(manifest).get("ece", 0)):
        ece, floor = whole.scores["ece"], whole.scores[FLOOR]
        yield f"The probabilities are clearly miscalibrated: ECE is {ece:.1%}, where chance would give {floor:.1%}."
    elif judge.positive is not None and max(low, -high) > _LEAST_INTERCEPT:
        expected = judge.labelled.logits[:, judge.positive].exp().mean()
        found = (judge.labelled.labels == judge.positive).double().mean()
        yield (
            f"The probabilities are clearly miscalibrated: they expect {expected:.1%} of the rows to be "
            f"'{manifest.classes[judge.positive]}', and {found:.1%} are."
        )


def _of_parts(by: Mapping[str, Mapping[str, Measured]], whole: Measured) -> Iterator[str]:
    """Where the whole hides a fault, or owes it to a few of its parts."""
    for title, parts in by.items():
        drifted = [name for name, own in parts.items() if own.change == "drift"]
        if drifted and (whole.change != "drift" or 2 * len(drifted) <= len(parts)):
            yield f"By {title}, the inputs have drifted in {listed(drifted, _NAMED_PARTS)}."
        for name, overall in whole.guarantees.items():
            checks = {part: own.guarantees[name] for part, own in parts.items() if own.labelled}
            short = [f"{part} ({own.observed:.1%})" for part, own in checks.items() if own.verdict == "broken"]
            are_few = 2 * len(short) <= len(checks) and any(own.verdict == "held" for own in checks.values())
            if short and (overall.verdict != "broken" or are_few):
                where = listed(short, _NAMED_PARTS)
                yield f"By {title}, the {name} is clearly worse than {100 * overall.promised:g}% in {where}."


def _verdict(manifest: Manifest, whole: Measured, positive: str | None, has_problems: bool) -> str:
    scores = whole.scores
    if not whole.labelled:
        inputs = counted(whole.rows, "input")
        if has_problems:
            return f"The model needs attention: these {inputs} are unlike its held-out examples."
        if whole.change == "none":
            return f"These {inputs} are like the model's held-out examples."
        return f"Drift cannot be judged {f'from {inputs}' if whole.change else 'by this bundle'}."
    counts: Sequence[float] = manifest.inputs.class_counts if manifest.inputs else manifest.priors
    if rare_classes(counts) and "auroc" in scores:
        figures = (
            f"AUROC is {scores['auroc']:.3f}, average precision for '{positive}' {scores['average_precision']:.3f}"
        )
    else:
        figures = f"accuracy is {scores['accuracy']:.1%}"
    opening = "The model needs attention" if has_problems else "Nothing is clearly wrong"
    rows = counted(whole.labelled, "labelled row")
    return f"{opening}. On {rows}, {figures}, NLL {scores['nll']:.3f} and ECE {scores['ece']:.1%}."


def _next_step(contents: Contents, whole: Measured, has_problems: bool, parts_differ: bool, names: Names) -> str:
    bundle, data = names.bundle, names.data
    has_model = contents.manifest.inputs is not None

    def calibrate(rows: str, beside: str = "") -> str:
        source = f"{bundle}{beside} --data {rows}" if has_model else rows
        return f"peacock calibrate {source}{names.flags}"

    if whole.labelled == whole.rows and has_problems:
        beside = f" --unlabelled {data}" * (whole.change == "drift")
        return f"Renew the calibration and the guarantees with these labels: {calibrate(data, beside)}"
    if whole.labelled and has_problems:
        return f"Save the rows that have labels as LABELLED, and run: {calibrate('LABELLED', f' --unlabelled {data}')}"
    if whole.change == "drift":
        command = calibrate("LABELLED", f" --unlabelled {data}")
        return f"{labels_needed(contents)} " * has_model + f"Label some of these inputs at random, and run: {command}"
    if whole.change == "frequencies":
        return (
            "Label some of these inputs to renew the guarantees. For the calibration alone, run: "
            f"peacock calibrate {bundle} --priors estimate --data {data}{names.flags}"
        )
    if parts_differ:
        return f"To calibrate for a part that differs, take labelled rows of it, and run: {calibrate('LABELLED')}"
    if whole.change == "too few":
        return f"Evaluate again with more rows. Judging drift takes at least {FEWEST_ROWS} independent ones."
    if not whole.labelled:
        return (
            "Label some of these inputs from time to time, and evaluate those. Only labels show a change in the labels."
        )
    if contents.guarantees is None:
        return f"To get guarantees from these labels, run: {calibrate(data)}"
    return "Go on using this bundle, and evaluate the next batch."
