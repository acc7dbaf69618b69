"""Ensembles of the final stage's networks. They are made from saved logits, so they cost no training."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from orchestrator.executors.scores import own_warnings, store_scores
from orchestrator.results.predictions import SavedPredictions
from orchestrator.run.training.roster import Roster
from orchestrator.run.training.session import Workspace
from orchestrator.store.folder import LOGITS, trial_file
from orchestrator.store.records import Record
from orchestrator.store.retention import brief_splits
from trainables.calibrators.fitting import needs_features
from trainables.calibrators.predictions import Predictions
from trainables.calibrators.temperature import solve_temperature
from trainables.contest.calibrating import score
from trainables.learners.trial import ENSEMBLE
from trainables.networks.ensemble import averaged
from trainables.support.tensor_files import from_bytes

Members = tuple[Record, ...]
"""One for each seed, since networks of one seed share their initial weights and their batches."""


def add_ensembles(work: Workspace, final: Roster) -> None:
    """One for each method, and one across them."""
    saved = SavedPredictions(work.folder)
    singles = final.ranking().methods()
    groups = {f"{single.method}+{ENSEMBLE}": single.records[: work.settings.members] for single in singles}
    frozen = [members for members in groups.values() if members[0].spec.head_training is None]
    if frozen and (mixed := _greedy(saved, frozen, work.plan.objective.weights)) not in frozen:
        groups[f"greedy+{ENSEMBLE}"] = mixed
    keys = {name: (_scored(work, saved, name, members).key,) for name, members in sorted(groups.items())}
    stage = work.plan.stages["final"]
    work.set_stage("final", stage.model_copy(update={"trials": stage.trials | keys, "size": stage.size + len(keys)}))


def _greedy(saved: SavedPredictions, groups: Sequence[Members], weights: Mapping[str, float]) -> Members:
    """From the best group, each seed in turn takes whichever method's network does most for the others.

    It reads the splits for fitting, so that those which rank the result have had no part in it.
    """
    shares = {split.replace("val", "calib"): weight for split, weight in weights.items()}

    def nll(members: Members) -> float:
        logits = {split: _mean_logits(saved, members, split) for split in shares}
        labels = torch.cat([saved.labels[split] for split in shares])
        temperature = solve_temperature(torch.cat(list(logits.values())), labels)
        return sum(
            shares[split] * float(cross_entropy(z / temperature, saved.labels[split])) for split, z in logits.items()
        )

    best = min(groups, key=nll)
    for seed in range(len(best)):
        best = min([best, *((*best[:seed], group[seed], *best[seed + 1 :]) for group in groups)], key=nll)
    return best


def _scored(work: Workspace, saved: SavedPredictions, name: str, members: Members) -> Record:
    spec = members[0].spec.model_copy(update={"members": tuple(member.spec for member in members)})
    data = work.launch.data.info
    splits = [split for split in data.sizes if all(split in saved.splits(member) for member in members)]
    logits = {split: _mean_logits(saved, members, split) for split in splits}
    brief = brief_splits(data)
    whole = {split: values for split, values in logits.items() if split not in brief}
    record = work.records.get(spec.key())
    if record is None or record.spec != spec or not _are_stored(work, record, whole):  # a member was trained again
        record = Record(key=spec.key(), study=work.plan.study, stage="final", method=name, spec=spec)
    if missing := record.lacking(part for part in work.launch.calibrators("final") if not needs_features([part])):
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
        record = store_scores(work.folder, record, logits, results, caught)
        work.remember(record)
    return record


def _mean_logits(saved: SavedPredictions, members: Members, split: str) -> Tensor:
    return averaged([saved.logits(member, "none", split) for member in members])


def _are_stored(work: Workspace, record: Record, logits: Mapping[str, Tensor]) -> bool:
    stored = from_bytes(work.folder.store.read(trial_file(record.key, LOGITS)))
    return all(split in stored and torch.allclose(stored[split], own, atol=1e-5) for split, own in logits.items())
