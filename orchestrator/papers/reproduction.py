"""What a paper's sweeps need and cost, found before any of them starts."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.executors.placement import executor_for
from orchestrator.run.estimate import duration, stage_seconds, trial_cost
from orchestrator.run.prepare import prepare, worker_context
from orchestrator.store.folder import SweepFolder, locate
from orchestrator.terminal import format_table, say
from search_spaces.papers import Experiment, Reproduction
from search_spaces.request import Request, default_preset
from search_spaces.settings import Settings
from search_spaces.studies import study_named
from trainables.errors import InputError
from trainables.learners.base import Learner
from trainables.upgrade import load_plugin


@dataclass(frozen=True)
class PlannedSweep:
    name: str
    experiment: Experiment
    requests: Sequence[Request]
    settings: Settings
    trainings: frozenset[tuple[str, int]]
    """The recipe and seed of each trial of the sweep stage. Studies share those that they have in common."""
    has_data: bool

    @property
    def folder(self) -> SweepFolder:
        return SweepFolder(str(self.requests[0].out))

    @property
    def done(self) -> int:
        finished = (r.spec for r in self.folder.records().values() if (r.stage, r.status) == ("sweep", "finished"))
        return len(self.trainings & {(_method(spec.learner), spec.seed) for spec in finished})


def destination(reproduction: Reproduction) -> str:
    place = locate(reproduction.out, reproduction.name)
    return place if "://" in place else str(Path(place).expanduser().absolute())


def plan_sweeps(reproduction: Reproduction) -> list[PlannedSweep]:
    """Checks every sweep's settings. It reads no data."""
    if reproduction.data and not Path(reproduction.data).expanduser().is_dir():
        raise InputError(f"{reproduction.data} is not a folder. Check --data.")
    planned = []
    for name, experiment in reproduction.paper.sweeps.items():
        requests = reproduction.requests(name, destination(reproduction))
        first = requests[0]
        for plugin in first.plugins:
            load_plugin(plugin)
        settings = Settings.checked(first.values(first.overrides.get("preset") or default_preset()))
        learners = (
            own for r in requests for own in study_named(r.study).learners(settings, settings.model_part).values()
        )
        trainings = frozenset((_method(learner), seed) for learner in learners for seed in range(settings.seeds))
        has_data = reproduction.data_path(name) is not None
        planned.append(PlannedSweep(name, experiment, requests, settings, trainings, has_data))
    return planned


def check_data(planned: Sequence[PlannedSweep]) -> None:
    """Whatever is on this machine is read now, so that no fault in it waits behind days of training."""
    if lacking := [sweep for sweep in planned if not (sweep.has_data or sweep.experiment.downloads)]:
        raise InputError(
            "\n".join(
                [
                    "Some data cannot be downloaded. Put it in these folders below --data, or narrow --only:",
                    *_wanted(lacking),
                ]
            )
        )
    for sweep in planned:
        if sweep.has_data:
            prepare(sweep.requests[0])


def describe_cost(planned: Sequence[PlannedSweep]) -> str:
    rows = []
    times = []
    totals = [0, 0]
    for sweep in planned:
        trials, done = len(sweep.trainings), sweep.done
        examples = (trials - done) * sweep.settings.training.epochs * sweep.experiment.examples
        totals = [totals[0] + trials, totals[1] + done]
        if sweep.has_data:
            times.append(_seconds(sweep, trials - done))
        state = "here" if sweep.has_data else "to download" if sweep.experiment.downloads else "MISSING"
        time = duration(times[-1]) if sweep.has_data else "?"
        studies = ", ".join(sweep.experiment.studies)
        rows.append([sweep.name, studies, state, str(trials), str(done), f"{examples / 1e6:,.1f}", time])
    header = ["sweep", "studies", "data", "trials", "done", "million examples to train on", "time"]
    lines = [format_table(header, rows, left=3), "", f"{totals[0]} trials, {totals[1]} already done."]
    if times:
        lines.append(
            f"Estimate for the sweeps whose data is here: {duration(sum(times))}, without start-up or encoding."
        )
    if absent := [sweep for sweep in planned if not sweep.has_data]:
        lines += [
            "To fetch, into these folders below --data. A sweep is timed once its data is there.",
            *_wanted(absent),
        ]
    return "\n".join(lines)


def _method(learner: Learner) -> str:
    """What tells a paper's learners apart before the data is read, and the network examined."""
    return str([learner.labels, learner.recipe.options])


def _wanted(sweeps: Sequence[PlannedSweep]) -> list[str]:
    return list(dict.fromkeys(f"  {sweep.experiment.folder}/: {sweep.experiment.source}" for sweep in sweeps))


def _seconds(sweep: PlannedSweep, trials: int) -> float:
    if not trials:
        return 0
    folder, views, plan = prepare(sweep.requests[0])
    with (
        tempfile.TemporaryDirectory() as scratch,
        executor_for(sweep.settings.run, Path(scratch, "log"), say) as executor,
    ):
        cost = trial_cost(plan, executor, worker_context(sweep.requests[0], folder, plan.settings, views))
        return stage_seconds(plan, {"screen": 0, "sweep": trials}, cost, executor.allocation())["sweep"]
