"""Judges a bundle on new data, as a whole and by part: drift, and with labels its scores and guarantees."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from trainables.calibrators.base import Predictions
from trainables.data.tabular.names import column_name
from trainables.metrics.intervals import scores_with_intervals
from trainables.shipping.calibration.division import with_copies_together, with_marks
from trainables.shipping.contents import Contents
from trainables.shipping.evaluation import verdict
from trainables.shipping.evaluation.annotations import MONTH, MOST_PARTS, SITE, UNLABELLED
from trainables.shipping.evaluation.new_data import Observed
from trainables.shipping.evaluation.promises import FALSE_ALARMS, Promise, promises
from trainables.shipping.evaluation.result import Evaluation, Measured
from trainables.shipping.evidence.drift import TRAITS, Change
from trainables.shipping.manifest import Manifest, positive_of
from trainables.shipping.prediction.asked import Asked
from trainables.shipping.prediction.decisions import check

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
    usual_ece = held_out_scores(manifest).get("ece", 0)
    problems = [*verdict.of_inputs(contents, change), *verdict.of_guarantees(whole)]
    problems += verdict.of_calibration(manifest, whole, judge.labelled, judge.positive, usual_ece)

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
    of_parts = list(verdict.of_parts(by, whole))

    return Evaluation(
        **vars(whole),
        verdict=verdict.in_a_sentence(manifest, whole, positive, bool(problems)),
        drifted=whole.change == "drift",
        positive=positive,
        by=by,
        problems=problems,
        notes=[*problems, *of_parts, *notes],
        next_step=verdict.next_step(contents, whole, bool(problems), bool(of_parts), **vars(names)),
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
