"""From a request to its settings: the preset that suits the data, and what the folder has already settled."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from orchestrator.results.warnings import NO_BACKBONE
from orchestrator.store.folder import IDENTITY, SweepFolder, locate
from orchestrator.store.opening import model_changes
from orchestrator.terminal import say
from search_spaces.documents import flattened, overlay
from search_spaces.guessing import OWN_DATA_PRESETS, guess_preset
from search_spaces.request import Request, default_preset
from search_spaces.settings import Settings
from trainables.errors import Unavailable
from trainables.networks.pretrained import full_name
from trainables.support.hub import Incomplete
from trainables.upgrade import load_plugin
from trainables.views.backbone import Backbone

UNCUT_EPOCHS = "uncut_epochs"
"""Stands beside the settled settings, with the number of epochs that ``--minutes`` cut down."""
_FOR_ONE_MODEL = ("training", "tune", "finetune", "run", UNCUT_EPOCHS)


@dataclass(frozen=True)
class Configuration:
    folder: SweepFolder
    settings: Settings
    settled: dict[str, Any]
    notes: tuple[str, ...] = ()


def configure(request: Request) -> Configuration:
    """It runs the plug-ins, and downloads the backbone if the settings have one."""
    for plugin in request.plugins:
        load_plugin(plugin)
    if request.own_code:
        request.own_code.load()
    request = _with_full_backbone_name(request)
    if not request.leaves_preset_to_data:
        preset = str(request.overrides.get("preset") or default_preset())
        return _with_preset(request, SweepFolder(locate(request.out, preset)), preset)
    guess = guess_preset(request.overrides["data"])
    folder = SweepFolder(locate(request.out, guess.name))
    if request.overrides.get("model"):
        return _with_preset(request, folder, guess.plain)
    recorded = _recorded_preset(folder)
    offline = guess.offline or guess.plain
    if recorded in (guess.plain, offline):
        notes = tuple(note for note in folder.identity().data.notes if NO_BACKBONE in note)
        return replace(_with_preset(request, folder, recorded), notes=notes)
    try:
        return _with_preset(request, folder, recorded if recorded in OWN_DATA_PRESETS else guess.best)
    except Unavailable as error:
        is_asked_for = recorded or "backbone" in request.overrides or request.overrides.get("finetune")
        if is_asked_for or isinstance(error, Incomplete):
            raise
        note = f"{error} {NO_BACKBONE} With a network, run the command with another --out."
        return replace(_with_preset(request, folder, offline), notes=(note,))


def _with_full_backbone_name(request: Request) -> Request:
    """As the folder records it, since another name would drop what has been settled about the backbone."""
    section = request.overrides.get("backbone")
    section = {"name": section} if isinstance(section, str) else section
    if not isinstance(section, dict) or not section.get("name"):
        return request
    named = {**section, "name": full_name(str(section["name"]))}
    return request.model_copy(update={"overrides": {**request.overrides, "backbone": named}})


def _has_results(folder: SweepFolder) -> bool:
    """Until a trial has finished, a folder binds no later launch."""
    return folder.store.exists(IDENTITY) and any(record.status == "finished" for record in folder.records().values())


def _recorded_preset(folder: SweepFolder) -> str | None:
    return folder.config().get("preset") if _has_results(folder) else None


def _with_preset(request: Request, folder: SweepFolder, preset: str) -> Configuration:
    settled = folder.identity().settled if folder.store.exists(IDENTITY) else {}
    if settled and _recorded_preset(folder) != preset:
        settled = {}
    configuration = _with_settled(request, folder, preset, settled)
    if settled and model_changes(folder.config(), configuration.settings):
        shared = {name: value for name, value in settled.items() if name not in _FOR_ONE_MODEL}
        return _with_settled(request, folder, preset, shared)
    return configuration


def _with_settled(request: Request, folder: SweepFolder, preset: str, settled: dict[str, Any]) -> Configuration:
    values = _values(request, preset, settled)
    if values.get("backbone"):
        backbone = Backbone.parse(values["backbone"], "backbone").fetched(say)
        chosen = {"backbone": backbone.model_dump(mode="json"), **_stored_size(request, values["data"], backbone)}
        values, settled = overlay(values, chosen), overlay(settled, chosen)
    return Configuration(folder, Settings.checked(values), settled)


def _stored_size(request: Request, data: dict[str, Any], backbone: Backbone) -> dict[str, Any]:
    """Photos are not stored smaller than the backbone reads them, unless the user has limited their size."""
    is_limited = "min_image_size" in data or "data.max_image_size" in flattened(request.overrides)
    if data.get("name") != "files" or is_limited or not backbone.side:
        return {}
    return {"data": {"name": "files", "min_image_size": backbone.side}}


def _values(request: Request, preset: str, settled: Mapping[str, Any]) -> dict[str, Any]:
    """The user's settings win, except that asking again for epochs that were cut resumes the shorter training."""
    values = request.values(preset, {name: value for name, value in settled.items() if name != UNCUT_EPOCHS})
    kept = settled.get("training", {}).get("epochs")
    if kept is None or not isinstance(values["training"], dict):
        return values
    asked = values["training"].get("epochs")
    if not isinstance(asked, int) or asked < kept or asked not in (kept, settled.get(UNCUT_EPOCHS, asked)):
        return values
    say(f"Note: --minutes cut this sweep to training.epochs={kept}, without screening, and its folder keeps to that.")
    return overlay(values, {"training": {"epochs": kept}, "screen": {"enabled": False}})
