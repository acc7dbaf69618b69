"""``peacock.calibrate``: read the scores, divide their rows, hold a contest of calibrators, certify and ship."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from pandas import DataFrame

from orchestrator.api.calibration_result import CalibrationResult
from orchestrator.api.in_memory import as_path
from orchestrator.store.bundles import is_vacant, replace_bundle
from orchestrator.store.files import LocalStore
from orchestrator.store.folder import REPORT
from orchestrator.store.outputs import check_writable
from orchestrator.terminal import say
from search_spaces.documents import assignments, merged
from search_spaces.schema import split_names
from trainables.calibrators.base import Calibrator
from trainables.contest.cross_validation import Entry, Evidence, assess, assess_current, calibrator_parts, winner_of
from trainables.contest.warnings import caveats, harm, harm_of_adapting
from trainables.data.containers import as_pandas
from trainables.data.layouts.labels import positive_index
from trainables.data.layouts.paths import read_listing
from trainables.data.layouts.table import TABLE_SUFFIXES
from trainables.errors import InputError
from trainables.shipping.adaptation.adapting import adapted, for_frequencies, for_labels
from trainables.shipping.bundle import Bundle
from trainables.shipping.calibration.encoded_inputs import Encoded
from trainables.shipping.calibration.labelled_scores import LabelledScores, from_arrays, from_file, from_table
from trainables.shipping.calibration.new_site import NewSite, read_site, read_unlabelled
from trainables.shipping.calibration.priors import Priors, for_priors, is_estimate, stated
from trainables.shipping.calibration.recalibrating import MADE_BY, for_scores, for_site
from trainables.shipping.contents import Contents
from trainables.shipping.format import bundle_files, read_bundle, read_manifest
from trainables.shipping.manifest import MANIFEST
from trainables.shipping.prediction.labels_needed import labels_needed, what_they_certify
from trainables.shipping.scores.columns import ScoreOptions
from trainables.shipping.scores.table import read_score_table

_FEW_ROWS = 200
"""With fewer, a bundle's own calibrator is worth more than a new one with a parameter for each class."""
_QUIET_VALUES = 50_000
"""Fewer logits than this take a moment, and need no word on progress."""


def calibrate(
    labels: Any,
    *,
    logits: Any = None,
    probabilities: Any = None,
    features: Any = None,
    classes: Sequence[Any] | None = None,
    positive: Any = None,
    data: Any = None,
    unlabelled: Any = None,
    priors: Priors | None = None,
    calibrators: str | Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    set: Mapping[str, Any] | Iterable[str] = (),
    device: str = "cpu",
    trust_plugins: bool = False,
) -> CalibrationResult:
    """Compare calibrators on held-out examples, and keep the simplest of the best.

    Give ``labels`` with a model's ``logits`` or ``probabilities`` (for two classes, one column will do: the
    ``positive`` class's), and for AdaTS its ``features``. In place of the labels you can give what the command takes: a
    table or a DataFrame of scores, an ``.npz`` file, or a bundle's path. A bundle goes with new labelled ``data``, or
    with ``priors``. With a site's ``unlabelled`` inputs as well, as a path or as ``Bundle.predict`` takes them, the
    model itself is adapted to that site. Nothing is saved without ``out``. Each note is also a warning.
    """
    source = Path(labels).expanduser() if isinstance(labels, str | os.PathLike) else None
    has_scores = logits is not None or probabilities is not None
    _check_source(source, any(own is not None for own in (data, unlabelled, priors)), has_scores)
    folder = None if out is None else Path(out).expanduser()
    if folder:
        _check_output(folder, source)
    options = merged(assignments(set))
    layout = options.pop("data", {})
    positive = None if positive is None else str(positive)
    names = split_names(calibrators)
    earlier = read_bundle(source, device, trust_plugins) if source and source.is_dir() else None
    if earlier and source and unlabelled is not None:
        _check_adapting(earlier, data, priors, bool(names or options))
        if priors is None:
            site = _read_site(earlier, data, layout, names, positive)
            return _announced(_adapted(earlier, source, site, *read_unlabelled(earlier, unlabelled, layout), folder))
        stated(priors, earlier.manifest)  # a mistake in them is refused before any input is read
        inputs, read = read_unlabelled(earlier, unlabelled, layout)
        contents, account, notes = for_frequencies(earlier, inputs, priors, source)
        return _announced(_without_labels(contents, [*read, *notes], account, folder))
    if earlier and source and priors is not None:
        return _announced(_without_labels(*for_priors(earlier, source, priors, data, layout), (), folder))

    given: NewSite | LabelledScores
    if earlier:
        given = _read_site(earlier, data, layout, names, positive)
    elif source or (isinstance(as_pandas(labels), DataFrame) and not has_scores):
        given = _read_scores(source or labels, layout, positive).divided()
    else:
        given = from_arrays(labels, logits, probabilities, features, classes, positive).divided()
    with one_thread():
        entries, skipped = _enter(given.evidence, earlier, names, options)
        chosen = winner_of(entries)
        warning = harm(chosen, entries)
        if isinstance(given, LabelledScores):
            contents = for_scores(chosen, given, source, warning)
        else:
            assert earlier is not None
            contents = for_site(earlier, chosen, given, source, warning)
        notes = [*caveats(chosen.evidence, entries), *skipped, *chosen.warnings]
        result = result_of(Bundle(contents), entries, chosen, notes, warning)
    _save_with_page(contents, folder, entries, chosen, result)
    return _announced(result)


