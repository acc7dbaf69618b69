"""The door through which stored bundles, sweep folders, config files and plug-ins come in.

An older one is turned into today's form here, in memory, and its old defaults are written out as ordinary settings.
No other code knows that an older form existed. Importing this needs no PyTorch.
"""

import json
from typing import Any

from trainables.errors import InputError
from trainables.parts.plugins import Plugin
from trainables.upgrade import bundles, folders, plugins, tables
from trainables.upgrade.stored import Document, Read

FORMAT_VERSION = 2


def upgraded_bundle(read: Read, origin: str) -> dict[str, bytes]:
    """The files that take the place of a bundle's stored ones, by name. A bundle of today's needs none."""
    manifest = json.loads(read("bundle.json") or b"")
    if _is_current(manifest["format_version"], origin):
        return {}
    files = tables.upgrade_bundle(manifest, read) | bundles.upgrade_vocabulary(read)
    files |= bundles.upgrade_evidence(manifest, read) | bundles.upgrade_members(manifest, read)
    return files | {"bundle.json": json.dumps(manifest | {"format_version": FORMAT_VERSION}).encode()}


def upgraded_identity(read: Read, origin: str) -> Document:
    """A folder's ``sweep.json``. What it has ``settled`` keeps later launches to the ways that made its trials."""
    identity = json.loads(read("sweep.json") or b"")
    if _is_current(identity["format_version"], origin):
        return identity
    import yaml  # a served bundle does without it

    config = yaml.safe_load(read("config.yaml") or b"") or {}
    identity = {"reader_revision": 0, "settled": {}, "references": []} | identity
    folders.upgrade_folder(identity, config)
    tables.upgrade_folder(identity, config, read)
    return identity | {"format_version": FORMAT_VERSION}


def upgraded_plan(read: Read, name: str) -> Document:
    """One of a folder's plans. They have no version, and a folder that has been resumed may hold both kinds."""
    plan = json.loads(read(name) or b"")
    folders.upgrade_plan(plan, read)
    return plan


def upgraded_record(read: Read, name: str) -> Document:
    """A trial's record. Like plans, they have no version."""
    record = json.loads(read(name) or b"")
    folders.upgrade_record(record)
    return record


def upgraded_config(config: Document, origin: str) -> Document:
    """A config file's settings, without its ``format_version``."""
    settings = {key: value for key, value in config.items() if key != "format_version"}
    is_format_1 = not _is_current(config.get("format_version", FORMAT_VERSION), origin)
    folders.upgrade_config(settings, is_format_1)
    return settings


def load_plugin(plugin: Plugin) -> None:
    """Runs it, whichever release it was written for."""
    plugins.restore_names(plugin.source)
    plugin.load()


def _is_current(version: Any, origin: str) -> bool:
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{origin} has format_version {version}, and this Peacock reads 1 to {FORMAT_VERSION}. Upgrade Peacock."
        )
    return bool(version == FORMAT_VERSION)
