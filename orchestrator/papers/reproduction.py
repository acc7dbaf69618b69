"""The plan of ``peacock reproduce``: a paper's sweeps, their trials and the data that they need."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.store.folder import SweepFolder, locate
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
            own for r in requests for own in study_named(r.study).networks(settings, settings.model_part).values()
        )
        trainings = frozenset((_method(learner), seed) for learner in learners for seed in range(settings.seeds))
        has_data = reproduction.data_path(name) is not None
        planned.append(PlannedSweep(name, experiment, requests, settings, trainings, has_data))
    return planned


def require_data(planned: Sequence[PlannedSweep]) -> None:
    if lacking := [sweep for sweep in planned if not (sweep.has_data or sweep.experiment.downloads)]:
        raise InputError(
            "\n".join(
                [
                    "Some data cannot be downloaded. Put it in these folders below --data, or narrow --only:",
                    *wanted_data(lacking),
                ]
            )
        )


def _method(learner: Learner) -> str:
    """What tells a paper's learners apart before the data is read, and the network examined."""
    return str([learner.labels, learner.recipe.options])


def wanted_data(sweeps: Sequence[PlannedSweep]) -> list[str]:
    return list(dict.fromkeys(f"  {sweep.experiment.folder}/: {sweep.experiment.source}" for sweep in sweeps))
