"""Where every sweep begins, whether a shell, Python or a cluster's job asked for it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from orchestrator.executors.base import Executor
from orchestrator.executors.placement import executor_for
from orchestrator.export.bundles import remove_bundle
from orchestrator.report.summary import write_results, write_summary
from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions
from orchestrator.results.ties import with_ties
from orchestrator.results.warnings import find_stale
from orchestrator.run.estimate import dry_run
from orchestrator.run.groundwork import lay_groundwork
from orchestrator.run.plan import Launch, prepare
from orchestrator.run.ship import export_winner
from orchestrator.run.training.queue import TrialQueue
from orchestrator.run.training.roster import Roster
from orchestrator.run.training.screening import ScreenQueue
from orchestrator.run.training.search import SearchQueue
from orchestrator.run.training.session import Workspace
from orchestrator.run.training.stages import run_final_stage
from orchestrator.run.tune import with_batch_size
from orchestrator.store.folder import BEST, PLAN, RAY_LOG, REPORT, TABLES
from orchestrator.store.lock import exclusive
from orchestrator.store.opening import check_compatible
from orchestrator.store.records import Plan, Record
from orchestrator.store.retention import remove_leftovers
from orchestrator.terminal import Progress, redirected, say
from orchestrator.tracking.tracker import Tracker
from search_spaces.request import Request


def start(request: Request) -> Outcome | str:
    """The outcome, or for a dry run the estimate."""
    launch = with_batch_size(prepare(request))
    return dry_run(launch) if request.dry_run else run_sweep(launch)


def run_sweep(launch: Launch) -> Outcome:
    """It redirects the process's standard streams while it runs, so call it in a process of Peacock's own."""
    folder = launch.folder
    with exclusive(folder.store):
        earlier = folder.plan(), folder.records()
        records = dict(earlier[1])
        check_compatible(folder, records, launch.settings, launch.setup)
        for stale in find_stale(folder.plans(), records, launch.setup.use):
            say(f"Note: {stale} Of this study, only what it changes is done again.")
        launch = lay_groundwork(launch, is_bound=any(record.status == "finished" for record in records.values()))
        log = folder.local_files() / RAY_LOG
        with redirected(log) as terminal, Progress(terminal, launch.sizes) as progress:
            plan = Plan(study=launch.study.name, objective=launch.objective, stages={})
            work = Workspace(launch, plan, records, Tracker(folder, records.values(), progress.say), progress)
            try:
                with executor_for(launch.settings.run, log, progress.say) as executor:
                    _run_stages(work, executor)
                outcome = _decide(work, *earlier)
                _deliver(work, outcome, is_new=(outcome.plan, records) != earlier)
            except BaseException:
                _wind_down(work)
                raise
            winner = outcome.verdict.winner
            work.tracker.close("FINISHED", {"winner": f"{winner.method} with {winner.calibrator}"} if winner else {})
    return outcome


def _run_stages(work: Workspace, executor: Executor) -> None:
    launch = work.launch
    settings = launch.settings
    variants = launch.variants
    context = launch.context(launch.folder.identity().id)

    def run(queue: TrialQueue) -> Roster:
        if queue.has_work:
            executor.drain(queue, context)
            queue.weights.trim()
        return queue.roster

    if launch.branch:
        variants = run(ScreenQueue(work, variants)).shortlist(settings.screen.leaders)
    sweep = run(SearchQueue(work, variants) if launch.study.samples else TrialQueue(work, "sweep", variants))
    if settings.finalists and sweep.ranking().best:
        run_final_stage(work, sweep.shortlist(settings.finalists), run)


def _decide(work: Workspace, earlier: Plan | None, earlier_records: Mapping[str, Record]) -> Outcome:
    """A launch that has added nothing keeps the winner that the folder has."""
    remove_leftovers(work.folder, work.records)
    plan = work.plan
    if earlier and (earlier.objective, earlier.stages, earlier_records) == (plan.objective, plan.stages, work.records):
        plan = plan.model_copy(update={"winner": earlier.winner, "tied": earlier.tied})
    outcome = with_ties(SavedPredictions(work.folder), Outcome.of(work.folder, plan, work.records))
    return replace(outcome, plan=outcome.plan.model_copy(update={"complete": True}))


def _deliver(work: Workspace, outcome: Outcome, is_new: bool) -> None:
    """Write everything that follows from the outcome. The plan is marked complete last."""
    folder = work.folder
    write_results(folder, outcome.plan, outcome.records)
    if not export_winner(outcome, work.launch):
        remove_bundle(folder.store, f"{BEST}/")
        if outcome.verdict.winner:
            work.progress.say("The winner's weights were not kept, so there is no best/. --finalists trains it again.")
    if is_new or not (folder.store.exists(REPORT) and folder.store.exists(TABLES)):
        _report(outcome)
    write_summary(outcome, work.tracker.flush())
    folder.save(PLAN, outcome.plan)


def _report(outcome: Outcome) -> None:
    from orchestrator.report.page import write_report  # slow to import

    write_report(outcome)


def _wind_down(work: Workspace) -> None:
    """After an interruption, bring the views up to the records as far as the disk allows."""
    with suppress(OSError):
        write_results(work.folder, work.plan, work.folder.records())
    work.tracker.close("KILLED", {})
