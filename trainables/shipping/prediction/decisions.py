"""From a batch's probabilities to its classes, sets and acceptances, with only the guarantees that hold for it."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
from pandas import DataFrame

from trainables.data.layouts.labels import are_customary
from trainables.errors import InputError
from trainables.shipping.contents import Contents
from trainables.shipping.evidence.drift import DISTANCE, FEWEST_ROWS, TRAITS, Change
from trainables.shipping.evidence.familiarity import Familiarity
from trainables.shipping.evidence.guarantees import CONFIDENCE, Guarantees
from trainables.shipping.manifest import positive_of
from trainables.shipping.prediction.asked import Asked
from trainables.shipping.prediction.kept_columns import after_kept
from trainables.shipping.prediction.labels_needed import labels_needed
from trainables.shipping.prediction.probabilities import Predicted
from trainables.shipping.prediction.rules import Costs, Rule, Threshold
from trainables.support.wording import counted, listed

COLUMNS = ("input", "class", "confidence")
DECISIONS = ("set", "accepted", "unfamiliar")
_CHANCE_REPEATS = 0.05


@dataclass(frozen=True)
class Decisions:
    classes: Sequence[str]
    probabilities: np.ndarray
    rule: Rule
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    """Those of ``DECISIONS`` that were asked for. ``set`` is N x K."""
    warning: str | None = None
    """If the batch is not like the held-out examples: how, and what is withheld."""
    notes: Sequence[str] = ()

    @property
    def messages(self) -> list[str]:
        return [*filter(None, [self.warning]), *self.notes]

    def frame(self, names: Sequence[Any], kept: DataFrame) -> DataFrame:
        """``confidence`` is the probability of the class that is named. The ``kept`` columns come first."""
        p = self.probabilities
        chosen = self.rule.choose(p)
        firsts = names, np.array(self.classes)[chosen], p[np.arange(len(p)), chosen]
        columns: dict[str, Any] = dict(zip(COLUMNS, firsts, strict=True))
        columns |= {f"p({name})": own for name, own in zip(self.classes, p.T, strict=True)} | self.columns
        if "set" in columns:
            columns["set"] = [_set_text(compress(self.classes, row)) for row in columns["set"]]
        return after_kept(DataFrame(columns), kept)


def check(contents: Contents, asked: Asked) -> None:
    """Refuses what cannot be given, before any input is read."""
    decide(contents, asked, Predicted(np.empty((0, len(contents.manifest.classes)))))


def decide(contents: Contents, asked: Asked, predicted: Predicted) -> Decisions:
    probabilities = predicted.probabilities
    change = contents.profile.compare(predicted.for_drift()) if contents.profile else Change()
    rule, notes = _rule(contents, asked, change)
    columns = {}
    if asked.coverage is not None:
        cutoffs, note = _cutoffs(contents, change, asked.coverage, asked.by_class)
        columns["set"] = probabilities >= cutoffs
        notes.append(note)
    if asked.max_error is not None:
        threshold, note = threshold_for(contents, change, asked.max_error, above=rule.overruled_up_to)
        columns["accepted"] = probabilities.max(1) >= (np.inf if threshold is None else threshold)
        notes.append(note)
    if asked.unfamiliar:
        columns["unfamiliar"] = _familiarity(contents).is_unfamiliar(predicted.measures.get(DISTANCE, np.empty((0, 1))))
    if asked.wants_a_guarantee and len(probabilities):
        notes += _limits(contents, change, predicted)
    warning = _warning(contents, change, asked, columns)
    return Decisions(contents.manifest.classes, probabilities, rule, columns, warning, list(filter(None, notes)))


def threshold_for(
    contents: Contents, change: Change, max_error: float, confidence: float = CONFIDENCE, above: float = 0
) -> tuple[float | None, str | None]:
    """The one that holds after that change; and why there is none, or which class it neglects.

    It certifies the likeliest class. So where a rule can name another, it lies ``above`` the confidences that allow it.
    """
    guarantees = guarantees_of(contents)
    classes = contents.manifest.classes
    if guarantees.threshold(max_error, confidence) is None:
        return None, guarantees.shortfall(max_error, confidence)
    if (usual := guarantees.threshold(max_error, confidence, above=above)) is None:
        return None, (
            f"Nothing is accepted. Only above a confidence of {above:.6g} is the class that is named always the "
            f"likeliest, and the held-out examples there cannot certify an error of {100 * max_error:g}%."
        )
    if change.kind == "frequencies":
        return guarantees.threshold(max_error, confidence, len(classes), above), None
    return (None, None) if change.kind == "drift" else (usual, guarantees.wrongly_accepted(usual, classes))


def what_drifted(contents: Contents, change: Change) -> str:
    """The inputs' own traits where they show it, since a user can check those."""
    traits = [column for block, column in change.where if block == TRAITS]
    if traits and contents.traits:
        return contents.traits.named(traits)
    return "what the model makes of them" if contents.manifest.inputs else "the model's scores"


