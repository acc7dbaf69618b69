"""Stores a trial's logits and calibrators, and then the record that vouches for them."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from torch import Tensor

from orchestrator.store.folder import LOGITS, SweepFolder, calibrator_file, trial_file
from orchestrator.store.records import Calibration, Record
from trainables.contest.calibrating import Fitted
from trainables.learners.trial import Trial
from trainables.support.tensor_files import to_bytes

Warnings = Sequence[warnings.WarningMessage]


@contextmanager
def own_warnings() -> Iterator[list[warnings.WarningMessage]]:
    """Collects those of Peacock's methods and of plug-ins."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", category=UserWarning, module="trainables|peacock_plugin")
        yield caught


def store_scores(
    folder: SweepFolder,
    record: Record,
    logits: Mapping[str, Tensor],
    results: Sequence[Fitted],
    caught: Warnings,
) -> Record:
    brief = {split for result in results for split in result.outcomes}
    may_join_ensemble = record.may_ship and isinstance(record.spec, Trial)
    kept = {split: values for split, values in logits.items() if may_join_ensemble or split not in brief}
    folder.store.write(trial_file(record.key, LOGITS), to_bytes(kept))
    calibrations = dict(record.calibrations)
    for result in results:
        tensors = {f"state:{name}": value for name, value in result.state.items()}
        tensors |= {f"logits:{split}": value for split, value in result.logits.items()}
        tensors |= {f"outcomes:{split}": value for split, value in result.outcomes.items()}
        if tensors:
            folder.store.write(trial_file(record.key, calibrator_file(result.part.name)), to_bytes(tensors))
        calibrations[result.part.name] = Calibration(
            part=result.part, scores=result.scores, error=result.error, doubt=result.doubt
        )
    notes = tuple(dict.fromkeys([*record.warnings, *(str(warning.message) for warning in caught)]))
    changes = {"status": "finished", "calibrations": calibrations, "warnings": notes}
    finished = record.model_copy(update=changes)
    folder.save_record(finished)
    return finished
