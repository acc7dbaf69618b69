"""A bundle's model card: its data, scores, guarantees and limits."""

from collections.abc import Iterator
from typing import Any

from trainables.learners.rivals.kernel import KernelHead
from trainables.metrics.names import FLOOR
from trainables.shipping.contents import Contents
from trainables.shipping.evidence.guarantees import CONFIDENCE, Guarantees
from trainables.shipping.manifest import Manifest, Member, positive_of
from trainables.support.wording import counted, escaped, listed, listed_shares

ERRORS = (0.01, 0.05, 0.1)
RECALLS = (0.8, 0.9, 0.95)
COVERAGES = (0.9, 0.95, 0.99)
_LIMITS = (
    "Scores and guarantees hold for data like the held-out examples. peacock predict and Bundle.decide withhold the "
    "guarantees from a batch whose inputs have drifted. A rule that is applied by hand has no such check, and no check "
    "can see labels change while the inputs stay as they were.",
    "They are averages. A class or a subgroup can fare worse, and a set's coverage says nothing of any one example.",
    "The model names one of its classes for any input, even one that belongs to none.",
)


def model_card(contents: Contents) -> str:
    manifest = contents.manifest
    sections = {
        "Model and data": _model(manifest),
        "Scores": _scores(manifest.origin.get("scores")),
        "Guarantees": _guarantees(contents.guarantees, manifest),
        "What it reveals of its data": _revealed(contents),
        "Limits": _LIMITS,
    }
    blocks = (
        f"## {title}\n\n" + "".join(f"- {escaped(line)}\n" for line in lines) for title, lines in sections.items()
    )
    return "\n".join(["# Model card\n", *blocks])


def _model(manifest: Manifest) -> Iterator[str]:
    origin = manifest.origin
    if origin.get("warning"):
        yield f"Warning: {origin['warning']}"
    yield f"Classes: {listed(manifest.classes)}."
    if manifest.inputs:
        yield from _members(manifest)
        examples = counted(manifest.inputs.sizes["train"], "example")
        yield f"Training data: {examples}; {manifest.inputs.summary.rstrip(',')}."
    else:
        yield f"It calibrates another model's {manifest.scores.options.takes}."
    yield f"Calibrator: {manifest.calibrator.name}."
    if "fitted_on" in origin:
        yield f"Last calibrated on {origin['fitted_on']:,} examples."
    if manifest.adjustment.bias:
        yield f"It is adjusted to these class frequencies: {listed_shares(manifest.classes, manifest.priors)}."
    assumed: Any = origin.get("assumed", ())
    yield from assumed


def _members(manifest: Manifest) -> Iterator[str]:
    """Those of one kind are counted together."""
    members = manifest.members
    method = f"Method: {manifest.origin.get('method')}."
    if manifest.combination == "sum":
        yield f"{method} It adds up the log-probabilities of {counted(len(members), 'member')}, each with a weight."
    else:
        yield f"{method} It averages the probabilities of {len(members)} members." if members[1:] else method
    total = 1 if manifest.combination == "sum" else sum(member.weight for member in members)
    kinds: dict[str, list[float]] = {}
    for member in members:
        kinds.setdefault(_described(member, manifest), []).append(member.weight / total)
    for kind, weights in kinds.items():
        weight = f", with a weight of {sum(weights):.3g}" + " in all" * (len(weights) > 1)
        yield f"Members: {len(weights)} x {kind}{weight * (len(members) > 1)}."


def _described(member: Member, manifest: Manifest) -> str:
    if member.view not in manifest.views:
        return member.model.name + ", on each image and its mirror image" * member.mirrored
    state = "frozen" if member.view in manifest.frozen_views else "fine-tuned"
    return f"{member.model.name}, on the features of a {state} {manifest.views[member.view].backbone.names}"


def _scores(scores: Any) -> Iterator[str]:
    if not scores:
        yield "None were measured after its last change."
    for split, row in (scores or {}).items():
        if not split.startswith("val"):
            ece = f"ECE {row['ece']:.1%} (floor {row[FLOOR]:.1%})"
            yield f"{split}: accuracy {row['accuracy']:.1%}, NLL {row['nll']:.3f}, {ece}."


def _guarantees(guarantees: Guarantees | None, manifest: Manifest) -> Iterator[str]:
    """A cutoff has eight digits, which is finer than its slack, so the printed rule is the one that was certified."""
    if guarantees is None:
        yield "None. They need labelled examples that the model has not seen: see peacock calibrate."
        return
    classes = manifest.classes
    yield f"They rest on {guarantees.basis} that did not train, calibrate or choose it, nor copy any that did."
    if manifest.guaranteed_for == "groups":
        yield "They count one prediction drawn from each group."
    else:
        yield "They count predictions, whatever the sizes of the groups that those come in."
        tested = manifest.inputs.sizes["test"] if manifest.inputs and "fitted_on" not in manifest.origin else 0
        if (copies := tested - len(guarantees.labels)) > 0:
            yield f"The test scores above also count {counted(copies, 'copy', 'copies')} of other examples."
    for coverage in COVERAGES:
        cutoff = guarantees.cutoffs(coverage, len(classes))[0]
        rule = f"The classes with a probability of at least {cutoff:.8g} hold the true one {coverage:.0%} of the time."
        yield " ".join(filter(None, [rule, guarantees.left_out_of_sets(coverage, classes)]))
    for error in ERRORS:
        if (threshold := guarantees.threshold(error)) is None:
            yield guarantees.shortfall(error)
            continue
        share = (guarantees.confidence >= threshold).mean()
        rule = (
            f"A confidence of at least {threshold:.8g} accepts {share:.0%} of the examples. With probability "
            f"{CONFIDENCE:.0%}, at most {error:.0%} of those are wrong."
        )
        yield " ".join(filter(None, [rule, guarantees.wrongly_accepted(threshold, classes)]))
    if len(classes) == 2:
        yield from _recalls(guarantees, positive_of(manifest), classes[positive_of(manifest)])


def _recalls(guarantees: Guarantees, positive: int, name: str) -> Iterator[str]:
    for recall in RECALLS:
        if not (least := guarantees.recall_threshold(positive, recall)):
            yield guarantees.recall_shortfall(positive, recall, name)
            return
        yield (
            f"With probability {CONFIDENCE:.0%}, calling a row '{name}' from a probability of {least:.8g} finds at "
            f"least {recall:.0%} of them."
        )


def _revealed(contents: Contents) -> Iterator[str]:
    yield "The names and sizes of the classes, and how the held-out examples' probabilities are spread in each."
    if contents.guarantees:
        yield "The label and two probabilities of each held-out example, and which of them share a group."
    if (inputs := contents.manifest.inputs) is None:
        return
    yield "The weights, from which something of the training data can be learnt, as from any model's."
    if contents.familiarity:
        yield "The features of up to 1,000 training examples. Without a hidden layer, those are the rows themselves."
    for kernel in (own for own in contents.members.modules() if isinstance(own, KernelHead)):
        examples = counted(len(kernel.landmarks), "training example")
        yield (
            f"The kernel head holds the features of {examples}, and weights from which their labels can be told. "
            "Without a backbone, those features are the rows themselves."
        )
    if not inputs.pixels:
        yield "A short hash of each row and group that it has seen. Whoever has a row can tell whether it was used."
    if inputs.kind == "features":
        yield "Each column's name, its least and greatest values, and some between."
    if inputs.from_table:
        yield "Each category or number that several training rows share, and a checksum of each rarer category."
    if inputs.of_backbone.kind == "texts":
        yield "Which words, or a pretrained model's tokens, occur in the training texts."
