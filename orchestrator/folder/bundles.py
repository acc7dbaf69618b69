"""Writes bundles: a sweep's winner as ``best/``, and those of ``peacock calibrate``."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from orchestrator.analysis.predictions import calibrator_state
from orchestrator.folder.store import Store
from orchestrator.folder.sweep_folder import BEST, WEIGHTS, SweepFolder, trial_file
from orchestrator.selection import Candidate, with_shift_mean
from search_spaces.objective import Objective
from trainables.data.base import Data
from trainables.head import last_linear
from trainables.models.base import Network
from trainables.plugins import Plugin
from trainables.registry import Method
from trainables.shipping import manifest as names
from trainables.shipping.manifest import Manifest
from trainables.tensor_files import to_bytes
from trainables.training.scoring import needs_features

_ENTRIES = (names.MANIFEST, names.WEIGHTS, names.CALIBRATOR, names.TOKENIZER, names.ARCHITECTURE, names.PLUGINS)


def export_winner(
    folder: SweepFolder, winner: Candidate, objective: Objective, data: Data, plugins: Sequence[Plugin]
) -> bool:
    """Ships the seed that scored best on the objective. False if its weights are no longer there."""
    record = min(winner.records, key=lambda record: objective.costs(record.scores(winner.calibrator)))
    weights = folder.store.read(trial_file(record.key, WEIGHTS))
    if weights is None:
        return False
    model, calibrator = record.spec.model, record.calibrations[winner.calibrator].part
    homes = {Method.named(part.name).__module__ for part in (model, calibrator)}
    used = [plugin for plugin in plugins if plugin.module in homes]
    files = {names.WEIGHTS: weights, names.CALIBRATOR: to_bytes(calibrator_state(folder, record, winner.calibrator))}
    files |= {f"{names.PLUGINS}/{plugin.filename}": plugin.source.encode() for plugin in used}
    files |= _files(data.tokenizer, names.TOKENIZER) if data.tokenizer else {}
    with tempfile.TemporaryDirectory() as scratch, torch.random.fork_rng(devices=[]):
        family = Network.named(model.name)(**model.options)
        family.save_architecture(data.info, Path(scratch))
        files |= _files(Path(scratch), names.ARCHITECTURE)
        width = last_linear(family.rebuild(data.info, Path(scratch))).in_features if needs_features([calibrator]) else 0
    scores = {
        split: row for split, row in with_shift_mean(record.scores(winner.calibrator)).items() if "/" not in split
    }
    manifest = Manifest.parse(
        {
            "classes": data.info.classes,
            "calibrator": calibrator,
            "features": width,
            "model": model,
            "inputs": data.info.model_copy(update={"notes": ()}),
            "plugins": [plugin.filename for plugin in used],
            "origin": {"trial": record.key, "method": winner.method, "seed": record.spec.seed, "scores": scores},
        }
    )
    write_bundle(folder.store, f"{BEST}/", manifest, files)
    return True


def remove_bundle(store: Store, prefix: str) -> None:
    """The manifest goes first, so that what remains never passes for a bundle. A user's own files stay."""
    for name in _ENTRIES:
        store.delete(prefix + name)


def write_bundle(store: Store, prefix: str, manifest: Manifest, files: Mapping[str, bytes]) -> None:
    remove_bundle(store, prefix)
    for name, content in {**files, names.MANIFEST: manifest.model_dump_json(indent=1).encode()}.items():
        store.write(prefix + name, content)


def read_bundle(folder: Path) -> dict[str, bytes]:
    """Every file of a bundle but its manifest."""
    return {name: content for name, content in _files(folder, "").items() if name.split("/")[0] in _ENTRIES[1:]}


def _files(folder: Path, under: str) -> dict[str, bytes]:
    paths = filter(Path.is_file, folder.rglob("*"))
    return {Path(under, path.relative_to(folder)).as_posix(): path.read_bytes() for path in paths}
