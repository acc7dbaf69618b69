"""The bundle that ``calibrate`` makes: a calibrator alone, or an earlier bundle's network with a new one."""

import math
from dataclasses import replace
from pathlib import Path

from pydantic import JsonValue

from orchestrator.export.bundles import files_in, is_vacant, plugin_files, plugins_behind, write_bundle
from orchestrator.export.held_out import guarantees_from, priors_of, profile_of
from orchestrator.store.files import LocalStore
from orchestrator.store.folder import REPORT
from orchestrator.store.outputs import check_writable
from trainables.calibrators.fitting import feature_width
from trainables.contest.cross_validation import Entry
from trainables.data.layouts.labels import positive_index
from trainables.errors import InputError
from trainables.parts.plugins import Plugin
from trainables.shipping import manifest as names
from trainables.shipping.calibrated import CalibratedModel
from trainables.shipping.files import BundleFiles
from trainables.shipping.labelled_scores import LabelledScores
from trainables.shipping.loading import Contents, files_of
from trainables.shipping.manifest import Manifest
from trainables.shipping.new_site import NewSite
from trainables.support.tensor_files import to_bytes

_MADE_BY = "peacock calibrate"


def check_output(out: Path, source: Path | None) -> None:
    """Only what ``calibrate`` saved before is ever replaced."""
    is_ours = (out / names.MANIFEST).is_file() and Manifest.read(out).origin.get("made_by") == _MADE_BY
    overlaps = source is not None and (
        source.resolve().is_relative_to(out.resolve()) or out.resolve().is_relative_to(source.resolve())
    )
    if overlaps or not (is_vacant(out) or is_ours):
        raise InputError(f"Saving in {out} would change files that are already there. Choose another --out.")
    check_writable(out)


def origin_after(earlier: Manifest, source: Path | None, **facts: JsonValue) -> dict[str, JsonValue]:
    method = {"method": earlier.origin["method"]} if "method" in earlier.origin else {}
    return {"made_by": _MADE_BY, "from": source.resolve().name if source else "arrays", **method, **facts}


def certified(
    chosen: Entry, given: NewSite | LabelledScores, earlier: Contents | None, source: Path | None, warning: str | None
) -> Contents:
    """The rows that certify it are from now on what it finds usual, with the others if they were drawn from those."""
    test = chosen.evidence.test
    guarantees = guarantees_from(chosen.applied(test)) if test else None
    if isinstance(given, LabelledScores):
        blank = Manifest(
            classes=chosen.evidence.classes,
            calibrator=chosen.part,
            takes=given.takes,
            zeros=given.zeros,
            score_columns=given.score_columns,
            reading=given.reading,
        )
        manifest = _described(chosen, blank, source, warning)
        module = CalibratedModel(None, chosen.calibrator, manifest).eval()
        return Contents(manifest, module, guarantees=guarantees, profile=profile_of(chosen.scored(), {}))
    assert earlier is not None
    manifest = _described(chosen, earlier.manifest, source, warning)
    return replace(
        earlier,
        manifest=manifest,
        module=CalibratedModel(earlier.module.classifier, chosen.calibrator, manifest).eval(),
        guarantees=guarantees,
        familiarity=earlier.familiarity and earlier.familiarity.expecting(given.measures),
        profile=profile_of(chosen.applied(given.usual), given.measures),
        seen=given.seen,
    )


def _described(chosen: Entry, manifest: Manifest, source: Path | None, warning: str | None) -> Manifest:
    evidence = chosen.evidence
    scores: JsonValue = {"held out": {name: value for name, value in chosen.scores.items() if math.isfinite(value)}}
    changes = {
        "calibrator": chosen.part,
        "features": feature_width(chosen.part, evidence.val),
        "adjustment": chosen.adjustment,
        **priors_of(chosen.applied(evidence.val)),
        "guaranteed_for": "predictions",
        "positive": evidence.positive and evidence.classes[positive_index(evidence.positive, evidence.classes)],
        "origin": origin_after(manifest, source, fitted_on=len(evidence.val.labels), scores=scores, warning=warning),
    }
    return manifest.model_copy(update=changes)


def save(contents: Contents, source: Path | None, out: Path, report: bytes | None = None) -> None:
    """Whatever did not change is copied from the bundle in ``source``."""
    manifest = contents.manifest
    files = {names.CALIBRATOR: to_bytes(contents.module.calibrator.state_dict())}
    files |= files_of(contents.familiarity, contents.profile, contents.seen)
    if manifest.model and source:
        held = [Plugin.read(source / names.PLUGINS / name) for name in manifest.plugins]
        used = plugins_behind([manifest.model, manifest.calibrator], held)
        manifest = manifest.model_copy(update={"plugins": tuple(plugin.filename for plugin in used)})
        files |= plugin_files(used)
        files[names.WEIGHTS] = (source / names.WEIGHTS).read_bytes()
        upgraded = BundleFiles.open(source).upgraded
        for folder in (names.TOKENIZER, names.ARCHITECTURE):
            files |= files_in(source / folder, folder)
            files |= {name: content for name, content in upgraded.items() if name.startswith(f"{folder}/")}
    write_bundle(LocalStore(out), "", manifest, {**files, REPORT: report}, contents.guarantees)
