"""Starts a sweep folder, or checks that an existing one holds the same experiment."""

import os
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from orchestrator.store import folder as names
from orchestrator.store.folder import CONFIG, IDENTITY, LABELS, PLANS, SOURCES, SUBGROUPS, SweepFolder
from orchestrator.store.lock import LOCK
from orchestrator.store.records import Identity, Record, Reference
from search_spaces.settings import Settings
from trainables.data.base import Data
from trainables.errors import InputError
from trainables.learners.corrections import READER_CORRECTIONS
from trainables.learners.setup import Setup
from trainables.learners.trial import Training
from trainables.parts.plugins import Plugin
from trainables.shipping.decisions.seen import certifying_test_rows
from trainables.support.tensor_files import to_bytes
from trainables.support.wording import listed
from trainables.upgrade import FORMAT_VERSION

_WRITTEN = (
    *(CONFIG, LABELS, SOURCES, SUBGROUPS, PLANS, names.PLAN, names.RESULTS, names.SUMMARY, names.REPORT, names.BEST),
    *(names.TABLES, names.OPTUNA_DATABASE, names.RAY_LOG, names.MLFLOW_LOG, names.TRUNKS, names.TRAIN_SCRATCH),
    names.COPIES,
)


def check_free(folder: SweepFolder, plugins: Sequence[Plugin]) -> None:
    """A new sweep may share a folder with the user's files, unless it would change one of them."""
    store = folder.store
    if store.read(IDENTITY) is not None:
        folder.identity()
        return
    taken = [name for name in _WRITTEN if store.exists(name)]
    if store.exists(names.MLFLOW_DATABASE) and not os.environ.get("MLFLOW_TRACKING_URI"):
        taken.append(names.MLFLOW_DATABASE)
    own_contents = {LOCK: b""} | {f"plugins/{plugin.filename}": plugin.source.encode() for plugin in plugins}
    taken += [name for name, content in own_contents.items() if store.read(name) not in (None, content)]
    if taken:
        raise InputError(f"{folder} is not a sweep, and its {listed(taken)} would be lost. Choose another --out.")


def check_compatible(folder: SweepFolder, records: Mapping[str, Record], settings: Settings, setup: Setup) -> None:
    """Results in one folder must be comparable. Until a trial has finished there is nothing to protect."""
    if folder.store.read(IDENTITY) is None:
        return
    before = folder.identity().data
    finished = next((record for record in records.values() if record.status == "finished"), None)
    if finished is None:
        return
    stored = folder.config()
    training = Training.parse(stored["training"]) if "training" in stored else finished.spec.training
    model = finished.spec.model
    wanted = setup.model.model_copy(update={"revision": model.revision})
    data = setup.data
    changes = _differences("training", training.model_dump(), settings.training.model_dump())
    if model.name != wanted.name:
        changes.append(f"  model.name: {model.name} -> {wanted.name}")
    elif model.source == wanted.source and not wanted.is_same_as(model):
        changes += _differences("model", model.options, wanted.options)
    if before.fingerprint != data.fingerprint:
        changes.append(f"  the data's fingerprint: {before.fingerprint} -> {data.fingerprint}")
        changes += _differences("data", stored.get("data", {}), settings.data)
        backbone = settings.backbone.model_dump() if settings.backbone else {}
        changes += _differences("backbone", stored.get("backbone") or {"name": None}, backbone)
        if len(changes) == 1 and (missed := READER_CORRECTIONS[folder.identity().reader_revision :]):
            raise InputError(
                f"The data is no longer what {folder} was trained on. Unless you changed the files, the cause is a "
                f"correction: {'; '.join(missed)}. It affects all {len(records):,} trials there. The folder and its "
                "best/ still open; to train on the data as it is read now, choose another --out."
            )
    if changes:
        advice = "Choose another --out, or repeat the earlier settings."
        raise InputError("\n".join([f"{folder} holds a sweep with other settings (there -> now):", *changes, advice]))


def initialise(
    folder: SweepFolder,
    settings: Settings,
    plugins: Sequence[Plugin],
    data: Data,
    inputs: Data,
    settled: dict[str, Any],
    references: tuple[Reference, ...],
) -> None:
    store = folder.store
    earlier = folder.identity() if store.read(IDENTITY) else None
    identity = Identity(
        format_version=FORMAT_VERSION,
        id=earlier.id if earlier else uuid.uuid4().hex,
        name=earlier.name if earlier else store.url.rsplit("/", 1)[-1],
        data=data.info,
        reader_revision=len(READER_CORRECTIONS),
        settled=settled,
        references=references,
    )
    folder.save(IDENTITY, identity)
    if plan := folder.plan():  # the report draws on every study
        folder.save(f"{PLANS}/{plan.study}.json", plan)
    for name, column in ((LABELS, data.targets), (SOURCES, data.sources)):
        store.write(name, to_bytes({split: column(split) for split in data.splits if split != "train"}))
    if data.info.subgroups:
        scored = {name: split.subgroups for name, split in inputs.splits.items() if name != "train"}
        store.write(SUBGROUPS, to_bytes({name: members for name, members in scored.items() if members is not None}))
    if (copies := ~certifying_test_rows(inputs)).any():
        store.write(names.COPIES, to_bytes({"test": copies}))
    else:
        store.delete(names.COPIES)
    for plugin in plugins:
        store.write(f"plugins/{plugin.filename}", plugin.source.encode())
    config = {
        "format_version": FORMAT_VERSION,
        "plugins": [f"plugins/{plugin.filename}" for plugin in plugins],
        **settings.model_dump(mode="json"),
    }
    store.write(CONFIG, yaml.safe_dump(config, sort_keys=False, allow_unicode=True).encode())


def _differences(section: str, before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    return [f"  {section}.{key}: {old} -> {after.get(key)}" for key, old in before.items() if old != after.get(key)]
