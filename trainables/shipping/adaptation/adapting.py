"""A bundle that is adapted to a site, from its unlabelled inputs with a few labels or with stated class frequencies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from trainables.calibrators.adjustment import Adjustment, frequencies_differ
from trainables.calibrators.base import Predictions
from trainables.calibrators.fitting import absent_classes
from trainables.calibrators.site_head import SiteHead
from trainables.contest.adaptation import Adaptation, Outputs, choose_adaptation
from trainables.contest.cross_validation import Entry, Evidence, applied
from trainables.errors import InputError
from trainables.metrics.groups import crowding_of
from trainables.parts.part import Part
from trainables.shipping.adaptation.normalisation import Renormalised
from trainables.shipping.calibration.encoded_inputs import Encoded
from trainables.shipping.calibration.new_site import NewSite
from trainables.shipping.calibration.priors import Priors, for_priors, stated
from trainables.shipping.calibration.recalibrating import origin_after, origin_of
from trainables.shipping.certifying import certify, finding_usual
from trainables.shipping.contents import Contents
from trainables.shipping.evidence.drift import FEWEST_ROWS, Measures, Profile, of_probabilities
from trainables.support.seeding import generator
from trainables.support.wording import counted, listed, listed_shares

_CORRECTIONS = {
    "current": "",
    "adjusted": "a temperature was fitted",
    "refitted": "a temperature, a bias for each class and a small linear head were fitted",
    "self-trained": "a small linear head was fitted, on the labels and then on its own predictions for the others",
}
_AS_IF_EXACT = 1e6
"""The number of rows that stated frequencies are worth."""
_OTHER_CORRECTION = "a temperature and a bias for each class were fitted"


@dataclass(frozen=True)
class Adapted:
    contents: Contents
    rows: Encoded
    """Those that fit it, those that may certify it, and the unlabelled, as the new bundle encodes them."""
    moved: Callable[[Encoded], Encoded]
    """From how the earlier bundle encodes rows to that."""
    entries: list[Entry]
    chosen: Entry
    """With the predictions of ``contents``."""
    account: list[str]
    """What was done, in sentences."""
    left: str | None
    """Which members were not adapted themselves."""
    notes: list[str]

    @property
    def is_changed(self) -> bool:
        return self.chosen is not self.entries[0]


def adapted(bundle: Contents, evidence: Evidence, labelled: Encoded, unlabelled: Encoded) -> Adapted:
    """The model alone, which promises nothing yet. ``labelled`` are the rows of ``val``, and then those of ``test``."""
    rows = labelled.then(unlabelled)
    pool = rows.rows(~_is_test(evidence, len(rows)))
    renormalised = Renormalised.on(bundle, pool, torch.ones(len(pool)))
    as_is = _outputs(bundle, rows, evidence)
    may_have_drifted = _may_have_drifted(bundle, *_measured(bundle, pool))
    remeasured = None
    if may_have_drifted and renormalised.changes:
        remeasured = renormalised.name, _outputs(renormalised.bundle(bundle), renormalised.moved(rows), evidence)
    choice = choose_adaptation(evidence, as_is, remeasured, may_have_drifted)

    candidate, outputs = choice.chosen, choice.chosen.outputs
    renormalised = renormalised.shrunk(0 if outputs is as_is else choice.share)
    contents, rows = renormalised.bundle(bundle), renormalised.moved(rows)
    if outputs is not as_is and choice.share < 1:
        outputs = _outputs(contents, rows, evidence)
    candidate = candidate.shrunk(choice.share, outputs, as_is.labelled.logits)
    chosen = next(entry for entry in choice.entries if entry.name == candidate.name)
    val, test = candidate.applied(outputs.labelled), outputs.test and candidate.applied(outputs.test)
    chosen = replace(chosen, evidence=replace(chosen.evidence, val=val, test=test), held_out=candidate.held_out)

    given = f"{counted(len(val.labels), 'label')} and {counted(len(unlabelled), 'unlabelled input')}"
    account = [f"{given} showed no clear gain from any change, so the model is as it was."]
    if correction := _CORRECTIONS.get(candidate.name, _OTHER_CORRECTION):
        account = [f"From {given}, {', and '.join([*renormalised.steps, correction])}."]
        if choice.share < 0.95:
            account.append(f"The labels only just favour that, so the model moves {choice.share:.0%} of the way.")
    entries = [chosen if entry.name == chosen.name else entry for entry in choice.entries]
    left = _left(renormalised) if correction else None
    notes = list(filter(None, [left, _missing_classes(evidence)]))
    return Adapted(_corrected(contents, candidate), rows, renormalised.moved, entries, chosen, account, left, notes)


def for_labels(model: Adapted, site: NewSite, source: Path, warning: str | None) -> tuple[Contents, list[str]]:
    """Certified on the site's labels that the fit did not see; and notes. From now on, it finds the site usual."""
    evidence = model.chosen.evidence
    assumed = [*model.account, *filter(None, [model.left])]
    assumed.append("It assumes that the labelled inputs were drawn at random from those that it will meet.")
    contents = replace(model.contents, seen=site.seen).stating(
        positive=evidence.positive_class,
        origin=origin_after(model.contents.manifest, model.chosen, source, warning) | {"assumed": list(assumed)},
    )
    labelled = model.chosen.scored()  # the fit is too sure of the rows that fitted it
    count = len(labelled.labels)
    crowding = crowding_of(labelled.sources.numpy())
    usual, measures = _measured(contents, model.rows)
    usual.logits[:count], usual.labels[:count] = labelled.logits, labelled.labels
    notes = []
    if _stand_apart(count, usual, measures, crowding):
        usual, measures = usual.rows(torch.arange(count)), {name: own[:count] for name, own in measures.items()}
        notes.append(
            "The labelled inputs do not look like a random sample of the unlabelled ones. The new model and its "
            "guarantees are for inputs like the labelled. Label some that are drawn at random."
        )
    return _at_home_in(contents, usual, measures, evidence.test, crowding), notes


