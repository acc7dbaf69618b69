"""A worker's view of the storage and the data."""

import torch
from cachetools import LRUCache, cached

from orchestrator.executors.base import Context
from orchestrator.store.folder import WEIGHTS, SweepFolder, features_file, trial_file
from trainables.data.base import Data
from trainables.data.cache import load_data
from trainables.data.info import DataInfo
from trainables.errors import InputError
from trainables.networks.base import build_network
from trainables.parts.part import Part
from trainables.support.hardware import check_compiler
from trainables.support.tensor_files import from_bytes
from trainables.views.features import EndToEnd, Features, FeatureStage
from trainables.views.tokens import unpacked


@cached(LRUCache(1), key=lambda context, device: (context.model_dump_json(), context.own_code, device))
def open_sweep(context: Context, device: torch.device) -> tuple[SweepFolder, Data]:
    """A reused actor does this only once."""
    folder, data = check_node(context)
    return folder, data.resident_on(device)


def check_node(context: Context) -> tuple[SweepFolder, Data]:
    """Raises unless this node sees the storage and the data as the driver does."""
    context.load_code()
    if context.compiled:
        check_compiler()
    folder = SweepFolder(context.url)
    try:
        shared = folder.identity().id == context.sweep_id
    except InputError:
        shared = False
    if not shared:
        raise InputError(f"This node does not see {context.url}. Use a shared folder or an s3:// address for --out.")
    if stage := context.stage:  # so a node needs neither the inputs nor the backbone
        return folder, read_features(folder, stage).data(stage.features)
    return folder, load_inputs(context)


def read_features(folder: SweepFolder, stage: FeatureStage) -> Features:
    name = features_file(stage.features.fingerprint)
    if not (tensors := from_bytes(folder.store.read(name))):
        raise InputError(f"{folder}/{name} is missing or damaged. Run the sweep again.")
    return Features(tensors)


def with_backbone(folder: SweepFolder, stage: FeatureStage, inputs: DataInfo, model: Part, key: str) -> EndToEnd:
    """The head that the trial ``key`` trained, behind the pretrained backbone."""
    with torch.random.fork_rng(devices=[]):
        network = EndToEnd(stage, inputs, build_network(model, stage.features))
    network.adapter.load_state_dict(read_features(folder, stage).section("adapter"))
    if not (weights := from_bytes(folder.store.read(trial_file(key, WEIGHTS)))):
        raise InputError(f"The weights of trial {key} are gone. Delete its folder, and run the sweep again.")
    network.head.load_state_dict(weights)
    return network


def load_inputs(context: Context) -> Data:
    """Beside a backbone's features, the folder has a copy of any tokens."""
    if context.stage and (
        tokens := from_bytes(SweepFolder(context.url).store.read(features_file(context.fingerprint)))
    ):
        return unpacked(tokens)
    data = load_data(context.data)
    if data.info.fingerprint != context.fingerprint:
        raise InputError("This node's copy of the data differs from the driver's. Give every node the same files.")
    return data
