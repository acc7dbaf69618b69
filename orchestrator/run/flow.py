"""The stages of a sweep, in the order in which they happen: read, view, settle, train, choose, ship and report."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TextIO

from orchestrator.executors.placement import executor_for
from orchestrator.report.summary import write_results, write_summary
from orchestrator.results.detection import with_detection
from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions, settled
from orchestrator.results.stale import find_stale
from orchestrator.run import budget
from orchestrator.run.auto_executor import place
from orchestrator.run.encode import Views, encode
from orchestrator.run.estimate import dry_run
from orchestrator.run.memory import fit_memory, fit_packs
from orchestrator.run.plan import Plan
from orchestrator.run.prepare import prepare, worker_context
from orchestrator.run.references import fit_references
from orchestrator.run.serving_cost import with_serving_cost
from orchestrator.run.ship import ship
from orchestrator.run.site_gains import with_site_gains
from orchestrator.run.training.session import Session
from orchestrator.run.training.stages import train
from orchestrator.run.tune import tune_weight_decay
from orchestrator.store.folder import PLAN, RAY_LOG, REPORT, TABLES, SweepFolder
from orchestrator.store.lock import exclusive
from orchestrator.store.opening import check_compatible, claim, write_data, write_settings
from orchestrator.store.records import PlanRecord, Record
from orchestrator.store.retention import remove_leftovers
from orchestrator.terminal import Progress, redirected, say, sayer
from orchestrator.tracking.comparison import Comparison
from orchestrator.tracking.tracker import Tracker
from search_spaces.request import Request
from trainables.parts.plugins import Plugin


def start(request: Request) -> Outcome | str:
    """The outcome, or for a dry run the estimate.

    It redirects the process's standard streams while it runs, so call it in a process of Peacock's own.
    """
    if request.dry_run:
        folder, views, plan = prepare(request)
        plan = replace(plan, settings=plan.settings.model_copy(update={"run": place(plan, views, folder.records())}))
        return dry_run(plan, folder, views, worker_context(request, folder, plan.settings, views))
    with Tracker(not request.is_temporary) as tracker:
        folder, views, plan = prepare(request)
        with exclusive(folder.store):
            return _run(request, folder, views, plan, tracker)


def _run(request: Request, folder: SweepFolder, views: Views, plan: Plan, tracker: Tracker) -> Outcome:
    earlier, records = _open(folder, plan)
    finished = [record.spec.learner for record in records.values() if record.status == "finished"]
    trained = [learner for learner in finished if learner.model.has_settings_of(plan.setup.model)]
    log = folder.local_files() / RAY_LOG
    run = place(plan, views, records)
    with redirected(log) as terminal, executor_for(run, log, say := sayer(terminal)) as executor:
        if not finished:
            plan, views = budget.fit_encoding(plan, views, request.overrides, executor, say)
        views = encode(views, plan.settings.training, folder, executor, terminal)
        context = worker_context(request, folder, plan.settings, views)
        plan = fit_memory(plan, trained, executor, context, say)
        executor.reallocate(plan.settings.run)
        plan = fit_packs(plan, views.data, executor.allocation())
        plan = tune_weight_decay(plan, executor, context, say)
        references = () if request.is_temporary else fit_references(plan, views, folder, executor, say)
        plan = budget.fit_training(plan, not trained, executor, context, say)
        write_data(folder, views.data, views.inputs, references)
        write_settings(folder, plan.settings, plan.settled, request.plugins)

        with _session(plan, folder, request.plugins, records, tracker, terminal) as session:
            train(session, executor, context)
            session.progress.after_training("choosing the winner, and writing its bundle and the report")
            executor.close()
            outcome = _choose(folder, session.plan_record, session.records, earlier, records)
            write_results(folder, outcome.plan, outcome.records)
            if bundle := ship(outcome, views, plan.setup, request.plugins, plan.settings.positive, say):
                outcome = with_serving_cost(outcome, bundle, views.inputs)
                outcome = with_site_gains(outcome, bundle, views.inputs, say)
            is_new = (outcome.plan, session.records) != (earlier, records)
            has_page = folder.store.exists(REPORT) and folder.store.exists(TABLES)
            _report(outcome, tracker, needs_page=not request.is_temporary and (is_new or not has_page))
    return outcome


def _open(folder: SweepFolder, plan: Plan) -> tuple[PlanRecord | None, dict[str, Record]]:
    """What earlier runs have left."""
    records = folder.records()
    for note in check_compatible(folder, records, plan.settings, plan.setup.data):
        say(f"Note: {note}")
    for stale in find_stale(folder.plans(), records, plan.setup.use):
        say(f"Note: {stale} Of this study, only what it changes is done again.")
    claim(folder, plan.setup.data)
    return folder.plan(), records


def _choose(
    folder: SweepFolder,
    plan: PlanRecord,
    records: Mapping[str, Record],
    earlier: PlanRecord | None,
    earlier_records: Mapping[str, Record],
) -> Outcome:
    """A run that has added nothing keeps the winner that the folder has."""
    remove_leftovers(folder, records)
    if earlier and plan.has_contest_of(earlier) and records == earlier_records:
        kept = {name: getattr(earlier, name) for name in ("winner", "tied", "serving", "site_gains")}
        plan = plan.model_copy(update=kept)
    saved = SavedPredictions(folder)
    outcome = with_detection(saved, settled(saved, Outcome.of(folder, plan, records)))
    return replace(outcome, plan=outcome.plan.model_copy(update={"complete": True}))


def _report(outcome: Outcome, tracker: Tracker, needs_page: bool) -> None:
    """The plan is marked complete last."""
    folder = outcome.folder
    tracker.finish(Comparison.of(outcome))
    if needs_page:
        _write_page(outcome)
    write_summary(outcome, tracker.flush())
    folder.save(PLAN, outcome.plan)
    tracker.close("FINISHED")


def _write_page(outcome: Outcome) -> None:
    from orchestrator.papers.sections import paper_sections  # slow to import
    from orchestrator.report.page import write_report

    write_report(outcome, paper_sections)


@contextmanager
def _session(
    plan: Plan,
    folder: SweepFolder,
    plugins: Sequence[Plugin],
    records: Mapping[str, Record],
    tracker: Tracker,
    terminal: TextIO,
) -> Iterator[Session]:
    """After an interruption, it brings the views up to the records as far as the disk allows."""
    with Progress(terminal, plan.sizes) as progress:
        tracker.follow(folder, plugins, records.values(), progress.say)
        session = Session(plan, folder, dict(records), tracker, progress)
        try:
            yield session
        except BaseException:
            with suppress(OSError):
                write_results(folder, session.plan_record, folder.records())
            tracker.close("KILLED")
            raise
