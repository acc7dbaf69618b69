"""The stages of training: screen, sweep, extras and final. Whatever a finalist gets, the baseline gets too."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from orchestrator.executors.base import Context, Executor
from orchestrator.executors.scores import own_warnings, store_scores
from orchestrator.results.predictions import SavedPredictions
from orchestrator.results.ranking import rankings_of
from orchestrator.run.training.pruning import screen
from orchestrator.run.training.queue import TrialQueue
from orchestrator.run.training.search import SearchQueue
from orchestrator.run.training.session import Roster, Session
from orchestrator.store.folder import LOGITS, trial_file
from orchestrator.store.records import Record
from orchestrator.store.retention import brief_splits
from search_spaces.methods import distinct
from trainables.calibrators.base import Predictions
from trainables.contest.calibrating import score
from trainables.contest.combining import averaged, greedy_members
from trainables.contest.objective import BASELINE
from trainables.criterion.recipe import NO_LOSSES
from trainables.learners.base import Learner
from trainables.learners.network import FINETUNE, NetworkLearner
from trainables.learners.trial import ENSEMBLE, Ensemble
from trainables.support.tensor_files import from_bytes

Run = Callable[[TrialQueue], Roster]
Learners = Mapping[str, Learner]


def train(session: Session, executor: Executor, context: Context) -> None:
    plan = session.plan

    def run(queue: TrialQueue) -> Roster:
        if queue.has_work:
            executor.drain(queue, context)
            queue.trim_weights()
        return queue.roster

    learners = screen(session, run) if plan.rungs else plan.learners
    sweep = run(SearchQueue(session, learners) if plan.study.samples else TrialQueue(session, "sweep", learners))
    if plan.settings.finalists and sweep.ranking().best:
        _final_stage(session, _with_twins(sweep.finalists(plan.settings.finalists)), run)


def _final_stage(session: Session, plain: Learners, run: Run) -> None:
    settings = session.plan.settings
    learners = plain
    if extra := _best_extra(session, plain, run):
        learners = distinct(
            entry for name, learner in plain.items() for entry in {name: learner, **_with(extra, name, learner)}.items()
        )
    final = run(TrialQueue(session, "final", learners))
    if settings.finetune.enabled:
        trained = {candidate.method for candidate in final.ranking().candidates}
        tuned = {
            f"{name}+{FINETUNE}": learner.finetuned(settings.finetune.after(learner.training))
            for name, learner in plain.items()
            if name in trained and isinstance(learner, NetworkLearner)
        }
        final = run(TrialQueue(session, "final", final.learners | tuned))
    if session.plan.study.seeks_best and settings.members > 1:
        add_ensembles(session, final)


def _with_twins(finalists: Learners) -> Learners:
    """A finalist whose training was tuned is preceded by cross-entropy with that training."""
    names = {learner: name for name, learner in finalists.items()}
    twins = {
        f"{BASELINE}-as-{name}": learner.changed(recipe=NO_LOSSES)
        for name, learner in finalists.items()
        if isinstance(learner, NetworkLearner)
    }
    return distinct([*((names.get(twin, name), twin) for name, twin in twins.items()), *finalists.items()])


def _best_extra(session: Session, plain: Learners, run: Run) -> str | None:
    """Each is tried on the sweep stage's seeds. ``None`` unless one beats all that has been trained without."""
    tried = {
        name: (learner, extra)
        for plain_name, plain_learner in plain.items()
        for extra in session.plan.extras
        for name, learner in _with(extra, plain_name, plain_learner).items()
    }
    if not tried:
        return None
    run(TrialQueue(session, "extras", distinct((name, learner) for name, (learner, _) in tried.items())))
    best = rankings_of(session.plan_record, session.records)["extras"].best
    return tried[best.method][1] if best and best.method in tried else None


def _with(extra: str, name: str, learner: Learner) -> Learners:
    """Empty if the learner has that extra, or can take none."""
    if isinstance(learner, NetworkLearner) and extra not in learner.extras:
        return {f"{name}+{extra}": learner.with_extra(extra)}
    return {}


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
