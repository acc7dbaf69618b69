"""From a batch's probabilities to its sets and acceptances, with only the guarantees that hold for that batch."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
from pandas import DataFrame

from trainables.decisions.drift import DISTANCE, FEWEST_ROWS, TRAITS, Change, Measures, of_probabilities
from trainables.decisions.guarantees import CONFIDENCE, Guarantees
from trainables.errors import InputError
from trainables.shipping.loading import Contents
from trainables.support.wording import counted, listed

COLUMNS = ("input", "class", "confidence")
DECISIONS = ("set", "accepted", "unfamiliar")


@dataclass(frozen=True)
class Asked:
    """The flags of ``peacock predict``."""

    max_error: float | None = None
    coverage: float | None = None
    by_class: bool = False
    unfamiliar: bool = False

    @property
    def wants_a_guarantee(self) -> bool:
        return self.max_error is not None or self.coverage is not None


@dataclass(frozen=True)
class Decisions:
    classes: Sequence[str]
    probabilities: np.ndarray
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    """Those of ``DECISIONS`` that were asked for. ``set`` is N x K."""
    warning: str | None = None
    """If the batch is not like the held-out examples: how, and what is withheld."""
    notes: Sequence[str] = ()

    @property
    def messages(self) -> list[str]:
        return [*filter(None, [self.warning]), *self.notes]

    def frame(self, names: Sequence[Any]) -> DataFrame:
        p = self.probabilities
        likeliest = np.array(self.classes)[p.argmax(1)]
        columns: dict[str, Any] = dict(zip(COLUMNS, (names, likeliest, p.max(1)), strict=True))
        columns |= {f"p({name})": own for name, own in zip(self.classes, p.T, strict=True)} | self.columns
        if "set" in columns:
            columns["set"] = [_set_text(compress(self.classes, row)) for row in columns["set"]]
        return DataFrame(columns)


def check(contents: Contents, asked: Asked) -> None:
    """Refuses what cannot be given, before any input is read."""
    decide(contents, asked, np.empty((0, len(contents.manifest.classes))), {})


def decide(contents: Contents, asked: Asked, probabilities: np.ndarray, measures: Measures) -> Decisions:
    """``measures`` are those of the inputs and their features, if there are any."""
    classes = contents.manifest.classes
    if asked.by_class and asked.coverage is None:
        raise InputError("--by-class changes the sets of --coverage. Add that, as in --coverage 0.9.")
    change = Change()
    if contents.profile:
        change = contents.profile.compare(measures | of_probabilities(probabilities))
    columns: dict[str, np.ndarray] = {}
    notes: list[str | None] = []
    withheld = []
    if asked.coverage is not None:
        guarantees = guarantees_of(contents)
        by_class = asked.by_class or change.kind == "frequencies"
        cutoffs = guarantees.cutoffs(asked.coverage, len(classes), by_class)
        if change.kind == "drift":
            cutoffs = 0 * cutoffs
            withheld.append("every set holds every class")
        elif always := list(compress(classes, cutoffs == 0)):
            notes.append(f"Too few held-out examples for that coverage: every set holds {listed(always)}.")
        elif not by_class:
            notes.append(guarantees.left_out_of_sets(asked.coverage, classes))
        if change.kind == "frequencies":
            withheld.append("the sets are made by class, which still holds")
        columns["set"] = probabilities >= cutoffs
    if asked.max_error is not None:
        threshold, note = usual_threshold(contents, asked.max_error)
        if change.kind in ("drift", "frequencies"):
            holds = change.kind == "frequencies" and threshold is not None
            threshold = guarantees_of(contents).threshold(asked.max_error, each_of=len(classes)) if holds else None
            withheld.append("nothing is accepted" if threshold is None else "the threshold is one that holds for any")
        else:
            notes.append(note)
        columns["accepted"] = probabilities.max(1) >= (np.inf if threshold is None else threshold)
    if asked.unfamiliar:
        if contents.familiarity is None:
            raise InputError(
                "This bundle holds no features of its training data, so drop --unfamiliar. A sweep's bundle has them "
                "if its network ends in an nn.Linear: run the sweep again to renew an older one."
            )
        columns["unfamiliar"] = contents.familiarity.is_unfamiliar(measures.get(DISTANCE, np.empty((0, 1))))
    if asked.wants_a_guarantee and len(probabilities):
        notes += _limits(contents, change, len(probabilities))
    return Decisions(classes, probabilities, columns, _warning(contents, change, withheld), list(filter(None, notes)))


def usual_threshold(
    contents: Contents, max_error: float, confidence: float = CONFIDENCE
) -> tuple[float | None, str | None]:
    """For data like the held-out examples; and why there is none, or which class it neglects."""
    guarantees = guarantees_of(contents)
    threshold = guarantees.threshold(max_error, confidence)
    if threshold is None:
        return None, guarantees.shortfall(max_error, confidence)
    return threshold, guarantees.wrongly_accepted(threshold, contents.manifest.classes)


def guarantees_of(contents: Contents) -> Guarantees:
    if contents.guarantees is None:
        raise InputError(
            "This bundle holds no guarantee, which needs labelled examples that the model has not seen. Run "
            "`peacock calibrate BUNDLE --data PATH` on some hundreds, or `peacock calibrate` on such scores, or "
            "its sweep again. Segmentation has none."
        )
    return contents.guarantees


def what_drifted(contents: Contents, change: Change) -> str:
    """The inputs' own traits where they show it, since a user can check those."""
    traits = [column for block, column in change.where if block == TRAITS]
    if traits and contents.traits:
        return listed(list(dict.fromkeys(map(contents.traits.name, traits))), 8)
    return "what the network sees in them" if contents.manifest.inputs else "the model's scores"


def _warning(contents: Contents, change: Change, withheld: Sequence[str]) -> str | None:
    renew = (
        "label some of these inputs, and run peacock calibrate BUNDLE --data PATH"
        if contents.manifest.inputs
        else "label some of these rows, and run peacock calibrate on them"
    )
    effect = f" So {', and '.join(withheld)}." if withheld else ""
    if change.kind == "drift":
        return (
            f"These inputs have drifted: they differ from the held-out examples in {what_drifted(contents, change)}. "
            f"The calibration and the guarantees do not hold for them.{effect} To renew both, {renew}."
        )
    if change.kind == "frequencies":
        return (
            "The class frequencies have changed, though each class looks as it did. The probabilities and the "
            f"guarantees were for the old ones.{effect} To renew both, {renew}. For the probabilities alone, "
            "peacock calibrate BUNDLE --priors estimate --data PATH needs no labels."
        )
    return None


def _limits(contents: Contents, change: Change, count: int) -> list[str]:
    notes = []
    if contents.profile is None:
        notes.append("This bundle has no profile of its held-out examples, so these inputs were not checked for drift.")
    elif change.kind == "too few":
        fewest = round(FEWEST_ROWS * contents.profile.crowding)
        notes.append(
            f"A batch of {counted(count, 'input')} is too small to judge for drift, which takes {fewest:,}. The "
            "guarantees hold only if they are like the held-out examples."
        )
    if contents.manifest.guaranteed_for == "groups":
        notes.append(
            "These guarantees are for one row drawn from each group, and large groups may fare worse. Run the sweep "
            "again, which trains nothing, to have them for every prediction."
        )
    return notes


def _set_text(classes: Any) -> str:
    """Joined by bars, with a name that holds a bar or a quotation mark quoted as in CSV."""
    csv.writer(text := io.StringIO(), delimiter="|", lineterminator="").writerow(classes)
    return text.getvalue()
