"""Ensembles of the final stage's models. They are made from saved logits, so they cost no training."""

from collections.abc import Mapping

import torch
from torch import Tensor

from orchestrator.executors.scores import own_warnings, store_scores
from orchestrator.results.predictions import SavedPredictions
from orchestrator.run.training.session import Roster, Session
from orchestrator.store.folder import LOGITS, trial_file
from orchestrator.store.records import Record
from orchestrator.store.retention import brief_splits
from trainables.calibrators.predictions import Predictions
from trainables.contest.calibrating import score
from trainables.contest.combining import averaged, greedy_members
from trainables.learners.trial import ENSEMBLE, Ensemble
from trainables.support.tensor_files import from_bytes

Members = tuple[Record, ...]
"""One for each seed, since networks of one seed share their initial weights and their batches."""


def add_ensembles(session: Session, final: Roster) -> None:
    """One for each method, and one across them."""
    saved = SavedPredictions(session.folder)

    def logits(record: Record, split: str) -> Tensor:
        return saved.logits(record, "none", split)

    singles = final.ranking().methods()
    groups = {f"{single.method}+{ENSEMBLE}": single.records[: session.plan.settings.members] for single in singles}
    frozen = [members for members in groups.values() if members[0].spec.learner.view == "features"]
    if frozen and (mixed := greedy_members(frozen, logits, saved.labels, session.plan.objective.weights)) not in frozen:
        groups[f"greedy+{ENSEMBLE}"] = mixed
    keys = {name: (_scored(session, final, saved, name, members).key,) for name, members in sorted(groups.items())}
    stage = session.plan_record.stages["final"]
    session.set_stage("final", stage.model_copy(update={"trials": stage.trials | keys, "size": stage.size + len(keys)}))


def _scored(session: Session, final: Roster, saved: SavedPredictions, name: str, members: Members) -> Record:
    spec = Ensemble(members=tuple(trial for member in members for trial in member.spec.trials))
    data = session.plan.setup.data
    splits = [split for split in data.sizes if all(split in saved.splits(member) for member in members)]
    logits = {split: _mean_logits(saved, members, split) for split in splits}
    brief = brief_splits(data)
    whole = {split: values for split, values in logits.items() if split not in brief}
    record = session.record_of(spec, "final", name)
    if record.calibrations and not _are_stored(session, record, whole):  # a member was trained again
        record = record.model_copy(update={"calibrations": {}})
    if missing := record.lacking(final.calibrators(record)):
        predictions = {split: [Predictions(logits[split], saved.labels[split], None)] for split in splits}
        with own_warnings() as caught:
            _, results = score(
                predictions.__getitem__,
                splits,
                missing,
                data.classes,
                spec.seed,
                torch.device("cpu"),
                brief,
                saved.sources.get,
            )
        record = store_scores(session.folder, record, logits, results, caught)
        session.remember(record)
    return record


def _mean_logits(saved: SavedPredictions, members: Members, split: str) -> Tensor:
    return averaged([saved.logits(member, "none", split) for member in members])


def _are_stored(session: Session, record: Record, logits: Mapping[str, Tensor]) -> bool:
    stored = from_bytes(session.folder.store.read(trial_file(record.key, LOGITS)))
    return all(split in stored and torch.allclose(stored[split], own, atol=1e-5) for split, own in logits.items())
