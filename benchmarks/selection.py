"""Compares selection rules on a finished components sweep of at least two seeds.

A rule shortlists on one seed, confirms on another with the product's own tie test, and is scored on the seeds
that it did not see. Every ordered pair of complete seeds is tried. It trains nothing, but says if a winner
needs one more seed.
Run: python benchmarks/selection.py SWEEP [--shifts art_painting,cartoon,sketch]
"""

import argparse
from collections.abc import Sequence
from itertools import permutations
from statistics import fmean

from orchestrator.analysis.predictions import SavedPredictions
from orchestrator.analysis.ties import tied_with_best
from orchestrator.folder.records import Record, StagePlan
from orchestrator.folder.sweep_folder import SweepFolder
from orchestrator.selection import Candidate, Ranking
from search_spaces.methods import BASELINE
from search_spaces.objective import Objective
from trainables.scores import Scores


class ShiftedGuard(Objective):
    """Checks the accuracy margin on the selection split alone, and not on clean data too."""

    def accuracy_shortfall(self, scores: Scores, baseline: Scores) -> float:
        return baseline[self.split]["accuracy"] - scores[self.split]["accuracy"] - self.accuracy_margin - 1e-12


RULES = [
    kind.parse({"metrics": [metric], "split": split, "accuracy_margin": margin})
    for kind, split, metric, margin in [
        (Objective, "val", "nll", 0),
        (Objective, "val", "ece", 0.02),
        (Objective, "val_shift", "nll", 0),
        (Objective, "val_shift", "brier", 0),
        (Objective, "val_shift", "sce", 0.02),
        (Objective, "val_shift", "ece", 0.01),
        (Objective, "val_shift", "ece", 0.015),
        (Objective, "val_shift", "ece", 0.02),
        (ShiftedGuard, "val_shift", "ece", 0.01),
    ]
]
FINALISTS = (1, 3, 5)


class Sweep:
    def __init__(self, url: str) -> None:
        folder = SweepFolder.existing(url)
        self._records, self._saved = folder.records(), SavedPredictions(folder)
        stage = folder.plans()["components"].stages["sweep"]
        finished = [r for r in self._records.values() if (r.stage, r.status) == ("sweep", "finished")]
        self._calibrators = stage.calibrators
        self._runs = {
            method: {r.spec.seed: r for r in finished if r.spec.recipe == self._records[keys[0]].spec.recipe}
            for method, keys in stage.trials.items()
        }
        self.seeds = sorted(set.intersection(*map(set, self._runs.values())))

    def winner(self, rule: Objective, finalists: int, first: int, second: int) -> Candidate:
        shortlist = self._ranking(list(self._runs), first, rule).finalists(finalists)
        final = self._ranking([BASELINE, *shortlist], second, rule)
        winner = final.simplest(tied_with_best(self._saved, final, rule))
        assert winner is not None
        return winner

    def unseen(self, method: str, seen: Sequence[int]) -> list[tuple[Record, Record]]:
        """The method's runs on the other seeds, each with the baseline's."""
        own, plain = self._runs[method], self._runs[BASELINE]
        return [(own[seed], plain[seed]) for seed in own if seed in plain and seed not in seen]

    def _ranking(self, methods: list[str], seed: int, rule: Objective) -> Ranking:
        trials = {method: (self._runs[method][seed].key,) for method in methods}
        return Ranking(StagePlan(calibrators=self._calibrators, trials=trials, size=0), self._records, rule)


def scores(record: Record, calibrator: str, shifts: list[str]) -> list[float]:
    by_split = record.scores(calibrator)
    shifted = [row for split, row in by_split.items() if split.startswith(tuple(f"shift/{name}" for name in shifts))]
    return [
        by_split["test"]["accuracy"],
        by_split["test"]["ece"],
        *(fmean(r[m] for r in shifted) for m in ("accuracy", "ece")),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep")
    parser.add_argument("--shifts", default="", help="the shifted splits to average (default: all)")
    args = parser.parse_args()
    sweep, shifts = Sweep(args.sweep), args.shifts.split(",")
    if len(sweep.seeds) < 2:
        raise SystemExit("First run, in that folder: components --seeds 2")
    winners = {
        (rule, finalists): [(sweep.winner(rule, finalists, *seen), seen) for seen in permutations(sweep.seeds, 2)]
        for rule in RULES
        for finalists in FINALISTS
    }
    chosen = {(w.method, seen) for found in winners.values() for w, seen in found}
    if lacking := sorted({method for method, seen in chosen if not sweep.unseen(method, seen)}):
        raise SystemExit(f"First run, in that folder: baselines --seeds 3 --finalists 0 --methods {','.join(lacking)}")

    print("| Rule | Finalists | Test accuracy | Test ECE | Shifted accuracy | Shifted ECE | Ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for (rule, finalists), found in winners.items():
        pairs = [
            (scores(record, winner.calibrator, shifts), scores(plain, "temperature", shifts))
            for winner, seen in found
            for record, plain in sweep.unseen(winner.method, seen)
        ]
        own, baseline = (
            [100 * fmean(column) for column in zip(*side, strict=True)] for side in zip(*pairs, strict=True)
        )
        name = f"{rule}" + f", margin {100 * rule.accuracy_margin:g}" * rule.guards_accuracy
        name += " there alone" * isinstance(rule, ShiftedGuard)
        print(f"| {name} | {finalists} | {' | '.join(f'{v:.1f}' for v in own)} | {own[3] / baseline[3]:.2f} |")
    print(f"| Cross-entropy with temperature | | {' | '.join(f'{v:.1f}' for v in baseline)} | 1 |")


if __name__ == "__main__":
    main()
