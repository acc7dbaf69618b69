"""The regret of --screen, beside a fractional factorial design and chance, at equal cost.

Each subset is trained in a bare loop and scored wherever one of the designs would look. FOLDER keeps those scores,
so a second run of the same workload trains nothing.
Run: python -m benchmarks.screening FOLDER SEEDS PRESET [KEY=VALUE ...]
"""

import json
import multiprocessing
import random
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.workload import Workload
from orchestrator.executors.base import Watch
from orchestrator.executors.capacity import this_machine
from orchestrator.run.plan import Plan
from search_spaces.documents import assignments, merged
from search_spaces.schema import Screen
from trainables import Calibrator
from trainables.contest.calibrating import score
from trainables.contest.objective import Objective
from trainables.data.base import Data
from trainables.data.cache import load_data
from trainables.learners.training.trainer import Trainer
from trainables.metrics.names import Scores
from trainables.parts.part import Part
from trainables.support.cache import digest
from trainables.support.hardware import worker_device

SCREEN = Screen()
FACTORS = 6
BUDGET = 24
"""In whole trainings. Screening takes 23.75."""
CALIBRATORS = ("none", "temperature", "shift-temperature")
SPLITS = ("calib", "calib_shift", "val", "val_shift")
BASELINE = 0
"""Subsets go by their place in the study, which starts with the empty one."""
END = "end"
Readings = dict[str, dict[str, Scores]]
"""A subset's scores on one seed, by when they were taken and by calibrator."""


@dataclass(frozen=True)
class Seed:
    readings: list[Readings]
    rule: Objective
    rungs: dict[int, int]

    def ranked(self, subsets: Iterable[int]) -> list[tuple[int, str]]:
        """With each calibrator, as a sweep ranks them."""
        baseline = self.readings[BASELINE][END]["temperature"]

        def order(candidate: tuple[int, str]) -> tuple[bool, tuple[float, ...]]:
            scores = self.readings[candidate[0]][END][candidate[1]]
            return bool(self.rule.objection(scores, baseline)), self.rule.costs(scores)

        return sorted(((subset, name) for subset in subsets for name in CALIBRATORS), key=order)

    def cost(self, candidate: tuple[int, str]) -> float:
        return self.rule.costs(self.readings[candidate[0]][END][candidate[1]])[0]

    def scores_of(self, subset: int) -> Scores:
        return min(self.readings[subset][END].values(), key=self.rule.costs)


def halving(seed: Seed, design: np.ndarray) -> list[int]:
    alive = list(range(1, len(design)))
    cost = Watch(objective=seed.rule).cost
    for epoch, kept in seed.rungs.items():
        alive = sorted(alive, key=lambda subset: cost(seed.readings[subset][str(epoch)]["temperature"]))[:kept]
    return [BASELINE, *alive]


def factorial(seed: Seed, design: np.ndarray) -> list[int]:
    """A quarter of the subsets, of resolution IV; then the best of the rest by the main effects fitted to those."""
    in_fraction = (design[:, [0, 1, 2, 4]].sum(1) % 2 == 0) & (design[:, [1, 2, 3, 5]].sum(1) % 2 == 0)
    tried = np.flatnonzero(in_fraction).tolist()
    terms = np.column_stack([np.ones(len(design)), design])

    def predicted(measure: Callable[[Scores], float]) -> np.ndarray:
        return terms @ np.linalg.lstsq(terms[tried], [measure(seed.scores_of(subset)) for subset in tried])[0]

    cost = predicted(lambda scores: seed.rule.costs(scores)[0])
    shortfall = predicted(partial(SCREEN.lenient(seed.rule).accuracy_shortfall, baseline=seed.scores_of(BASELINE)))
    rest = sorted(np.flatnonzero(~in_fraction).tolist(), key=lambda subset: (shortfall[subset] > 0, cost[subset]))
    return tried + rest[: BUDGET - len(tried)]


def compare(seeds: list[Seed], design: np.ndarray) -> None:
    """Regret is on the seed that chose. The last column scores that choice on the other seeds."""
    everything = range(len(design))
    draws = random.Random(0)
    designs: dict[str, Callable[[Seed], list[list[int]]]] = {
        "All subsets": lambda seed: [list(everything)],
        "--screen": lambda seed: [halving(seed, design)],
        "Fractional factorial": lambda seed: [factorial(seed, design)],
        "At random": lambda seed: [[BASELINE, *draws.sample(everything[1:], BUDGET - 1)] for _ in range(200)],
        "The baseline alone": lambda seed: [[BASELINE]],
    }
    print(f"\n{seeds[0].rule}, x 100\n| Design | Regret on each seed | Mean | Score on the other seeds |")
    for name, choose in designs.items():
        regrets, elsewhere = [], []
        for seed in seeds:
            found = [seed.ranked(subsets)[0] for subsets in choose(seed)]
            regrets.append(100 * (fmean(map(seed.cost, found)) - seed.cost(seed.ranked(everything)[0])))
            elsewhere += [100 * other.cost(own) for own in found for other in seeds if other is not seed]
        each = ", ".join(f"{regret:.1f}" for regret in regrets)
        print(f"| {name} | {each} | {fmean(regrets):.2f} | {fmean(elsewhere):.2f} |")


def take_readings(values: str, folder: Path, seed: int, subset: int) -> Readings:
    path = folder / f"{digest(values)}-{seed}-{subset}.json"
    if not path.exists():
        data, plan = _planned(values)
        trainer = Trainer(list(plan.networks.values())[subset], data, seed, worker_device(cpus=1, gpus=0))
        readings = {str(epoch): _scores_after(trainer, epoch) for epoch in SCREEN.rungs(trainer.learner.epochs)}
        path.write_text(json.dumps(readings | {END: _scores_after(trainer, trainer.learner.epochs)}))
    return json.loads(path.read_text())


@cache
def _planned(values: str) -> tuple[Data, Plan]:
    workload = Workload(json.loads(values))
    data = load_data(workload.settings.data_part).resident_on(worker_device(cpus=1, gpus=0))
    return data, workload.plan(data)


def _scores_after(trainer: Trainer, epochs: int) -> dict[str, Scores]:
    while len(trainer.history) < epochs:
        trainer.run_epoch()
    parts = [Part.of(Calibrator.named(name), {}) for name in CALIBRATORS]
    _, results = score(trainer.predict_in_chunks, SPLITS, parts, trainer.data.info.classes, 0, trainer.device)
    return {result.part.name: result.scores for result in results}


def main() -> None:
    folder, count, preset, *changes = sys.argv[1:]
    workload = Workload.of(preset, **merged(assignments(changes)))
    data = load_data(workload.settings.data_part)
    names = workload.settings.training_components
    if len(names) != FACTORS:
        raise SystemExit(f"The designs are made for {FACTORS} training components, not {len(names)}.")
    design = np.array(
        [[name in own.recipe.components for name in names] for own in workload.plan(data).networks.values()], int
    )
    Path(folder).mkdir(exist_ok=True)
    take = partial(take_readings, json.dumps(workload.values), Path(folder))
    with multiprocessing.get_context("spawn").Pool(int(this_machine().cpus)) as pool:
        readings = [pool.map(partial(take, seed), range(len(design)), 1) for seed in range(int(count))]
    for choice in ({}, {"objective": ("ece",), "shift_weight": 1}):
        objective = workload.settings.model_copy(update=choice).objective_on(data.info)
        compare([Seed(own, objective, SCREEN.rungs(workload.settings.training.epochs)) for own in readings], design)


if __name__ == "__main__":
    main()
