"""What an earlier launch settled, between the preset and the user's own settings."""

from collections.abc import Mapping
from typing import Any

from orchestrator.output.streams import say
from search_spaces.documents import overlay
from search_spaces.request import Request

UNCUT_EPOCHS = "uncut_epochs"
"""Stands beside the settled settings, with the number of epochs that ``--minutes`` cut down."""


def settled_values(request: Request, preset: str, settled: Mapping[str, Any]) -> dict[str, Any]:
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
