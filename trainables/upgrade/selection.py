"""What format 1 stored about the choice of a winner."""

import json
from contextlib import suppress

from trainables.upgrade.stored import Document, Read


def upgrade_plan(plan: Document, read: Read) -> None:
    """It did not name its winner. The summary does, and without that the bundle."""
    if not plan["complete"] or "winner" in plan:
        return
    with suppress(ValueError, KeyError, TypeError):
        if content := read("summary.json"):
            summary = json.loads(content)
            if summary["study"] == plan["study"]:
                plan["winner"] = summary["winner"]["method"], summary["winner"]["calibrator"]
        elif content := read("best/bundle.json"):
            manifest = json.loads(content)
            plan["winner"] = manifest["origin"]["method"], manifest["calibrator"]["name"]
