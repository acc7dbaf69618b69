"""Compares selection rules on a finished ``components --seeds 3`` sweep: python -m benchmarks.selection SWEEP

A rule shortlists on one seed, confirms on another with the product's own tie test, and is scored on the seeds
that it did not see. Every ordered pair of seeds is tried. It trains nothing.
"""

import sys
from itertools import permutations
from statistics import fmean

from benchmarks.exhaustive import Exhaustive, scores
from trainables.contest.objective import Objective

DEFAULT = Objective(metrics=("nll",), split="val_shift", share=0.5, accuracy_margin=0.005, clean_margin=0.01)
RULES = {
    "The default": {},
    "`shift_weight` 0": {"share": 0},
    "`shift_weight` 0.9": {"share": 0.9},
    "Without the margins": {"clean_margin": None},
    "ECE on `val_shift`": {"metrics": ("ece",), "share": 1, "accuracy_margin": 0.02, "clean_margin": None},
}
FINALISTS = 3
METRICS = ("accuracy", "nll", "ece")


def row(name: str, results: list[list[float]]) -> str:
    means = zip(map(fmean, zip(*results, strict=True)), METRICS * 2, strict=True)
    return f"| {name} | {' | '.join(f'{v:.3f}' if metric == 'nll' else f'{100 * v:.1f}' for v, metric in means)} |"


def main(url: str) -> None:
    sweep = Exhaustive(url)
    if len(sweep.seeds()) < 3:
        raise SystemExit("First run, in that folder: components --seeds 3")
    print(f"| Rule | Test accuracy | NLL | ECE | Shifted accuracy | NLL | ECE |\n|---|{'--:|' * 6}")
    for name, changes in RULES.items():
        own, plain = [], []
        for seen in permutations(sweep.seeds(), 2):
            winner = sweep.winner(DEFAULT.model_copy(update=changes), FINALISTS, *seen)
            for record, baseline in sweep.unseen(winner.method, seen):
                own.append(scores(record, winner.calibrator, METRICS))
                plain.append(scores(baseline, "temperature", METRICS))
        print(row(name, own))
    print(row("Always the baseline", plain))


if __name__ == "__main__":
    main(sys.argv[1])