def _adapted(
    earlier: Contents, source: Path, site: NewSite, unlabelled: Encoded, notes: Sequence[str], folder: Path | None
) -> CalibrationResult:
    model = adapted(earlier, site.evidence, site.rows, site.besides(unlabelled))
    warning = harm_of_adapting(model.chosen, model.entries[0])
    contents, doubts = for_labels(model, site, source, warning)
    result = result_of(Bundle(contents), model.entries, model.chosen, [*notes, *model.notes, *doubts], warning)
    result = replace(result, account=(*model.account, *what_they_certify(contents)))
    _save_with_page(contents, folder, model.entries, model.chosen, result)
    return result


def _without_labels(
    contents: Contents, notes: Sequence[str], account: Sequence[str], folder: Path | None
) -> CalibrationResult:
    if folder:
        _save(contents, folder)
    shares = dict(zip(contents.manifest.classes, contents.manifest.priors, strict=False))
    return CalibrationResult(Bundle(contents), "priors", {}, tuple(notes), priors=shares, account=tuple(account))


def result_of(
    bundle: Bundle, entries: Sequence[Entry], chosen: Entry, notes: Sequence[str], warning: str | None
) -> CalibrationResult:
    evidence = chosen.evidence
    return CalibrationResult(
        bundle=bundle,
        chosen=chosen.name,
        scores={entry.name: {**entry.scores, "val_nll": float(entry.held_out_nll.mean())} for entry in entries},
        notes=tuple(dict.fromkeys([*evidence.notes, *notes])),
        warning=warning,
        fitted_rows=len(evidence.val.labels),
        test_rows=len(evidence.test.labels) if evidence.test else 0,
        is_cross_fitted=evidence.is_cross_fitted,
    )


def _save_with_page(
    contents: Contents, folder: Path | None, entries: Sequence[Entry], chosen: Entry, result: CalibrationResult
) -> None:
    if folder:
        from orchestrator.report.calibrators import calibration_report  # slow to import

        _save(
            contents, folder, calibration_report(folder, contents, entries, chosen, _messages(result), result.account)
        )


def _save(contents: Contents, folder: Path, page: bytes | None = None) -> None:
    replace_bundle(LocalStore(folder), "", {**bundle_files(contents), REPORT: page})


def _messages(result: CalibrationResult) -> list[str]:
    return [*filter(None, [result.warning]), *result.notes]


def _announced(result: CalibrationResult) -> CalibrationResult:
    for message in _messages(result):
        warnings.warn(message, stacklevel=3)
    return result


