"""The stored trials that a correction has changed since they were trained."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from orchestrator.store.records import PlanRecord, Record
from trainables.learners.corrections import Correction, Use, missed_corrections
from trainables.parts.part import Part
from trainables.support.wording import counted, listed


@dataclass(frozen=True)
class Stale:
    correction: Correction
    records: list[Record]

    def __str__(self) -> str:
        names = [f"{record.method} (seed {record.spec.seed}, trial {record.key})" for record in self.records]
        trials = counted(len(names), "stored trial")
        return f"A correction changes {trials}, in which {self.correction.reason}: {listed(names)}."


def find_stale(
    plans: Mapping[str, PlanRecord], records: Mapping[str, Record], use: Callable[[Part], Use]
) -> list[Stale]:
    """Among those that a study still quotes."""
    quoted = {key for plan in plans.values() for stage in plan.stages.values() for key in stage.trial_keys()}
    found: dict[Correction, list[Record]] = {}
    for record in (record for key, record in records.items() if key in quoted and record.status == "finished"):
        for correction in dict.fromkeys(fix for part in record.parts for fix in missed_corrections(use(part))):
            found.setdefault(correction, []).append(record)
    return [Stale(*item) for item in found.items()]
