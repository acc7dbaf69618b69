"""How to use the model that ships: its commands, and its guarantees, checked. ``calibrate``'s page has them too."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, permutations
from shlex import quote

import numpy as np

from orchestrator.report.drawing import GREY, LINES, Command, Section, short
from orchestrator.report.names import site_name
from orchestrator.report.table import Cell, Figure, Table
from orchestrator.report.verdict import adapt_command, bundle_of, predict_command
from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions
from orchestrator.store.files import LocalStore
from orchestrator.store.folder import BEST, COPIES
from trainables.calibrators.base import Predictions
from trainables.data.info import rare_classes
from trainables.data.layouts.labels import positive_index, usual_positive
from trainables.shipping.certifying import guarantees_from
from trainables.shipping.evidence.guarantees import CONFIDENCE, Guarantees
from trainables.shipping.format import BundleFolder
from trainables.shipping.manifest import MANIFEST
from trainables.shipping.prediction.labels_needed import ENOUGH_TO_ADAPT
from trainables.support.tensor_files import from_bytes

_COVERAGE = 0.9
_MAX_ERROR = 0.05
RECALL = 0.9
_RISK_CURVES = 7


def sections(outcome: Outcome, saved: SavedPredictions) -> Iterator[Section]:
    data, store = outcome.data, outcome.folder.store
    bundle = bundle_of(outcome) if outcome.has_bundle else ""
    if bundle:
        yield commands_section(bundle, has_model=True, has_masks=bool(data.pixels))
    if outcome.winner is None or data.pixels:
        return
    shifts = shipped_predictions(outcome, saved)
    test = shifts.pop("test")
    left_out = from_bytes(store.read(COPIES)).get("test")
    test = test if left_out is None else test.rows(~left_out)
    stored = None  # the bundle's own can differ a little, if its backbone's features came from other arithmetic
    if bundle and isinstance(store, LocalStore) and store.exists(f"{BEST}/{MANIFEST}"):
        stored = BundleFolder.open(store.root / BEST).evidence().get("guarantees")
    if len(test.labels):
        detected = positive_of_two(outcome)
        detected = next(iter(rare_classes(data.class_counts)), None) if detected is None else detected
        yield Promises(stored or guarantees_from(test), test, shifts, data.classes, detected, bundle).section()


def shipped_predictions(outcome: Outcome, saved: SavedPredictions) -> dict[str, Predictions]:
    """On ``test``, and on each shifted split whose logits were kept."""
    splits = (split for split in ("test", *outcome.shifts) if split not in saved.brief)
    return {split: saved.predictions(outcome.shipped, outcome.shipped_alone.calibrator, split) for split in splits}


def positive_of_two(outcome: Outcome) -> int | None:
    return positive_among(outcome.data.classes, outcome.data.class_counts, outcome.folder.config().get("positive"))


def positive_among(classes: Sequence[str], counts: Sequence[float], asked: str | None) -> int | None:
    """``None`` unless there are two. ``asked`` is the one that the user named."""
    if len(classes) != 2:
        return None
    return usual_positive(classes, counts) if asked is None else positive_index(asked, classes)


def commands_section(bundle: str, has_model: bool, has_masks: bool = False) -> Section:
    """``bundle`` is quoted for a shell."""
    section = Section("How to use it")
    if has_masks:
        section.paragraphs = ["Predict for new images, given as INPUT.", Command(predict_command(bundle))]
        return section
    inputs = "new inputs, laid out as the data was" if has_model else "a file of the model's new scores"
    section.paragraphs = [
        f"Get a class and calibrated probabilities for each row. INPUT is {inputs}.",
        Command(predict_command(bundle)),
        "Check new data for drift. If it has labels, this also checks the scores and the guarantees.",
        Command(f"peacock evaluate {bundle} DATA --out checked"),
    ]
    if has_model:
        section.paragraphs += [
            f"Adapt it to another site. SITE is that site's inputs, and LABELLED is about {ENOUGH_TO_ADAPT} of them "
            "with labels, drawn at random.",
            Command(adapt_command(bundle)),
        ]
    return section


@dataclass(frozen=True)
class Promises:
    """The guarantees that a bundle ships, and what becomes of them elsewhere."""

    shipped: Guarantees
    test: Predictions
    """The rows that set them."""
    others: Mapping[str, Predictions]
    classes: Sequence[str]
    detected: int | None
    """The class whose recall matters, if one does."""
    bundle: str
    """Quoted for a shell. It is empty until there is one."""
    are_shifted: bool = True
    """Otherwise the ``others`` are the parts of ``test`` at each site."""

    def section(self) -> Section:
        checks = {name: _checked(self.shipped, own) for name, own in self.others.items()}
        section = Section("Which predictions to accept")
        section.paragraphs = [*self._threshold(checks), *self._sets(checks), *self._recall()]
        with section.panel("Risk against coverage", "accepted, surest first (%)", "error among those (%)") as axes:
            curves = islice({"test": self.test, **self.others}.items(), _RISK_CURVES)
            for (name, own), line in zip(curves, LINES, strict=False):
                outcomes = guarantees_from(Predictions(own.logits, own.labels, None))
                wrong = outcomes.is_wrong[np.argsort(-outcomes.confidence, kind="stable")].cumsum()
                counts = np.unique(np.linspace(min(10, len(wrong)), len(wrong), 100).astype(int))
                errors = 100 * wrong[counts - 1] / counts
                axes.plot(100 * counts / len(wrong), errors, linestyle=line, label=short(site_name(name)))
            axes.axhline(100 * _MAX_ERROR, color=GREY, linewidth=0.8)
            axes.set(xlim=(0, 100), ylim=(0, None))

        halves = [self.test.rows(rows) for rows in self.test.halves() if len(rows)]
        if crossed := [_checked(guarantees_from(one), other) for one, other in permutations(halves, 2)]:
            checks = {"test": np.concatenate(crossed, 1)} | checks
        text = (
            f"The guarantees are set on {self.shipped.basis}, none of which trained, calibrated or chose the model. "
            "The first row sets them on each half of those, and checks them on the other half."
        )
        if self.others and self.are_shifted:
            text += " The other rows apply the shipped ones under each shift. peacock predict withholds them from a "
            text += "batch that has drifted."
        elif self.others:
            text += " The other rows apply the shipped ones to each site's share of those examples."
        header = ["Data", "Coverage (%)", "Classes in a set", "Accepted (%)", "Error among those (%)"]
        rows = [[name, *_cells(own)] for name, own in checks.items()]
        section.fold("The guarantees, checked", text).tables.append(
            Table("guarantees", f"For a coverage of {_COVERAGE:.0%} and an error of {_MAX_ERROR:.0%}.", header, rows, 1)
        )
        return section

    def _threshold(self, checks: Mapping[str, np.ndarray]) -> Iterator[str | Command]:
        if (threshold := self.shipped.threshold(_MAX_ERROR)) is None:
            yield f"There is no threshold to accept predictions by: {self.shipped.shortfall(_MAX_ERROR)}"
            return
        said = [
            f"Accept a prediction if its confidence is at least {threshold:.6g}. That accepts "
            f"{(self.shipped.confidence >= threshold).mean():.0%} of the held-out examples. With probability "
            f"{CONFIDENCE:.0%}, at most {_MAX_ERROR:.0%} of those that it accepts on data like them are wrong."
        ]
        if errors := {name: wrong.sum() / taken.sum() for name, (*_, taken, wrong) in checks.items() if taken.any()}:
            worst = max(errors, key=errors.__getitem__)
            said.append(
                f"{self._at_worst(worst)} it accepts {checks[worst][2].mean():.0%}, and {errors[worst]:.1%} of those "
                "are wrong."
            )
        elif checks:
            said.append("It accepts nothing on the other sets.")
        yield " ".join(filter(None, [*said, self.shipped.wrongly_accepted(threshold, self.classes)]))
        yield from self._command(f"--max-error {_MAX_ERROR}")

    def _sets(self, checks: Mapping[str, np.ndarray]) -> Iterator[str | Command]:
        cutoff = self.shipped.cutoffs(_COVERAGE, 1)[0]
        said = [
            f"For a set of classes that holds the true one at least {_COVERAGE:.0%} of the time, keep every class "
            f"whose probability is at least {cutoff:.6g}."
        ]
        if checks:
            worst = min(checks, key=lambda name: checks[name][0].mean())
            said.append(f"{self._at_worst(worst)} the sets hold it {checks[worst][0].mean():.1%} of the time.")
        yield " ".join(filter(None, [*said, self.shipped.left_out_of_sets(_COVERAGE, self.classes)]))
        yield from self._command(f"--coverage {_COVERAGE}")

    def _recall(self) -> Iterator[str | Command]:
        if (label := self.detected) is None:
            return
        name = self.classes[label]
        if not (least := self.shipped.recall_threshold(label, RECALL)):
            yield self.shipped.recall_shortfall(label, RECALL, name)
            return

        def named(rows: Predictions) -> np.ndarray:
            return rows.logits.double().softmax(1)[:, label].numpy() >= least

        said = (
            f"To find at least {RECALL:.0%} of '{name}', with probability {CONFIDENCE:.0%}, name it wherever its "
            f"calibrated probability is at least {least:.6g}. That names it for {named(self.test).mean():.1%} of the "
            "held-out examples."
        )
        found = {site: named(own)[own.labels.numpy() == label] for site, own in self.others.items()}
        if recalls := {site: own.mean() for site, own in found.items() if len(own)}:
            worst = min(recalls, key=recalls.__getitem__)
            said += f" {self._at_worst(worst)} it finds {found[worst].sum():,} of {len(found[worst]):,}."
        yield said
        yield from self._command(f"--min-recall {RECALL} {quote(f'--positive={name}')}")

    def _at_worst(self, name: str) -> str:
        where = "under shift" if self.are_shifted else "for any one site"
        return f"That is not promised {where}. On {site_name(name)}{', the worst' * (len(self.others) > 1)},"

    def _command(self, flags: str) -> list[Command]:
        return [Command(predict_command(self.bundle, flags))] if self.bundle else []


def _checked(guarantees: Guarantees, checked: Predictions) -> np.ndarray:
    """For each row: whether its set covers, the set's size, whether it is accepted, and whether wrongly."""
    probabilities = checked.logits.double().softmax(1).numpy()
    labels = checked.labels.numpy()
    sets = probabilities >= guarantees.cutoffs(_COVERAGE, probabilities.shape[1])
    threshold = guarantees.threshold(_MAX_ERROR)
    accepted = probabilities.max(1) >= (np.inf if threshold is None else threshold)
    is_wrong = probabilities.argmax(1) != labels
    return np.stack([sets[np.arange(len(labels)), labels], sets.sum(1), accepted, accepted & is_wrong])


def _cells(outcomes: np.ndarray) -> list[Cell]:
    covered, size, accepted, wrong = outcomes.mean(1).tolist()
    error = Figure([100 * wrong / accepted] if accepted else [])
    return [Figure([100 * covered]), Figure([size], 2), Figure([100 * accepted]), error]