def _rule(contents: Contents, asked: Asked, change: Change) -> tuple[Rule, list[str | None]]:
    """A recall holds at any class frequencies. Under drift, only calling every row positive is sure to keep it."""
    manifest = contents.manifest
    if asked.threshold is None and asked.min_recall is None:
        return Costs.parse({} if asked.costs is None else asked.costs, manifest.classes), []
    positive = positive_of(manifest, asked.positive)
    name = manifest.classes[positive]
    notes: list[str | None] = []
    if asked.positive is None and manifest.positive is None and not are_customary(manifest.classes):
        notes.append(f"The class to detect is taken to be '{name}'. --positive CLASS names it.")
    if asked.min_recall is None:
        return Threshold(positive, asked.threshold or 0), notes
    guarantees = guarantees_of(contents)
    if not (least := guarantees.recall_threshold(positive, asked.min_recall)):
        shortfall = guarantees.recall_shortfall(positive, asked.min_recall, name)
        notes.append(f"{shortfall} So every row is called '{name}'.")
    elif change.kind == "drift":
        notes.append(f"--threshold {least:.8g} applies the rule that was certified, and promises nothing.")
    return Threshold(positive, 0 if change.kind == "drift" else least), notes


def _cutoffs(contents: Contents, change: Change, coverage: float, by_class: bool) -> tuple[np.ndarray, str | None]:
    """Sets by class hold at any class frequencies. Under drift, only a set of every class is sure to."""
    guarantees = guarantees_of(contents)
    classes = contents.manifest.classes
    by_class = by_class or change.kind == "frequencies"
    cutoffs = guarantees.cutoffs(coverage, len(classes), by_class)
    if change.kind == "drift":
        return np.zeros_like(cutoffs), None
    if always := list(compress(classes, cutoffs == 0)):
        return cutoffs, f"Too few held-out examples for that coverage: every set holds {listed(always)}."
    return cutoffs, None if by_class else guarantees.left_out_of_sets(coverage, classes)


def guarantees_of(contents: Contents) -> Guarantees:
    if contents.guarantees is None:
        raise InputError(
            "This bundle holds no guarantee, which needs labelled examples that the model has not seen. Run "
            "`peacock calibrate BUNDLE --data PATH` on some hundreds, or `peacock calibrate` on such scores, or "
            "its sweep again. Segmentation has none."
        )
    return contents.guarantees


def _familiarity(contents: Contents) -> Familiarity:
    if contents.familiarity is None:
        raise InputError(
            "This bundle holds no features of its training data, so drop --unfamiliar. A sweep's bundle has them "
            "if it reads a table or features, has a backbone, or has a network that ends in an nn.Linear. Run the "
            "sweep again to renew an older one."
        )
    return contents.familiarity


def _warning(contents: Contents, change: Change, asked: Asked, columns: dict[str, np.ndarray]) -> str | None:
    if change.kind not in ("drift", "frequencies"):
        return None
    effects = []
    if asked.max_error is not None:
        is_strict = columns["accepted"].any()
        effects.append("only what holds at any frequencies is accepted" if is_strict else "nothing is accepted")
    if asked.coverage is not None:
        is_drift = change.kind == "drift"
        effects.append("every set holds every class" if is_drift else "the sets are made by class, which still holds")
    if asked.min_recall is not None:
        name = contents.manifest.classes[positive_of(contents.manifest, asked.positive)]
        effects.append(
            f"every row is called '{name}'"
            if change.kind == "drift"
            else "the recall is kept, which holds at any frequencies"
        )
    elif asked.costs is not None:
        effects.append("the class that is named may not be the one of least cost")
    effect = f" So {', and '.join(effects)}." if effects else ""
    renewal = _renewal(contents, asked)
    if change.kind == "drift":
        return (
            f"These inputs have drifted: they differ from the held-out examples in {what_drifted(contents, change)}. "
            f"Neither the calibration nor the guarantees can be trusted for them.{effect} {renewal}"
        )
    return (
        "The class frequencies have changed, though each class looks as it did. The calibration and the guarantees "
        f"were for the old ones.{effect} {renewal} For the calibration alone, peacock calibrate BUNDLE --priors "
        "estimate --data PATH needs no labels."
    )


def _renewal(contents: Contents, asked: Asked) -> str:
    opening = "To renew both, label some of these inputs, and run peacock calibrate"
    if contents.manifest.inputs is None:
        return f"{opening} on their scores."
    command = f"{opening} BUNDLE --data LABELLED --unlabelled INPUTS."
    return f"{command} {labels_needed(contents, asked)}" if asked.wants_a_guarantee else command


def _limits(contents: Contents, change: Change, predicted: Predicted) -> list[str]:
    notes = []
    seen = 0 if predicted.is_seen is None else int(predicted.is_seen.sum())
    count = len(predicted.probabilities) - seen
    if seen > _CHANCE_REPEATS * len(predicted.probabilities):
        notes.append(
            f"{seen:,} of these inputs trained, calibrated or chose the model. The guarantees are for new ones."
        )
    if contents.profile is None:
        notes.append("This bundle has no profile of its held-out examples, so these inputs were not checked for drift.")
    elif change.kind == "too few":
        fewest = round(FEWEST_ROWS * contents.profile.crowding)
        sample = "The bundle's held-out sample" if count >= fewest else f"A batch of {counted(count, 'new input')}"
        notes.append(
            f"{sample} is too small to judge drift by, which takes {fewest:,}. The guarantees hold only if these "
            "inputs are like the held-out examples."
        )
    if contents.manifest.guaranteed_for == "groups":
        notes.append(
            "These guarantees are for one row drawn from each group, and large groups may fare worse. Run the sweep "
            "again, which trains nothing, to have them for every prediction."
        )
    return notes


def _set_text(classes: Iterable[str]) -> str:
    """Joined by bars, with a name that holds a bar or a quotation mark quoted as in CSV."""
    csv.writer(text := io.StringIO(), delimiter="|", lineterminator="").writerow(classes)
    return text.getvalue()
