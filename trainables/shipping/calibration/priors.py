"""``--priors``: the same model for other class frequencies, which the user states or the inputs show."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainables.calibrators.adjustment import Adjustment, estimate_priors, frequencies_differ, separation
from trainables.data.layouts.labels import ByClass, by_class
from trainables.errors import InputError
from trainables.shipping.calibration.recalibrating import origin_of
from trainables.shipping.contents import Contents
from trainables.shipping.evidence.drift import of_probabilities
from trainables.shipping.manifest import Manifest
from trainables.shipping.prediction.decisions import what_drifted
from trainables.shipping.prediction.files import from_files, read_file
from trainables.shipping.prediction.probabilities import Predicted, from_inputs
from trainables.support.wording import counted, listed

Priors = ByClass
"""A share for each class, or one of these two words."""
_ESTIMATE = "estimate"
_SAME = "same"
_LEAST_AUROC = 0.7


def for_priors(
    earlier: Contents, source: Path, priors: Priors, data: Any, options: Mapping[str, Any]
) -> tuple[Contents, list[str]]:
    """The same model for other class frequencies, and notes."""
    manifest = earlier.manifest
    old = stated(_SAME, manifest)
    notes: list[str] = []
    if is_estimate(priors) == (data is None):
        raise InputError(
            "Give either --priors estimate with unlabelled --data, or the frequencies without --data. To adapt the "
            "model to a site's inputs, give those as --unlabelled."
        )
    unchanged = earlier.stating(origin=manifest.origin | origin_of(manifest, source))
    if data is None:
        if (new := stated(priors, manifest)) == old:
            return unchanged, ["The class frequencies are the same, so the model stays as it was."]
    else:
        if isinstance(data, str | os.PathLike):
            file = read_file(earlier, os.fspath(data), options)
            predicted, notes = from_files(earlier, [file]), list(file.notes)
        else:
            predicted = from_inputs(earlier, data)
        if (estimate := _estimated(earlier, predicted, old)) is None:
            inputs = counted(len(predicted.probabilities), "input")
            notes.append(f"{inputs} show no clear change, so the model stays as it was.")
            return unchanged, notes
        new = estimate
    if earlier.guarantees:
        notes.append("The guarantees were for the old frequencies, and are gone. Labelled --data renews them.")
    adjustment = manifest.adjustment.then(Adjustment.between(old, new))
    adjusted = earlier.stating(adjustment=adjustment, priors=tuple(new), origin=origin_of(manifest, source))
    return replace(adjusted, guarantees=None, profile=earlier.profile and earlier.profile.at_frequencies(new)), notes


def is_estimate(priors: Priors | None) -> bool:
    return str(priors).strip().lower() == _ESTIMATE


def stated(priors: Priors, manifest: Manifest) -> list[float]:
    """A share for each class."""
    if str(priors).strip().lower() != _SAME:
        return _given(priors, manifest.classes)
    if not manifest.priors:
        raise InputError("This calibrator does not record its class frequencies. Fit it again, with peacock calibrate.")
    return list(manifest.priors)


def _estimated(bundle: Contents, predicted: Predicted, old: list[float]) -> list[float] | None:
    """``None`` unless they have clearly changed. The estimate holds only if each class looks as it did, and the
    weaker the model, the more it magnifies any other change."""
    instead = "State them, as in --priors a=0.9,b=0.1; or label some inputs, and give them as --data alone."
    probabilities = predicted.probabilities.reshape(-1, len(old))
    if not len(probabilities):
        raise InputError("There are no inputs to estimate the class frequencies from. Give some hundreds.")
    rows = float(len(predicted.probabilities))
    if bundle.profile:
        rows = bundle.profile.worth(predicted.measures | of_probabilities(probabilities))
        if (change := bundle.profile.compare(predicted.for_drift())).kind == "drift":
            raise InputError(
                "The class frequencies cannot be estimated, because the inputs have drifted: they differ from the "
                f"held-out examples in {what_drifted(bundle, change)}. {instead}"
            )
    if (auroc := separation(probabilities)) < _LEAST_AUROC:
        raise InputError(
            "The class frequencies cannot be estimated, because the model is too weak to tell the classes apart: its "
            f"probabilities imply an AUROC of {auroc:.2f}, and it takes {_LEAST_AUROC}. {instead}"
        )
    is_changed = frequencies_differ(probabilities, old, rows, bundle.manifest.priors_from)
    return estimate_priors(probabilities, old) if is_changed else None


def _given(priors: Priors, classes: tuple[str, ...]) -> list[float]:
    form = f"Write --priors as a=0.9,b=0.1, with each share above 0, or as {_SAME} or {_ESTIMATE}."
    shares: dict[int, float] = {}
    for index, value in by_class(priors, classes, "--priors", form).items():
        text = str(value).strip()
        try:
            shares[index] = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        except ValueError:
            raise InputError(form) from None
        if not shares[index] > 0:
            raise InputError(form)
    missing = [index for index in range(len(classes)) if index not in shares]
    if len(missing) == 1 and sum(shares.values()) < 1:
        shares[missing.pop()] = 1 - sum(shares.values())
    if missing:
        raise InputError(f"--priors lacks {listed([classes[index] for index in missing])}. Give every class a share.")
    total = sum(shares.values())
    if min(abs(total - 1), abs(total / 100 - 1)) > 0.02:
        raise InputError(f"The shares of --priors sum to {total:g}. Make that 1, or 100.")
    return [shares[index] / total for index in range(len(classes))]
