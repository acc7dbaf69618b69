"""Combines finished trials. An ensemble trains nothing: it is scored from its members' saved logits."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from orchestrator.executors.scores import own_warnings, store_scores
from orchestrator.results.predictions import SavedPredictions
from orchestrator.results.ranking import PLAIN_BLEND, Candidate
from orchestrator.run.training.session import Roster, Session
from orchestrator.store.folder import LOGITS, trial_file
from orchestrator.store.records import Record
from orchestrator.store.retention import brief_splits
from trainables.calibrators.base import Predictions
from trainables.contest.calibrating import score
from trainables.contest.combining import averaged, blend_weights, blended, greedy_members
from trainables.contest.objective import BASELINE
from trainables.learners.trial import BLEND, ENSEMBLE, Blend, Ensemble, Trial
from trainables.support.tensor_files import from_bytes

Members = Sequence[Record]
_BLENDED_RECIPES = 2
"""Networks under different losses differ so little that more would only add weights to fit."""


def add_ensembles(session: Session, final: Roster) -> None:
    """One for each method, and one across them unless a blend is to come.

    Each has one member for each seed, since networks of one seed share their initial weights and their batches.
    """
    saved = SavedPredictions(session.folder)

    def logits(record: Record, split: str) -> Tensor:
        return saved.logits(record, "none", split)

    def scored(name: str, members: Members) -> Record:
        spec = Ensemble(members=_trials(members))
        return _scored(session, final, saved, name, spec, members, lambda split: averaged(_of(saved, members, split)))

    singles = final.ranking().methods()
    groups = {f"{single.method}+{ENSEMBLE}": single.records[: session.plan.settings.members] for single in singles}
    frozen = [members for members in groups.values() if members[0].spec.learner.view == "features"]
    if frozen and not session.plan.rivals:
        mixed = greedy_members(frozen, logits, saved.labels, session.plan.objective.weights)
        groups |= {} if mixed in frozen else {f"greedy+{ENSEMBLE}": mixed}
    _enter(session, final, {name: scored(name, members) for name, members in sorted(groups.items())})


def add_blends(session: Session, networks: Roster, rivals: Roster) -> None:
    """Of the rivals, the baseline and the best recipes. If a recipe is in it, a blend without shows what that adds."""
    saved = SavedPredictions(session.folder)
    ranking = networks.ranking()
    singles = [own for own in ranking.methods() if not own.members and not own.is_finetuned]
    recipes = [own for own in singles if not own.is_cross_entropy and ranking.is_eligible(own)][:_BLENDED_RECIPES]
    plain = [*rivals.ranking().methods(), *(own for own in singles if own.method == BASELINE)]
    blends = {BLEND: _blend(session, rivals, saved, BLEND, [*plain, *recipes])}
    if (best := blends[BLEND]) and any(trial.learner.recipe.losses for trial in best.spec.trials):
        blends[PLAIN_BLEND] = _blend(session, rivals, saved, PLAIN_BLEND, plain)
    _enter(session, rivals, {name: record for name, record in blends.items() if record})


def _blend(
    session: Session, roster: Roster, saved: SavedPredictions, name: str, entrants: Sequence[Candidate]
) -> Record | None:
    """The weights that ship have seen ``val`` too, so the held-out splits are predicted with weights that have not."""
    plan = session.plan
    splits = plan.setup.data.sizes.keys() - {"train"}
    pool = sorted((own.records[0] for own in entrants), key=lambda record: record.spec.key())
    pool = [record for record in pool if saved.splits(record) >= splits]
    if len(pool) < 2:
        return None
    ranked_on = plan.objective.weights
    fitted_on = {split.replace("val", "calib"): share for split, share in ranked_on.items()}

    def weights_from(shares: Mapping[str, float]) -> list[float]:
        logits = {split: _of(saved, pool, split) for split in shares}
        return blend_weights(logits, saved.labels, shares, plan.settings.max_members or len(pool))

    held_out, shipped = weights_from(fitted_on), weights_from(fitted_on | ranked_on)
    kept = sorted((number for number, weight in enumerate(shipped) if weight), key=lambda number: -shipped[number])
    if len(kept) < 2:
        return None
    members = [pool[number] for number in kept]
    spec = Blend(members=_trials(members), weights=tuple(shipped[number] for number in kept))

    def logits(split: str) -> Tensor:
        return blended(_of(saved, pool, split), held_out if split.startswith(("calib", "val")) else shipped)

    return _scored(session, roster, saved, name, spec, members, logits)


def _trials(members: Members) -> tuple[Trial, ...]:
    return tuple(trial for member in members for trial in member.spec.trials)


def _of(saved: SavedPredictions, members: Members, split: str) -> list[Tensor]:
    return [saved.logits(member, "none", split) for member in members]


def _enter(session: Session, roster: Roster, records: Mapping[str, Record]) -> None:
    stage = session.plan_record.stages[roster.stage]
    trials = stage.trials | {name: (record.key,) for name, record in records.items()}
    session.set_stage(roster.stage, stage.model_copy(update={"trials": trials, "size": stage.size + len(records)}))


def _scored(
    session: Session,
    roster: Roster,
    saved: SavedPredictions,
    name: str,
    spec: Ensemble,
    members: Members,
    combine: Callable[[str], Tensor],
) -> Record:
    data = session.plan.setup.data
    splits = [split for split in data.sizes if all(split in saved.splits(member) for member in members)]
    logits = {split: combine(split) for split in splits}
    brief = brief_splits(data)
    whole = {split: values for split, values in logits.items() if split not in brief}
    record = session.record_of(spec, roster.stage, name)
    if record.calibrations and not _are_stored(session, record, whole):  # a member was trained again
        record = record.model_copy(update={"calibrations": {}})
    if missing := record.lacking(roster.calibrators(record)):
        predictions = {split: [Predictions(logits[split], saved.labels[split], None)] for split in splits}
        cpu = torch.device("cpu")
        with own_warnings() as caught:
            _, results = score(
                predictions.__getitem__, splits, missing, data.classes, spec.seed, cpu, brief, saved.sources.get
            )
        record = record.model_copy(update={"size": sum(member.size for member in members)})
        record = store_scores(session.folder, record, logits, results, caught)
        session.remember(record)
    return record


def _are_stored(session: Session, record: Record, logits: Mapping[str, Tensor]) -> bool:
    stored = from_bytes(session.folder.store.read(trial_file(record.key, LOGITS)))
    return all(split in stored and torch.allclose(stored[split], own, atol=1e-5) for split, own in logits.items())
