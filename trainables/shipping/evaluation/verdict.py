"""An evaluation in words: what needs attention, the verdict, and what to do next."""

from collections.abc import Iterator, Mapping, Sequence

from trainables.calibrators.base import Predictions
from trainables.data.info import rare_classes
from trainables.metrics.names import FLOOR
from trainables.shipping.contents import Contents
from trainables.shipping.evaluation.result import Measured
from trainables.shipping.evidence.drift import FEWEST_ROWS, Change
from trainables.shipping.manifest import Manifest
from trainables.shipping.prediction.decisions import what_drifted
from trainables.shipping.prediction.labels_needed import labels_needed
from trainables.support.wording import counted, listed

_NAMED_PARTS = 5
_LEAST_ECE = 0.05
_LEAST_INTERCEPT = 0.5
"""Smaller faults of calibration are shown, and raise no alarm."""


def of_inputs(contents: Contents, change: Change | None) -> Iterator[str]:
    if change and change.kind == "drift":
        yield (
            f"These inputs have drifted: they differ from the held-out examples in {what_drifted(contents, change)}. "
            "peacock predict withholds its guarantees from them."
        )
    if change and change.kind == "frequencies":
        yield "The class frequencies have changed, though each class looks as it did."


def of_guarantees(measured: Measured) -> Iterator[str]:
    for name, own in measured.broken.items():
        yield f"A guarantee is broken: the {name} is {own.observed:.1%}, where {100 * own.promised:g}% was promised."


def of_calibration(
    manifest: Manifest, whole: Measured, labelled: Predictions, positive: int | None, usual_ece: float
) -> Iterator[str]:
    """The ECE is blind to a rare class, whose probabilities are all small."""
    low, high = whole.intervals.get("intercept", (0, 0))
    if whole.intervals.get("ece", (0, 0))[0] > max(_LEAST_ECE, usual_ece):
        ece, floor = whole.scores["ece"], whole.scores[FLOOR]
        yield f"The probabilities are clearly miscalibrated: ECE is {ece:.1%}, where chance would give {floor:.1%}."
    elif positive is not None and max(low, -high) > _LEAST_INTERCEPT:
        expected = labelled.logits[:, positive].exp().mean()
        found = (labelled.labels == positive).double().mean()
        yield (
            f"The probabilities are clearly miscalibrated: they expect {expected:.1%} of the rows to be "
            f"'{manifest.classes[positive]}', and {found:.1%} are."
        )


def of_parts(by: Mapping[str, Mapping[str, Measured]], whole: Measured) -> Iterator[str]:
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


def in_a_sentence(manifest: Manifest, whole: Measured, positive: str | None, has_problems: bool) -> str:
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


def next_step(
    contents: Contents, whole: Measured, has_problems: bool, parts_differ: bool, bundle: str, data: str, flags: str
) -> str:
    """The last three are for its command."""
    has_model = contents.manifest.inputs is not None

    def calibrate(rows: str, beside: str = "") -> str:
        source = f"{bundle}{beside} --data {rows}" if has_model else rows
        return f"peacock calibrate {source}{flags}"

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
            f"peacock calibrate {bundle} --priors estimate --data {data}{flags}"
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
