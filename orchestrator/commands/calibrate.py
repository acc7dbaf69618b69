"""``peacock calibrate``: compares calibrators on saved logits, or on a bundle and new data. It needs no Ray."""

import argparse
import json
import math
import warnings
from pathlib import Path
from shlex import quote

from orchestrator.errors import DONE
from orchestrator.folder.bundles import read_bundle, write_bundle
from orchestrator.folder.store import LocalStore
from orchestrator.terminal import say
from orchestrator.terminal.table import format_table
from search_spaces.documents import assignments
from search_spaces.settings import split_names
from trainables.data.layouts.listing import LayoutOptions
from trainables.errors import InputError
from trainables.metrics import evaluate
from trainables.scores import FLOOR
from trainables.shipping.bundle import load_parts
from trainables.shipping.comparison import Entry, calibrator_parts, choose, compare
from trainables.shipping.evidence import Evidence, from_data, from_logits
from trainables.shipping.manifest import CALIBRATOR, MANIFEST, Manifest
from trainables.tensor_files import to_bytes
from trainables.training.scoring import feature_width

_MADE_BY = "peacock calibrate"


def run(args: argparse.Namespace) -> int:
    source: Path = args.source
    if not source.exists():
        raise InputError(f"{source} does not exist. Give an .npz file of logits, or a bundle with --data.")
    if source.is_dir() != bool(args.data):
        raise InputError("Give an .npz file of logits alone, or a bundle's folder with --data PATH.")
    out = args.out or Path(f"{source.resolve().name}-recalibrated" if args.data else f"{source.stem}-calibrator")
    _check_output(out, source)
    options = assignments(args.set)
    layout = LayoutOptions.parse(options.pop("data", {}), "data")
    names = split_names(args.calibrators)

    scores, manifest = {}, None
    if args.data:
        manifest, model, current = load_parts(source, args.device, args.trust_plugins)
        evidence = from_data(manifest, model, args.data, layout, "adats" in names)
        scores["current"] = evaluate(current(evidence.test.logits, evidence.test.features), evidence.test.labels)
    else:
        evidence = from_logits(source)
    with warnings.catch_warnings(record=True) as caught:
        entries = compare(calibrator_parts(names, options, evidence.val), evidence.val, evidence.test)
    for note in dict.fromkeys([*evidence.notes, *(str(warning.message) for warning in caught)]):
        say(f"Note: {note}")
    chosen = choose(entries)
    _save(chosen, evidence, manifest, source, out)

    scores |= {entry.part.name: {**entry.test, "val_nll": float(entry.held_out_nll.mean())} for entry in entries}
    if args.json:
        finite = {name: {k: v if math.isfinite(v) else None for k, v in row.items()} for name, row in scores.items()}
        print(json.dumps({"calibrators": finite, "chosen": chosen.part.name, "bundle": str(out)}))
        return DONE
    print(f"Fitted on {len(evidence.val.labels):,} examples, and scored on {len(evidence.test.labels):,} others.")
    print(_table(scores))
    print(f"\nChosen: {chosen.part.name}, the simplest within a standard error of the best held-out val NLL.")
    print(f"Saved in {out}. Next: peacock predict {quote(str(out))} INPUT")
    return DONE


def _check_output(out: Path, source: Path) -> None:
    """Only what this command saved before is ever replaced."""
    is_free = not out.exists() or (out.is_dir() and not any(out.iterdir()))
    is_ours = (out / MANIFEST).is_file() and Manifest.read(out).origin.get("made_by") == _MADE_BY
    overlaps = source.resolve().is_relative_to(out.resolve()) or out.resolve().is_relative_to(source.resolve())
    if overlaps or not (is_free or is_ours):
        raise InputError(f"Saving in {out} would change files that are already there. Choose another --out.")


def _save(chosen: Entry, evidence: Evidence, earlier: Manifest | None, source: Path, out: Path) -> None:
    fitted = {"calibrator": chosen.part, "features": feature_width(chosen.part, evidence.val)}
    origin = {"made_by": _MADE_BY, "from": source.resolve().name, "fitted_on": len(evidence.val.labels)}
    manifest = earlier or Manifest(classes=evidence.classes, calibrator=chosen.part)
    store = LocalStore(out)
    files = read_bundle(source) if earlier else {}
    files[CALIBRATOR] = to_bytes(chosen.calibrator.state_dict())
    write_bundle(store, "", manifest.model_copy(update={**fitted, "origin": origin}), files)


def _table(scores: dict[str, dict[str, float]]) -> str:
    percent = {"accuracy": "accuracy", "ece": "ECE", FLOOR: "its floor", "smece": "smooth ECE", "sce": "classwise"}
    rows = [
        [
            name,
            f"{row['val_nll']:.4f}" if "val_nll" in row else "",
            f"{row['nll']:.4f}",
            *(f"{row[metric]:.2%}" for metric in percent),
        ]
        for name, row in scores.items()
    ]
    return format_table(["calibrator", "val NLL", "test NLL", *percent.values()], rows, left=1)
