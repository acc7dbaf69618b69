"""From a request to its data and its plan, through every check that needs neither the folder's lock nor Ray."""

import math
import time
from dataclasses import replace

from orchestrator.executors.base import Context
from orchestrator.executors.placement import describe_place
from orchestrator.results.warnings import resolution, too_little_data
from orchestrator.run.configure import Configuration, configure
from orchestrator.run.encode import Views
from orchestrator.run.plan import Plan
from orchestrator.run.preflight import check_plan, checked_views, examined, within_reach
from orchestrator.run.preflight_own_code import rehearse_own_code
from orchestrator.run.tune import with_enough_seeds, with_rivals
from orchestrator.store.folder import IDENTITY, SweepFolder
from orchestrator.store.opening import check_free
from orchestrator.terminal import say
from search_spaces.request import Request
from search_spaces.settings import Settings
from search_spaces.studies import study_named
from search_spaces.studies.base import Study
from trainables.data.cache import load_data
from trainables.metrics.groups import effective_groups
from trainables.support.wording import counted

_BATCH_SIZES = (32, 2048)


def prepare(request: Request, will_train: bool = True) -> tuple[SweepFolder, Views, Plan]:
    """It says what will run where."""
    started = time.monotonic()
    study = study_named(request.study)
    configuration = configure(request)
    folder, settings = configuration.folder, configuration.settings
    work = _describe_work(study, settings)
    check_free(folder, request.plugins)
    say(f"{work if will_train else f'Checking {settings.preset}'} on {describe_place(settings.run)}, in {folder}")
    views = _read(configuration)
    setup = examined(settings.model_part, views.data)
    plan = Plan(study, within_reach(settings, setup), setup, views.inputs.info, configuration.settled, started)
    plan = with_rivals(plan, request.overrides, say)
    check_plan(plan)
    plan = _with_batch_size(with_enough_seeds(plan, say) if will_train else plan)
    rehearse_own_code(plan, views.data)
    return folder, views, plan


def worker_context(request: Request, folder: SweepFolder, settings: Settings, views: Views) -> Context:
    return Context(
        url=folder.store.url,
        sweep_id=folder.identity().id if folder.store.exists(IDENTITY) else "",
        data=settings.data_part,
        fingerprint=views.inputs.info.fingerprint,
        stage=views.stage,
        plugins=request.plugins,
        own_code=request.own_code,
        checkpoint_seconds=settings.run.checkpoint_seconds,
        loaders=settings.run.loaders,
        compiled=settings.run.compile,
        needs_gpu=settings.run.device == "cuda",
    )


def _describe_work(study: Study, settings: Settings) -> str:
    """Settings that the study cannot work with are refused here, before any data is read."""
    methods = len(study.networks(settings, settings.model_part))
    is_screened = study.can_screen and settings.screen.enabled and settings.screen.rungs(settings.training.epochs)
    if is_screened and methods <= settings.screen.leaders + 1:
        say("Note: every subset can be a leader, so screening saves nothing. Lower screen.leaders, or drop --screen.")
    trials = settings.search.trials if study.samples else methods * settings.seeds
    trainings = counted(trials, "screened training" if is_screened else "training")
    demo = " (a demo, not evidence)" if settings.data_part.name == "digits" else ""
    return f"{study.name} on {settings.preset}{demo}: {trainings}"


def _read(configuration: Configuration) -> Views:
    inputs = load_data(configuration.settings.data_part)
    info = inputs.info.model_copy(update={"notes": (*configuration.notes, *inputs.info.notes)})
    views = checked_views(configuration.settings, replace(inputs, info=info))
    data = views.data
    sources = effective_groups(data.sources("val"))
    lines = [f"{data.info} {resolution(sources)}.", *(f"Note: {note}" for note in data.info.notes)]
    if warning := too_little_data(sources):
        lines.append(f"Warning: {warning}")
    say("\n".join(lines))
    return views


def _with_batch_size(plan: Plan) -> Plan:
    if not (batches := plan.settings.tune.batches):
        return plan
    smallest, largest = _BATCH_SIZES
    size = min(max(math.ceil(plan.setup.data.sizes["train"] / batches), smallest), largest)
    return plan.changed({"training": {"batch_size": size}, "tune": {"batches": None}}, for_good=True)
