"""The stages of training: screen, sweep, extras and final. Whatever a finalist gets, the baseline gets too."""

from collections.abc import Callable, Mapping

from orchestrator.executors.base import Context, Executor
from orchestrator.results.ranking import rankings_of
from orchestrator.run.training.ensembles import add_ensembles
from orchestrator.run.training.pruning import screen
from orchestrator.run.training.queue import TrialQueue
from orchestrator.run.training.search import SearchQueue
from orchestrator.run.training.session import Roster, Session
from search_spaces.methods import distinct
from trainables.contest.objective import BASELINE
from trainables.criterion.recipe import NO_LOSSES
from trainables.learners.base import Learner
from trainables.learners.network import FINETUNE, NetworkLearner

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
