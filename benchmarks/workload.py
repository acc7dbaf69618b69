"""One components sweep with no fresh-seed stage, run as a command or as a bare loop."""

import json
import multiprocessing
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.timing import Ran, run_module, timed
from orchestrator.run.plan import Plan
from orchestrator.run.preflight import examined
from search_spaces.documents import overlay
from search_spaces.presets import read_preset
from search_spaces.settings import Settings
from search_spaces.studies import study_named
from trainables.contest.calibrating import score
from trainables.data.base import Data
from trainables.data.cache import load_data
from trainables.learners.training.trainer import Trainer
from trainables.support.hardware import worker_device


@dataclass(frozen=True)
class Workload:
    values: dict[str, Any]

    @classmethod
    def of(cls, preset: str, **changes: Any) -> "Workload":
        """Its data is prepared here, so that nobody is timed for that."""
        fixed = {"preset": preset, "finalists": 0, "run": {"device": "cpu", "executor": "ray"}}
        workload = cls(overlay(read_preset(preset), {**fixed, **changes}))
        load_data(workload.settings.data_part)
        return workload

    @property
    def settings(self) -> Settings:
        return Settings.checked(self.values)

    def plan(self, data: Data) -> Plan:
        settings = self.settings
        return Plan(
            study_named("components"), settings, examined(settings.model_part, data), data.info, settled={}, started=0
        )

    def sweep(self, out: Path, *flags: str) -> Ran:
        given = (f"--set={name}={json.dumps(value)}" for name, value in self.values.items())
        return run_module("orchestrator.sweep", "components", "--local", f"--out={out}", *given, *flags)

    def bare_seconds(self, subsets: Sequence[int], cores: int) -> float:
        """A trial's mean time for training, fits and scoring alone, with such a loop on each core."""
        with multiprocessing.get_context("spawn").Pool(cores) as pool:
            return fmean(t for times in pool.map(self._loop, [subsets[i::cores] for i in range(cores)]) for t in times)

    def _loop(self, subsets: Sequence[int]) -> list[float]:
        settings = self.settings
        device = worker_device(cpus=1, gpus=0)
        data = load_data(settings.data_part).resident_on(device)
        plan = self.plan(data)
        learners = list(plan.networks.values())
        splits = [name for name in data.splits if name != "train"]
        calibrators = plan.calibrators("sweep")

        def trial(index: int, epochs: int) -> None:
            trainer = Trainer(learners[index], data, 0, device, settings.run.loaders)
            for _ in range(epochs):
                trainer.run_epoch()
            score(
                partial(trainer.predict_in_chunks, with_features=True),
                splits,
                calibrators,
                data.info.classes,
                0,
                device,
            )

        trial(0, 1)  # pays for the imports
        return [timed(partial(trial, index, settings.training.epochs)) for index in subsets]
