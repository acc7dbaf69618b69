"""Keeps the folder's size bounded."""

from collections.abc import Mapping, Sequence

from orchestrator.store.files import is_partial
from orchestrator.store.folder import CHECKPOINT, TRAIN_SCRATCH, WEIGHTS, SweepFolder, trial_file
from orchestrator.store.records import Record
from trainables.contest.objective import Objective
from trainables.data.info import DataInfo

MOST_WHOLE_SHIFTS = 8
_LARGEST_WHOLE_BYTES = 64e6


def trim_weights(
    folder: SweepFolder,
    records: Mapping[str, Record],
    objective: Objective,
    megabytes: float,
    spare: Sequence[str],
) -> None:
    """Trials keep their weights, best first, while they fit. ``spare`` ones always do, as do all that may ship."""
    sizes = folder.store.sizes("trials")
    holders = [r for r in records.values() if not r.may_ship and r.scores("none") and r.key not in spare]
    used = 0
    for record in sorted(
        holders, key=lambda r: min(objective.costs(c.scores) for c in r.calibrations.values() if c.scores)
    ):
        name = trial_file(record.key, WEIGHTS)
        used += sizes.get(name, 0)
        if name in sizes and used > megabytes * 1e6:
            folder.store.delete(name)


def remove_leftovers(folder: SweepFolder, records: Mapping[str, Record]) -> None:
    """Drop half-written files and checkpoints that nothing will resume. No trial may be running."""
    spent = {trial_file(key, CHECKPOINT) for key, record in records.items() if record.status in ("finished", "pruned")}
    folder.store.delete(TRAIN_SCRATCH)
    for name in folder.store.sizes():
        if name in spent or is_partial(name):
            folder.store.delete(name)


def brief_splits(data: DataInfo) -> list[str]:
    """Those of which a trial keeps each row's outcome and not its logits: the shifts, if they are many and large."""
    shifts = [name for name in data.sizes if name.startswith("shift/")]
    size = 4 * len(data.classes) * sum(map(data.rows, shifts))
    return shifts if len(shifts) > MOST_WHOLE_SHIFTS and size > _LARGEST_WHOLE_BYTES else []
