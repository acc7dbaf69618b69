"""Reads and writes the files of one sweep."""

import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from orchestrator.store.files import LocalStore, Store, s3_store
from orchestrator.store.records import Identity, PlanRecord, Record
from search_spaces.documents import parse_yaml
from trainables.errors import InputError
from trainables.metrics.names import History
from trainables.support.cache import cache_home
from trainables.upgrade import upgraded_config, upgraded_identity, upgraded_plan, upgraded_record

IDENTITY = "sweep.json"
CONFIG = "config.yaml"
PLAN = "plan.json"
RESULTS = "results.csv"
SUMMARY = "summary.json"
RECORD = "record.json"
HISTORY = "history.json"
CHECKPOINT = "checkpoint.pt"
WEIGHTS = "model.safetensors"
LOGITS = "logits.safetensors"
LABELS = "labels.safetensors"
SOURCES = "sources.safetensors"
SUBGROUPS = "subgroups.safetensors"
COPIES = "copies.safetensors"
REPORT = "report.html"
TABLES = "tables"
BEST = "best"
PLANS = "plans"
TRAIN_SCRATCH = ".ray-train"
OPTUNA_DATABASE = "optuna.db"
MLFLOW_DATABASE = "mlflow.db"
RAY_LOG = "ray.log"
MLFLOW_LOG = "mlflow.log"
_SHARED = ("nfs", "lustre", "gpfs", "beegfs", "ceph", "cifs", "smb", "wekafs", "panfs", "afs", "glusterfs", "fuse.")


def trial_file(key: str, name: str) -> str:
    return f"trials/{key}/{name}"


def features_file(fingerprint: str) -> str:
    return f"features-{fingerprint}.safetensors"


def calibrator_file(name: str) -> str:
    return f"{name}.calibrator.safetensors"


def locate(name: str | None, preset: str) -> str:
    """Where a sweep lives. With ``PEACOCK_STORAGE`` set, as on a cluster, relative names start there."""
    storage = os.environ.get("PEACOCK_STORAGE", "").rstrip("/")
    if name and (not storage or "://" in name or name.startswith(("/", "~"))):
        return name
    return f"{storage or 'sweeps'}/{name or preset}"


def open_store(url: str) -> Store:
    if url.startswith("s3://"):
        return s3_store(url)
    if "://" in url:
        raise InputError(f"Cannot store a sweep at {url}. Use a folder or an s3://bucket/prefix address.")
    return LocalStore(Path(url))


class SweepFolder:
    def __init__(self, url: str) -> None:
        self.store = open_store(url)

    @classmethod
    def existing(cls, url: str) -> "SweepFolder":
        folder = cls(url)
        folder.identity()
        return folder

    def __str__(self) -> str:
        """As the user would type it."""
        if isinstance(self.store, LocalStore) and self.store.root.is_relative_to(Path.cwd()) and not _on_cluster():
            return str(self.store.root.relative_to(Path.cwd()))
        return self.store.url

    def identity(self) -> Identity:
        if not self.store.exists(IDENTITY):
            raise InputError(f"There is no sweep in {self}. Give the folder that `peacock sweep` printed.")
        try:
            return Identity.model_validate_json(json.dumps(upgraded_identity(self.store.read, str(self))))
        except (json.JSONDecodeError, KeyError, TypeError, ValidationError):
            raise InputError(
                f"{self}/{IDENTITY} is damaged. Restore it from a copy, or choose another --out."
            ) from None

    def local_files(self) -> Path:
        """Where the databases and logs go. SQLite needs a local disk, which cluster storage is not."""
        store = self.store
        if isinstance(store, LocalStore) and not _on_cluster():
            is_stored_there = store.exists(MLFLOW_DATABASE)  # with whatever the user has noted in it
            if is_stored_there or not _is_shared(store.root):
                return store.root
        path = _own_disk() / "views" / self.identity().id
        path.mkdir(parents=True, exist_ok=True)
        return path

    def config(self) -> dict[str, Any]:
        """The settings of the latest launch."""
        origin = f"{self}/{CONFIG}"
        return upgraded_config(parse_yaml(self.store.read(CONFIG) or "", origin) or {}, origin)

    def plan(self, name: str = PLAN) -> PlanRecord | None:
        try:
            return PlanRecord.model_validate_json(json.dumps(upgraded_plan(self.store.read, name)))
        except (ValueError, KeyError, TypeError):
            return None

    def current_plan(self) -> PlanRecord:
        if plan := self.plan():
            return plan
        raise InputError(f"The sweep in {self} has not planned its trials yet. Wait a moment, or run it again.")

    def plans(self) -> dict[str, PlanRecord]:
        """The latest plan of each study that has run here."""
        found = (self.plan(name) for name in [*sorted(self.store.sizes(PLANS)), PLAN])
        return {plan.study: plan for plan in found if plan}

    def record(self, key: str) -> Record | None:
        """A damaged record counts as missing, so its trial is completed again from what it left."""
        try:
            return Record.model_validate(upgraded_record(self.store.read, trial_file(key, RECORD)))
        except (ValueError, KeyError, TypeError):
            return None

    def records(self) -> dict[str, Record]:
        keys = sorted(name.split("/")[1] for name in self.store.sizes("trials") if name.endswith(f"/{RECORD}"))
        with ThreadPoolExecutor(1 if isinstance(self.store, LocalStore) else 16) as pool:
            return {record.key: record for record in pool.map(self.record, keys) if record}

    def history(self, key: str) -> History:
        """The epochs that a checkpoint has made safe."""
        try:
            return json.loads(self.store.read(trial_file(key, HISTORY)) or "[]")
        except ValueError:
            return []

    def save(self, name: str, model: BaseModel) -> None:
        self.store.write(name, model.model_dump_json(indent=1).encode())

    def save_record(self, record: Record) -> None:
        self.save(trial_file(record.key, RECORD), record)


def _on_cluster() -> bool:
    return bool(os.environ.get("PEACOCK_STORAGE"))


def _is_shared(path: Path) -> bool:
    """Whether it is on a network's disk, where SQLite's locks are not safe."""
    import psutil  # `peacock status` does without it

    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.resolve().is_relative_to(mount.mountpoint)]
    kind = max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""
    return kind.startswith(_SHARED) and kind != "fuse.fuse-overlayfs"


def _own_disk() -> Path:
    """For what can be made again: the cache, unless the home folder is shared too."""
    if not _is_shared(cache_home()):
        return cache_home()
    (path := Path(tempfile.gettempdir(), f"peacock-{os.getuid()}")).mkdir(0o700, exist_ok=True)
    return path