def for_frequencies(
    bundle: Contents, unlabelled: Encoded, priors: Priors, source: Path
) -> tuple[Contents, list[str], list[str]]:
    """Also what was done, and notes. Without labels nothing can check a change, so it takes drift to justify one."""
    manifest = bundle.manifest
    assert manifest.inputs is not None
    frequencies = stated(priors, manifest)
    inputs = counted(len(unlabelled), "unlabelled input")
    if len(unlabelled) < FEWEST_ROWS:
        raise InputError(f"{inputs} cannot show how a site differs. Give some hundreds that the model has not seen.")
    before, measures = _measured(bundle, unlabelled)
    if not _may_have_drifted(bundle, before, measures):
        contents, notes = _without_drift(bundle, before.logits, priors, source)
        return contents, [f"In {inputs}, each class looks as it did, so the members stay as they are."], notes

    # The members' statistics are those of the training data's mix of classes, so the inputs are weighed to that mix.
    matched = _matching(before.logits, frequencies)(before.logits).softmax(1)
    weights = matched @ (torch.tensor(manifest.inputs.class_counts) / torch.tensor(frequencies))
    renormalised = Renormalised.on(bundle, unlabelled, weights)
    contents, steps = renormalised.bundle(bundle), renormalised.steps
    usual, measures = _measured(contents, renormalised.moved(unlabelled))
    adjustment = _matching(usual.logits, frequencies)
    steps += ["a bias for each class was set to give the stated frequencies"] * bool(adjustment.bias)
    assumed = [
        f"From {inputs} and no labels, {', and '.join(steps) or 'nothing was found to change'}.",
        *filter(None, [_left(renormalised)]),
        f"It assumes these class frequencies at that site: {listed_shares(manifest.classes, frequencies)}. If they "
        "are wrong, it can be much worse than before.",
    ]
    origin = origin_of(manifest, source, assumed=list(assumed))
    contents = contents.stating(adjustment=manifest.adjustment.then(adjustment), origin=origin)
    contents = _at_home_in(contents, _with_likely_labels(replace(usual, logits=adjustment(usual.logits))), measures)
    notes = [*assumed[1:], "No label has checked the new model, so it holds no guarantee. Labelled --data gives one."]
    return contents.stating(priors=tuple(frequencies)), assumed[:1], notes


def calibrated(bundle: Contents, rows: Predictions) -> Predictions:
    """From the members' logits, which must come with their features."""
    return replace(rows, logits=bundle.manifest.adjustment(applied(bundle.calibrator, rows)))


def _without_drift(bundle: Contents, logits: Tensor, priors: Priors, source: Path) -> tuple[Contents, list[str]]:
    """Bayes' rule is then all that it takes, and the inputs can speak against the stated frequencies."""
    manifest = bundle.manifest
    contents, notes = for_priors(bundle, source, priors, None, {})
    frequencies = contents.manifest.priors
    probabilities = Adjustment.between(manifest.priors, frequencies)(logits).softmax(1).double().numpy()
    if frequencies_differ(probabilities, frequencies, len(logits), manifest.priors_from):
        notes.append(
            "The inputs do not seem to have the stated class frequencies. Check those. If they are right, the inputs "
            "have moved in a way that only labels can show: give about 50 as --data, in place of --priors."
        )
    return contents, notes


