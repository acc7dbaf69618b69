"""Where a weighter's weights ended, and how long its epochs took."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median

from orchestrator.store.folder import SweepFolder
from orchestrator.store.records import Record


@dataclass(frozen=True)
class LearnedWeights:
    """Each list has a value for each finished seed."""

    by_term: dict[str, list[float]]
    seconds_an_epoch: list[float]

    @classmethod
    def of(cls, folder: SweepFolder, records: Iterable[Record]) -> "LearnedWeights":
        histories = [history for r in records if r.status == "finished" and (history := folder.history(r.key))]
        by_term: dict[str, list[float]] = {}
        for name, value in (item for history in histories for item in history[-1].items()):
            if name.startswith("weight/"):
                by_term.setdefault(name, []).append(value)
        return cls(by_term, [median(row["seconds"] for row in history) for history in histories])
