"""The bundle that ``calibrate`` makes: a calibrator alone, or an earlier bundle's network with a new one."""

import math
from pathlib import Path

from pydantic import JsonValue

from orchestrator.export.bundles import files_in, is_vacant, plugin_files, plugins_behind, write_bundle
from orchestrator.export.held_out import priors_of
from orchestrator.store.files import LocalStore
from orchestrator.store.folder import REPORT
from orchestrator.store.outputs import check_writable
from trainables.calibrators.fitting import feature_width
from trainables.data.layouts.labels import positive_index
from trainables.errors import InputError
from trainables.parts.plugins import Plugin
from trainables.shipping import manifest as names
from trainables.shipping.comparison import Entry
from trainables.shipping.files import BundleFiles
from trainables.shipping.loading import Contents, files_of
from trainables.shipping.manifest import Manifest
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


def origin_after(earlier: Manifest | None, source: Path | None, **facts: JsonValue) -> dict[str, JsonValue]:
    method = {"method": earlier.origin["method"]} if earlier and "method" in earlier.origin else {}
    return {"made_by": _MADE_BY, "from": source.resolve().name if source else "arrays", **method, **facts}


def describe(chosen: Entry, earlier: Manifest | None, source: Path | None, warning: str | None) -> Manifest:
    evidence = chosen.evidence
    scores: JsonValue = {"held out": {name: value for name, value in chosen.scores.items() if math.isfinite(value)}}
    manifest = earlier or Manifest(
        classes=evidence.classes,
        calibrator=chosen.part,
        takes=evidence.takes,
        zeros=evidence.zeros,
        score_columns=evidence.score_columns,
        reading=evidence.reading,
    )
    changes = {
        "calibrator": chosen.part,
        "features": feature_width(chosen.part, evidence.val),
        "adjustment": chosen.adjustment,
        **priors_of(chosen.applied(evidence.val)),
        "guaranteed_for": "predictions",
        "positive": evidence.positive and evidence.classes[positive_index(evidence.positive, evidence.classes)],
        "origin": origin_after(earlier, source, fitted_on=len(evidence.val.labels), scores=scores, warning=warning),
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
