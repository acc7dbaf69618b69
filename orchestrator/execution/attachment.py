"""A worker's view of the storage and the data."""

from functools import lru_cache

import torch

from orchestrator.execution.job import Context
from orchestrator.folder.sweep_folder import SweepFolder
from trainables.data.base import Data
from trainables.data.cache import load_data
from trainables.errors import InputError


@lru_cache(maxsize=1)
def attach(context_json: str, device: torch.device) -> tuple[SweepFolder, Data]:
    """Check this node's view of the storage and the data. A reused actor does so only once."""
    context = Context.model_validate_json(context_json)
    for plugin in context.plugins:
        plugin.load()
    folder = SweepFolder(context.url)
    try:
        shared = folder.identity().id == context.sweep_id
    except InputError:
        shared = False
    if not shared:
        raise InputError(f"This node does not see {context.url}. Use a shared folder or an s3:// address for --out.")
    data = load_data(context.data)
    if data.info.fingerprint != context.fingerprint:
        raise InputError("This node's copy of the data differs from the driver's. Give every node the same files.")
    return folder, data.resident_on(device)
