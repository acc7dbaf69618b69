"""The flow of a sweep: plan, train, record, select, confirm, export and report."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from orchestrator.analysis.predictions import SavedPredictions
from orchestrator.analysis.ties import with_ties
from orchestrator.errors import DONE, FAILED
from orchestrator.execution.job import Context
from orchestrator.execution.session import Session
from orchestrator.folder.bundles import export_winner, remove_bundle
from orchestrator.folder.lock import exclusive
from orchestrator.folder.opening import check_compatible, initialise
from orchestrator.folder.records import Plan, Stage
from orchestrator.folder.results import write_results, write_summary
from orchestrator.folder.retention import remove_leftovers
from orchestrator.folder.sweep_folder import BEST, PLAN, SweepFolder
from orchestrator.search.queue import SearchQueue
from orchestrator.search.screening import ScreenQueue
from orchestrator.selection import Verdict
from orchestrator.stage import TrialQueue
from orchestrator.terminal.outcome import failure_lines, format_outcome
from orchestrator.terminal.progress import Progress
from orchestrator.terminal.streams import diverted
from orchestrator.tracking.tracker import Tracker
from orchestrator.workspace import Workspace
from search_spaces.methods import Variant
from search_spaces.objective import Objective
from search_spaces.settings import Settings
from trainables.data.base import Data
from trainables.plugins import Plugin

LOG = "ray.log"


@dataclass(frozen=True)
class Launch:
    """A request that has passed every check that needs neither the folder nor Ray."""

    study: str
    settings: Settings
    plugins: tuple[Plugin, ...]
    variants: Sequence[Variant]
    data: Data
    objective: Objective
    folder: SweepFolder
    branch: int
    """The epochs that screened subsets share, or 0 without screening."""

    @property
    def sizes(self) -> dict[Stage, int]:
        """The trials of each stage, at most: a search or a screen may find fewer that are worth training."""
        settings = self.settings
        methods = min(len(self.variants), settings.screen.leaders + 1) if self.branch else len(self.variants)
        rivals = settings.finalists if self.study == "search" else min(settings.finalists, methods - 1)
        return {
            "screen": len(self.variants) * settings.seeds if self.branch else 0,
            "sweep": settings.search.trials if self.study == "search" else methods * settings.seeds,
            "final": (rivals + 1) * settings.final_seeds if settings.finalists else 0,
        }

    def context(self, sweep_id: str) -> Context:
        return Context(
            url=self.folder.store.url,
            sweep_id=sweep_id,
            data=self.settings.data_part,
            fingerprint=self.data.info.fingerprint,
            plugins=self.plugins,
            checkpoint_seconds=self.settings.run.checkpoint_seconds,
            loaders=self.settings.run.loaders,
            compiled=self.settings.run.compile,
        )


def run_sweep(launch: Launch) -> tuple[str, int]:
    """The text for standard output, and the exit status."""
    folder, settings, info = launch.folder, launch.settings, launch.data.info
    with exclusive(folder.store):
        records = folder.records()
        check_compatible(folder, records, settings, info)
        initialise(folder, settings, launch.plugins, launch.data)
        log = folder.local_files() / LOG
        with diverted(log) as terminal, Progress(terminal, launch.sizes) as progress:
            session = Session(settings.run, log, progress.say)
            plan = Plan(study=launch.study, objective=launch.objective, stages={})
            tracker = Tracker(folder, records.values(), progress.say)
            context = launch.context(folder.identity().id)
            work = Workspace(settings, info, folder, context, plan, records, tracker, progress)
            try:
                with session:
                    failed = _run_stages(launch, work, session)
                verdict = _conclude(launch, work)
            except BaseException:
                _wind_down(work)
                raise
            winner = verdict.winner
            tracker.close("FINISHED", {"winner": f"{winner.method} with {winner.calibrator}"} if winner else {})
    failed = failed or bool(failure_lines(work.plan, records))
    return format_outcome(folder, work.plan, records, verdict), FAILED if failed else DONE


def _run_stages(launch: Launch, work: Workspace, session: Session) -> bool:
    """Whether any trial failed."""
    settings, variants, queues = launch.settings, launch.variants, []

    def run(queue: TrialQueue) -> TrialQueue:
        queues.append(queue)
        _drain(queue, session)
        return queue

    if launch.branch:
        screen = run(ScreenQueue(work, variants, launch.branch, launch.sizes["sweep"]))
        variants = screen.shortlist(settings.screen.leaders)
    sweep = run(SearchQueue(work, variants) if launch.study == "search" else TrialQueue(work, "sweep", variants))
    if settings.finalists and sweep.ranking().best:
        run(TrialQueue(work, "final", sweep.shortlist(settings.finalists)))
    return any(queue.failed for queue in queues)


def _drain(queue: TrialQueue, session: Session) -> None:
    if queue.has_work:
        session.warm_up()
        from orchestrator.execution.tuner import drain  # slow to import, so it overlaps with Ray's start

        allocation = session.connect()
        session.check_nodes(queue.work.context)
        drain(queue, allocation, session.cuda_works)
        queue.trim()


def _conclude(launch: Launch, work: Workspace) -> Verdict:
    """Decide, and write everything that follows from the records. The plan is marked complete last."""
    folder, records, objective = work.folder, work.records, work.plan.objective
    remove_leftovers(folder, records)
    write_results(folder, work.plan, records)
    verdict = with_ties(SavedPredictions(folder), Verdict.of(work.plan, records), objective)
    work.plan = work.plan.model_copy(update={"tied": verdict.tied, "complete": True})
    if not (verdict.winner and export_winner(folder, verdict.winner, objective, launch.data, launch.plugins)):
        remove_bundle(folder.store, f"{BEST}/")
        if verdict.winner:
            work.progress.say("The winner's weights were not kept, so there is no best/. --finalists trains it again.")
    write_summary(folder, work.plan, records, verdict, work.tracker.flush())
    _report(work)
    folder.save(PLAN, work.plan)
    return verdict


def _report(work: Workspace) -> None:
    from orchestrator.report.page import write_report  # slow to import

    write_report(work.folder, work.plan, work.records)


def _wind_down(work: Workspace) -> None:
    """After an interruption, bring the views up to the records as far as the disk allows."""
    with suppress(OSError):
        write_results(work.folder, work.plan, work.folder.records())
    work.tracker.close("KILLED", {})