def _check_output(out: Path, source: Path | None) -> None:
    """Only what ``calibrate`` saved before is ever replaced."""
    is_ours = (out / MANIFEST).is_file() and read_manifest(out).origin.get("made_by") == MADE_BY
    overlaps = source is not None and (
        source.resolve().is_relative_to(out.resolve()) or out.resolve().is_relative_to(source.resolve())
    )
    if overlaps or not (is_vacant(out) or is_ours):
        raise InputError(f"Saving in {out} would change files that are already there. Choose another --out.")
    check_writable(out)


def _check_source(source: Path | None, changes_bundle: bool, has_scores: bool) -> None:
    if source is None:
        if changes_bundle:
            raise InputError(
                "data=, unlabelled= and priors= go with the path of a bundle. Labels go with logits= or probabilities=."
            )
    elif not source.exists():
        raise InputError(f"{source} does not exist. Give a table or an .npz file of scores, or a bundle with --data.")
    elif has_scores or source.is_dir() != changes_bundle:
        raise InputError("Give a file of scores alone, or a bundle's folder with --data PATH or --priors.")


def _check_adapting(bundle: Contents, data: Any, priors: Priors | None, names_calibrators: bool) -> None:
    info = bundle.manifest.inputs
    if info is None:
        raise InputError(
            "This bundle holds no model to adapt, only a calibrator. Calibrate again on the site's labelled scores, or "
            "give --priors without --unlabelled."
        )
    if info.pixels:
        raise InputError("A segmentation bundle cannot be adapted. Save the site's pixels' logits as an .npz.")
    if is_estimate(priors) or (data is None and priors is None):
        raise InputError(
            "Unlabelled inputs cannot tell a new site from new class frequencies, and taking one for the other can "
            "ruin a good model. Add some labelled inputs from the site, as --data PATH; or, if you know its class "
            f"frequencies, state them, as --priors same or --priors a=0.9,b=0.1. {labels_needed(bundle)}"
        )
    if data is not None and priors is not None:
        raise InputError("The labels in --data show the site's class frequencies. With --unlabelled, drop --priors.")
    if names_calibrators:
        raise InputError("Adapting has candidates of its own. With --unlabelled, drop --calibrators and their options.")


def _read_scores(source: Path | DataFrame, layout: Mapping[str, Any], positive: str | None) -> LabelledScores:
    if isinstance(source, Path) and not source.name.lower().endswith(TABLE_SUFFIXES):
        return from_file(source, positive)
    return from_table(read_score_table(source, ScoreOptions.parse(layout, "data")), positive)


def _read_site(
    bundle: Contents, data: Any, layout: Mapping[str, Any], names: Sequence[str], positive: str | None
) -> NewSite:
    if bundle.preprocess is None:
        raise InputError("This bundle holds no network to run on --data. Give a file of the model's scores alone.")
    options = bundle.preprocess.layout(layout)
    listing = read_listing(as_path(data, "data", options.raw_arrays), options)
    with_features = any(Calibrator.named(name).needs_features for name in (*names, bundle.manifest.calibrator.name))
    return read_site(bundle, listing, with_features, positive)


def _enter(
    evidence: Evidence, earlier: Contents | None, names: Sequence[str], options: Mapping[str, Any]
) -> tuple[list[Entry], list[str]]:
    """Simplest first, which for a bundle means its own calibrator; and a note on any that are left out."""
    positive_index(evidence.positive, evidence.classes)  # a wrong name is refused before any fit
    rows, classes = evidence.val.logits.shape
    if earlier and rows < _FEW_ROWS:
        names = names or ["temperature"]
    parts, too_slow = calibrator_parts(names, options, evidence.val)
    entries = []
    if earlier:
        manifest = earlier.manifest
        entries = assess_current(manifest.calibrator, earlier.calibrator, manifest.adjustment, evidence)
    for number, part in enumerate(parts, 1):
        if rows * classes >= _QUIET_VALUES:
            say(f"Fitting {part.name} ({number} of {len(parts)}) on {rows:,} rows of {classes:,} classes.")
        entries.append(assess(part, evidence))
    skipped = f"At this size, {', '.join(too_slow)} would be slow. To try one, name it in --calibrators."
    return entries, [skipped] if too_slow else []


@contextmanager
def one_thread() -> Iterator[None]:
    """The fits are thousands of small steps. Threads would meet after each, and wait for any that is on a busy core."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
