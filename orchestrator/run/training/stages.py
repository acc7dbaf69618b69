"""The stages of training: screen, sweep, rivals, extras and final. Whatever a finalist gets, the baseline gets too."""

from collections.abc import Mapping

from orchestrator.executors.base import Context, Executor
from orchestrator.results.ranking import rankings_of
from orchestrator.run.training.ensembles import add_blends, add_ensembles
from orchestrator.run.training.pruning import screen
from orchestrator.run.training.queue import Queues, Steps, TrialQueue
from orchestrator.run.training.search import SearchQueue
from orchestrator.run.training.session import Roster, Session
from search_spaces.methods import distinct
from trainables.contest.objective import BASELINE
from trainables.criterion.recipe import NO_LOSSES
from trainables.learners.network import FINETUNE, NetworkLearner

Networks = Mapping[str, NetworkLearner]


def train(session: Session, executor: Executor, context: Context) -> None:
    if (queues := Queues(_stages(session))).has_work:
        executor.drain(queues, context)


def _stages(session: Session) -> Steps[None]:
    plan = session.plan
    networks = (yield from screen(session)) if plan.rungs else plan.networks
    sweep = SearchQueue(session, networks) if plan.study.samples else TrialQueue(session, "sweep", networks)
    last = yield from _trained(sweep)
    rivals = (yield from _trained(TrialQueue(session, "rivals", plan.rivals))) if plan.rivals else None
    if plan.settings.finalists and last.ranking().best:
        last = yield from _final_stage(session, _with_twins(last.finalists(plan.settings.finalists)))
    if rivals and plan.study.seeks_best and plan.settings.max_members != 1:
        add_blends(session, last, rivals)


def _trained(queue: TrialQueue) -> Steps[Roster]:
    yield queue
    return queue.roster


def _final_stage(session: Session, finalists: Networks) -> Steps[Roster]:
    settings = session.plan.settings
    extra = yield from _best_extra(session, finalists)
    learners = plain = {name: learner.in_full() for name, learner in finalists.items()}
    if extra:
        learners = distinct(
            entry for name, learner in plain.items() for entry in {name: learner, **_with(extra, name, learner)}.items()
        )
    final = yield from _trained(TrialQueue(session, "final", learners))
    if settings.finetune.enabled:
        trained = {candidate.method for candidate in final.ranking().candidates}
        tuned = {
            f"{name}+{FINETUNE}": learner.finetuned(settings.finetune.after(learner.training))
            for name, learner in plain.items()
            if name in trained
        }
        final = yield from _trained(TrialQueue(session, "final", final.learners | tuned))
    if session.plan.study.seeks_best and settings.members > 1:
        add_ensembles(session, final)
    return final


def _with_twins(finalists: Networks) -> Networks:
    """A finalist whose training was tuned is preceded by cross-entropy with that training."""
    names = {learner: name for name, learner in finalists.items()}
    twins = {f"{BASELINE}-as-{name}": learner.changed(recipe=NO_LOSSES) for name, learner in finalists.items()}
    return distinct([*((names.get(twin, name), twin) for name, twin in twins.items()), *finalists.items()])


def _best_extra(session: Session, plain: Networks) -> Steps[str | None]:
    """Each is tried on the sweep stage's seeds. ``None`` unless one beats all that has been trained without."""
    tried = {
        name: (learner, extra)
        for plain_name, plain_learner in plain.items()
        for extra in session.plan.extras
        for name, learner in _with(extra, plain_name, plain_learner).items()
    }
    if not tried:
        return None
    yield TrialQueue(session, "extras", distinct((name, learner) for name, (learner, _) in tried.items()))
    best = rankings_of(session.plan_record, session.records)["extras"].best
    return tried[best.method][1] if best and best.method in tried else None


def _with(extra: str, name: str, learner: NetworkLearner) -> Networks:
    """Empty if the learner has that extra."""
    return {} if extra in learner.extras else {f"{name}+{extra}": learner.with_extra(extra)}
