"""Checks a request from end to end, says what will run where, and starts it."""

from orchestrator.driver import Launch, run_sweep
from orchestrator.errors import DONE
from orchestrator.estimate import dry_run
from orchestrator.execution.session import describe_place
from orchestrator.folder.sweep_folder import SweepFolder, locate
from orchestrator.preflight import check_all
from orchestrator.terminal import say
from search_spaces.request import Request
from search_spaces.settings import Settings
from search_spaces.studies import variants
from trainables.data.cache import load_data


def launch(request: Request) -> int:
    values, name = request.values()
    for plugin in request.plugins:
        plugin.load()
    settings = Settings.checked(values)
    planned = variants(request.study, settings)
    screened = request.study == "components" and settings.screen.enabled
    branch = settings.screen.branch(settings.training.epochs) if screened else 0
    folder = SweepFolder(locate(request.out, name))
    trials = settings.search.trials if request.study == "search" else len(planned) * settings.seeds
    demo = " (a demo, not evidence)" if settings.data_part.name == "digits" else ""
    what = f"{request.study} on {settings.preset}{demo}: {trials} {'screened ' * screened}training{'s' * (trials > 1)}"
    say(f"{what} on {describe_place(settings.run)}, in {folder}")
    if screened and len(planned) <= settings.screen.leaders + 1:
        say("Note: every subset can be a leader, so screening saves nothing. Lower screen.leaders, or drop --screen.")

    data = load_data(settings.data_part)
    say("\n".join([str(data.info), *(f"Note: {note}" for note in data.info.notes)]))
    check_all(planned, settings, data)
    objective = settings.objective_on(data.info)
    checked = Launch(request.study, settings, request.plugins, planned, data, objective, folder, branch)
    if request.dry_run:
        print(dry_run(checked))
        return DONE
    text, status = run_sweep(checked)
    print(text)
    return status
