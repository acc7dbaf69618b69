"""The regret of --screen, beside successive halving, a fractional factorial design and chance, at equal cost.

Each subset is trained in a bare loop and scored wherever one of the designs would look. FOLDER keeps those scores,
so a second run of the same workload trains nothing.
Run: python -m benchmarks.screening FOLDER SEEDS PRESET [KEY=VALUE ...]
"""

import copy
import json
import multiprocessing
import random
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.workload import Workload
from orchestrator.executors.capacity import this_machine
from search_spaces.documents import assignments, merged
from search_spaces.settings import Screen
from trainables import Calibrator
from trainables.contest.calibrating import score
from trainables.contest.objective import Objective
from trainables.data.base import Data
from trainables.data.cache import load_data
from trainables.learners.training.trainer import Trainer
from trainables.learners.trial import TrialSpec
from trainables.metrics.names import Scores
from trainables.parts.part import Part
from trainables.support.hardware import worker_device
from trainables.support.hashing import digest

SCREEN = Screen()
RUNGS = {0.25: 16, 0.5: 8}
"""For successive halving: after this share of the epochs, so many subsets go on beside the baseline."""
FACTORS = 6
BUDGET = 25
"""In whole trainings. Screening and halving each take 24.75."""
CALIBRATORS = ("none", "temperature", "shift-temperature")
SPLITS = ("calib", "calib_shift", "val", "val_shift")
BASELINE = 0
"""Subsets go by their place in the study, which starts with the empty one."""
Readings = dict[str, dict[str, Scores]]
"""A subset's scores on one seed, by when they were taken and by calibrator."""


@dataclass(frozen=True)
class Seed:
    readings: list[Readings]
    rule: Objective

    def ranked(self, subsets: Iterable[int], when: str = "1") -> list[tuple[int, str]]:
        """With each calibrator, as a sweep ranks them. Every early look has the wider margins of --screen."""
        rule = self.rule if when == "1" else SCREEN.lenient(self.rule)
        baseline = self.readings[BASELINE][when]["temperature"]

        def order(candidate: tuple[int, str]) -> tuple[bool, tuple[float, ...]]:
            scores = self.readings[candidate[0]][when][candidate[1]]
            return bool(rule.objection(scores, baseline)), rule.costs(scores)

        return sorted(((subset, name) for subset in subsets for name in CALIBRATORS), key=order)

    def leaders(self, subsets: Iterable[int], when: str, count: int) -> list[int]:
        others = dict.fromkeys(subset for subset, _ in self.ranked(subsets, when) if subset != BASELINE)
        return [BASELINE, *list(others)[:count]]

    def cost(self, candidate: tuple[int, str]) -> float:
        return self.rule.costs(self.readings[candidate[0]]["1"][candidate[1]])[0]

    def scores_of(self, subset: int) -> Scores:
        return min(self.readings[subset]["1"].values(), key=self.rule.costs)


def branching(seed: Seed, design: np.ndarray) -> list[int]:
    return seed.leaders(range(len(design)), "branch", SCREEN.leaders)


def halving(seed: Seed, design: np.ndarray) -> list[int]:
    alive = list(range(len(design)))
    for share, count in RUNGS.items():
        alive = seed.leaders(alive, str(share), count)
    return alive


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
        "--screen": lambda seed: [branching(seed, design)],
        "Successive halving": lambda seed: [halving(seed, design)],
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
        trainer = _trainer(values, seed, subset)
        epochs = trainer.spec.training.epochs
        readings = {str(share): _scores_after(trainer, round(share * epochs)) for share in (*RUNGS, 1)}
        branch = _trainer(values, seed, subset, SCREEN.branch(epochs))
        branch.load_state_dict(copy.deepcopy(_trunk(values, seed)))
        path.write_text(json.dumps(readings | {"branch": _scores_after(branch, epochs)}))
    return json.loads(path.read_text())


def _trainer(values: str, seed: int, subset: int, branch: int = 0) -> Trainer:
    data, specs = _planned(values, seed)
    return Trainer(specs[subset].model_copy(update={"branch": branch}), data, worker_device(cpus=1, gpus=0))


@cache
def _planned(values: str, seed: int) -> tuple[Data, list[TrialSpec]]:
    workload = Workload(json.loads(values))
    data = load_data(workload.settings.data_part).resident_on(worker_device(cpus=1, gpus=0))
    return data, workload.specs(data, seed)


@cache
def _trunk(values: str, seed: int) -> dict[str, Any]:
    branch = SCREEN.branch(Workload(json.loads(values)).settings.training.epochs)
    trainer = _trainer(values, seed, BASELINE, branch)
    for _ in range(branch):
        trainer.run_epoch()
    return trainer.state_dict()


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
    design = np.array([[name in spec.recipe.components for name in names] for spec in workload.specs(data, 0)], int)
    Path(folder).mkdir(exist_ok=True)
    take = partial(take_readings, json.dumps(workload.values), Path(folder))
    with multiprocessing.get_context("spawn").Pool(int(this_machine().cpus)) as pool:
        readings = [pool.map(partial(take, seed), range(len(design)), 1) for seed in range(int(count))]
    for choice in ({}, {"objective": ("ece",), "shift_weight": 1}):
        objective = workload.settings.model_copy(update=choice).objective_on(data.info)
        compare([Seed(own, objective) for own in readings], design)


if __name__ == "__main__":
    main()