def _matching(logits: Tensor, frequencies: Sequence[float]) -> Adjustment:
    """Where chance could account for the difference from the stated frequencies, it does nothing."""
    is_off = frequencies_differ(logits.softmax(1).double().numpy(), frequencies, len(logits), _AS_IF_EXACT)
    return Adjustment.matching(logits, frequencies) if is_off else Adjustment()


def _is_test(evidence: Evidence, rows: int) -> Tensor:
    places = torch.arange(rows) - len(evidence.val.labels)
    return (places >= 0) & (places < (len(evidence.test.labels) if evidence.test else 0))


def _outputs(bundle: Contents, rows: Encoded, evidence: Evidence) -> Outputs:
    whole = calibrated(bundle, rows.predicted(bundle, with_features=True))
    is_val, is_test = torch.arange(len(rows)) < len(evidence.val.labels), _is_test(evidence, len(rows))

    def like(given: Predictions, chosen: Tensor) -> Predictions:
        own = whole.rows(chosen)
        return replace(given, logits=own.logits, features=own.features)

    test = evidence.test and like(evidence.test, is_test)
    return Outputs(like(evidence.val, is_val), whole.rows(~is_val & ~is_test), test)


def _corrected(bundle: Contents, candidate: Adaptation) -> Contents:
    manifest = bundle.manifest
    adjustment = manifest.adjustment.then(candidate.correction.adjustment())
    if candidate.directions is None:
        return bundle.stating(adjustment=adjustment)
    part = Part.of(SiteHead, {"after": manifest.calibrator.model_dump(), "after_features": manifest.features})
    width = len(candidate.directions.centre)
    with torch.random.fork_rng(devices=[]):
        head = SiteHead(len(manifest.classes), width, **part.options)
    head.earlier.load_state_dict(bundle.calibrator.state_dict())
    head.hold(adjustment, candidate.directions, candidate.correction.weights)
    return replace(bundle, calibrator=head.eval()).stating(calibrator=part, features=width, adjustment=Adjustment())


def _measured(bundle: Contents, rows: Encoded) -> tuple[Predictions, Measures]:
    predictions, measures, _ = rows.measured(bundle, bundle.calibrator.needs_features)
    return _with_likely_labels(calibrated(bundle, predictions)), measures


def _may_have_drifted(bundle: Contents, rows: Predictions, measures: Measures) -> bool:
    change = bundle.profile and bundle.profile.compare(measures | of_probabilities(rows.logits.softmax(1).numpy()))
    return not change or change.kind not in ("none", "frequencies")


def _with_likely_labels(rows: Predictions) -> Predictions:
    """A profile describes each class, and without labels the model's probabilities say who belongs to it."""
    return replace(rows, labels=torch.multinomial(rows.logits.softmax(1), 1, generator=generator("likely"))[:, 0])


def _at_home_in(
    contents: Contents, usual: Predictions, measures: Measures, test: Predictions | None = None, crowding: float = 1
) -> Contents:
    """Unlabelled inputs name no groups, so they are taken to be as crowded as the labelled, or the earlier ones."""
    crowding = max(crowding, contents.profile.crowding if contents.profile else 1)
    contents = finding_usual(certify(contents, usual, test), usual, measures)
    contents = contents.stating(priors_from=len(usual.labels) / crowding)
    assert contents.profile is not None
    return replace(contents, profile=replace(contents.profile, crowding=crowding))


def _stand_apart(count: int, rows: Predictions, measures: Measures, crowding: float) -> bool:
    """Whether the first ``count`` rows would be called changed by a bundle that finds the others usual."""
    if len(rows.labels) - count < FEWEST_ROWS:
        return False
    measures = measures | of_probabilities(rows.logits.double().softmax(1).numpy())
    others = {name: own[count:] for name, own in measures.items()}
    profile = Profile.of(others, rows.labels[count:].numpy(), rows.logits.shape[1], rows.sources[count:].numpy())
    change = replace(profile, crowding=crowding).compare({name: own[:count] for name, own in measures.items()})
    return change.kind in ("drift", "frequencies")


def _missing_classes(evidence: Evidence) -> str | None:
    absent = absent_classes(evidence.val, evidence.classes)
    if len(absent) == len(evidence.classes) - 1:
        return "The labels that fit it are all of one class, so nothing is changed. Label more inputs, at random."
    return f"No label that fits it is {listed(absent)}, so the model may seldom name that." if absent else None


def _left(renormalised: Renormalised) -> str | None:
    if not renormalised.left:
        return None
    return (
        "These members were left as they are, having neither a frozen backbone's features nor batch norm: "
        f"{listed(renormalised.left)}. Only the output that they go into is corrected."
    )
