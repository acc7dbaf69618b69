"""Starts a sweep folder, or checks that an existing one holds the same experiment."""

import os
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from orchestrator.store import folder as names
from orchestrator.store.folder import CONFIG, IDENTITY, LABELS, PLANS, SOURCES, SUBGROUPS, SweepFolder
from orchestrator.store.lock import LOCK
from orchestrator.store.records import Identity, Record, ReferenceScores
from search_spaces.settings import Settings
from trainables.data.base import Data
from trainables.data.info import DataInfo
from trainables.errors import InputError
from trainables.learners.corrections import READER_CORRECTIONS
from trainables.learners.network import Training
from trainables.parts.plugins import Plugin
from trainables.shipping.evidence.seen import certifying_test_rows
from trainables.support.tensor_files import to_bytes
from trainables.support.wording import listed
from trainables.upgrade import FORMAT_VERSION

_WRITTEN = (
    *(CONFIG, LABELS, SOURCES, SUBGROUPS, PLANS, names.PLAN, names.RESULTS, names.SUMMARY, names.REPORT, names.BEST),
    *(names.TABLES, names.OPTUNA_DATABASE, names.RAY_LOG, names.MLFLOW_LOG, names.TRAIN_SCRATCH),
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


def check_compatible(
    folder: SweepFolder, records: Mapping[str, Record], settings: Settings, data: DataInfo
) -> list[str]:
    """A folder is bound to its data and splits once a trial has finished there. Returns any notes for the user.

    Another model is welcome. Other training of the same model is more likely a resume that forgot a flag.
    """
    if not folder.store.exists(IDENTITY) or not any(record.status == "finished" for record in records.values()):
        return []
    before = folder.identity()
    stored = folder.config()
    other_model = model_changes(stored, settings)
    changes = []
    if "training" in stored and not other_model:
        tuned = {"weight_decay"} if settings.tune.weight_decays else set()
        training = Training.parse(stored["training"]).model_dump(exclude={"source", *tuned})  # edited code is welcome
        changes += _differences("training", training, settings.training.model_dump())
    if before.data.fingerprint != data.fingerprint:
        changes.append(f"  the data's fingerprint: {before.data.fingerprint} -> {data.fingerprint}")
        changes += _differences("data", stored.get("data", {}), settings.data)
        backbone = settings.backbone.model_dump() if settings.backbone else {}
        changes += _differences("backbone", stored.get("backbone") or {"name": None}, backbone) + other_model
        if len(changes) == 1 and (missed := READER_CORRECTIONS[before.reader_revision :]):
            raise InputError(
                f"The data is no longer what {folder} was trained on. Unless you changed the files, the cause is a "
                f"correction: {'; '.join(missed)}. It affects all {len(records):,} trials there. The folder and its "
                "best/ still open; to train on the data as it is read now, choose another --out."
            )
    if changes:
        advice = "Choose another --out, or repeat the earlier settings."
        raise InputError("\n".join([f"{folder} holds a sweep with other settings (there -> now):", *changes, advice]))
    note = (
        f"the model is not that of the last sweep here ({'; '.join(map(str.strip, other_model))}). Its trials stay "
        f"in {names.RESULTS}, and {names.BEST}/ will hold this one's winner."
    )
    return [note] if other_model else []


def model_changes(stored: Mapping[str, Any], settings: Settings) -> list[str]:
    """How the model differs from that in a folder's ``stored`` settings."""
    before = stored.get("model", settings.model)
    renamed = _differences("model", {"name": before["name"]}, settings.model)
    return renamed or _differences("model", before, settings.model)


def claim(folder: SweepFolder, data: DataInfo) -> None:
    """Mark a new folder as a sweep's, so that workers can tell that they see it."""
    if not folder.store.exists(IDENTITY):
        identity = Identity(
            format_version=FORMAT_VERSION,
            id=uuid.uuid4().hex,
            name=folder.store.url.rsplit("/", 1)[-1],
            data=data,
            reader_revision=len(READER_CORRECTIONS),
            settled={},
            references=(),
        )
        folder.save(IDENTITY, identity)


def write_data(folder: SweepFolder, data: Data, inputs: Data, references: tuple[ReferenceScores, ...]) -> None:
    """What the report and the bundle need to know of the rows. ``data`` is the view that the trials train on."""
    store = folder.store
    _update_identity(folder, data=data.info, reader_revision=len(READER_CORRECTIONS), references=references)
    for name, column in ((LABELS, data.targets), (SOURCES, data.sources)):
        store.write(name, to_bytes({split: column(split) for split in data.splits if split != "train"}))
    if data.info.subgroups:
        scored = {name: split.subgroups for name, split in inputs.splits.items() if name != "train"}
        store.write(SUBGROUPS, to_bytes({name: members for name, members in scored.items() if members is not None}))
    if (copies := ~certifying_test_rows(inputs)).any():
        store.write(names.COPIES, to_bytes({"test": copies}))
    else:
        store.delete(names.COPIES)


def write_settings(
    folder: SweepFolder, settings: Settings, settled: Mapping[str, Any], plugins: Sequence[Plugin]
) -> None:
    store = folder.store
    _update_identity(folder, settled=settled)
    if plan := folder.plan():  # the report draws on every study
        folder.save(f"{PLANS}/{plan.study}.json", plan)
    for plugin in plugins:
        store.write(f"plugins/{plugin.filename}", plugin.source.encode())
    config = {
        "format_version": FORMAT_VERSION,
        "plugins": [f"plugins/{plugin.filename}" for plugin in plugins],
        **settings.model_dump(mode="json"),
    }
    store.write(CONFIG, yaml.safe_dump(config, sort_keys=False, allow_unicode=True).encode())


def _update_identity(folder: SweepFolder, **changes: Any) -> None:
    folder.save(IDENTITY, folder.identity().model_copy(update=changes))


def _differences(section: str, before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    return [f"  {section}.{key}: {old} -> {after.get(key)}" for key, old in before.items() if old != after.get(key)]
