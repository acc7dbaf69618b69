"""How often drift is found, and what becomes of the guarantees where it is not: python -m benchmarks.drift SWEEP ...

Each round draws from a sweep's test split the held-out examples that set the profile and the guarantees, and draws its
batches from the other test rows or from a shifted split. A guarantee is *broken* if, over all the rows that the batch
was drawn from, it fails half as often again as it may: sets for 90% miss over 15%, or a threshold for 5% errs on 7.5%.
"""

import sys
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from orchestrator.executors.node import read_features
from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions
from orchestrator.store.folder import BEST, CONFIG, SweepFolder
from search_spaces.request import Request
from search_spaces.settings import Settings
from trainables.data.cache import load_data
from trainables.shipping.contents import Watched
from trainables.shipping.evidence.drift import Measures, Profile, joined, of_probabilities
from trainables.shipping.evidence.guarantees import Guarantees
from trainables.shipping.format import read_bundle

ROUNDS = 500
HOME_BATCHES = (50, 500, 5000)
BATCH = 200
MOST_HELD_OUT = 1000
COVERAGE = 0.9
MAX_ERROR = 0.05
TOLERANCE = 1.5
MIXED_IN = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 1)
MIXED_ROWS = 10_000
SIZES = (0.05, 0.1, 0.15, 0.2, 0.3, 1)


@dataclass(frozen=True)
class Pool:
    probabilities: np.ndarray
    labels: np.ndarray
    measures: Measures

    def rows(self, chosen: np.ndarray) -> "Pool":
        measures = {name: values[chosen] for name, values in self.measures.items()}
        return Pool(self.probabilities[chosen], self.labels[chosen], measures)

    def profile(self) -> Profile:
        return Profile.of(self.measures, self.labels, self.probabilities.shape[1], np.arange(len(self.labels)))

    def failures(self, guarantees: Guarantees, threshold: float | None) -> np.ndarray:
        """The shares of its rows that the sets miss, that are accepted, and that are accepted wrongly."""
        of_label = self.probabilities[np.arange(len(self.labels)), self.labels]
        accepted = self.probabilities.max(1) >= (threshold or np.inf)
        wrong = accepted & (self.probabilities.argmax(1) != self.labels)
        return np.mean([of_label < guarantees.cutoffs(COVERAGE, 1)[0], accepted, wrong], 1)


def is_broken(failures: np.ndarray) -> bool:
    missed, accepted, wrong = failures
    return bool(missed > TOLERANCE * (1 - COVERAGE) or wrong > TOLERANCE * MAX_ERROR * accepted)


@torch.no_grad()
def read_pools(sweep: Path) -> dict[str, Pool]:
    """A backbone's saved features stand in for running it."""
    outcome = Outcome.read(SweepFolder.existing(str(sweep)))
    contents = read_bundle(sweep / BEST)
    request = Request.gather(outcome.plan.study, sweep / CONFIG, [], None, False)
    data = load_data(Settings.checked(request.overrides).data_part)
    stage = contents.manifest.views.get("features")
    frozen = read_features(outcome.folder, stage).section("features") if stage else {}
    saved = SavedPredictions(outcome.folder)
    pools = {}
    for name, split in data.splits.items():
        if name == "test" or ("shift" in name and name != "calib_shift"):
            parts = []
            for rows in torch.arange(len(split)).split(256):
                with contents.watching() as watched:
                    if not frozen:
                        contents.module(split.read(rows))
                parts.append(contents.measures(split.read(rows), Watched([frozen[name][rows]]) if frozen else watched))
            logits = saved.logits(outcome.shipped, contents.manifest.calibrator.name, name)
            probabilities = logits.double().softmax(1).numpy()
            pools[name] = Pool(probabilities, split.labels.numpy(), joined(parts) | of_probabilities(probabilities))
    return pools


def detection(pools: dict[str, Pool]) -> None:
    random = np.random.default_rng(0)
    home = pools["test"]
    count = min(MOST_HELD_OUT, 2 * len(home.labels) // 3)
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for _ in range(ROUNDS):
        order = random.permutation(len(home.labels))
        held_out, rest = home.rows(order[:count]), order[count:]
        profile = held_out.profile()
        guarantees = Guarantees.of(held_out.probabilities, held_out.labels)
        threshold = guarantees.threshold(MAX_ERROR)
        batches = {f"home, {size}": (home, rest[:size], rest) for size in HOME_BATCHES if size <= len(rest)}
        kept = random.permutation(np.geomspace(1, 0.1, home.probabilities.shape[1]))[home.labels[rest]]
        thinned = rest[random.random(len(rest)) < kept]
        batches["other frequencies"] = home, thinned[:BATCH], thinned
        for name, pool in pools.items():
            if name.startswith("shift/"):
                rows = random.permutation(len(pool.labels))
                batches[name] = pool, rows[:BATCH], rows
        for name, (pool, rows, population) in batches.items():
            kind = profile.compare(pool.rows(rows).measures).kind
            found[name][kind] += 1
            scores = Pool(pool.probabilities, pool.labels, {}).rows(population)
            broken = is_broken(scores.failures(guarantees, threshold))
            found[name].update({"broken": broken, "passed, broken": broken and kind == "none"})
    print(f"  With {count:,} held-out examples, in % of {ROUNDS} rounds:")
    for name, counts in found.items():
        kinds = ("drift", "frequencies", "none", "broken", "passed, broken")
        print(f"  {name:24}", "; ".join(f"{kind} {100 * counts[kind] / ROUNDS:5.1f}" for kind in kinds))


def mixed(home: Measures, other: Measures, share: float) -> Measures:
    """Rows of each are taken in turn, so that chance adds little to the change."""
    counts = round(MIXED_ROWS * (1 - share)), round(MIXED_ROWS * share)
    sides = list(zip((home, other), counts, strict=True))
    return {
        name: np.concatenate(
            [side[name][np.linspace(0, len(side[name]) - 1, count, dtype=int)] for side, count in sides]
        )
        for name in home
    }


def breakage(pools: dict[str, Pool]) -> list[tuple[str, float, bool]]:
    """For each shift, and each share of a batch that comes from it: the size of the change, and whether it breaks."""
    home = pools["test"]
    profile = home.profile()
    guarantees = Guarantees.of(home.probabilities, home.labels)
    threshold = guarantees.threshold(MAX_ERROR)
    usual = home.failures(guarantees, threshold)
    results = []
    for name, pool in pools.items():
        if name == "test":
            continue
        failures = pool.failures(guarantees, threshold)
        for share in MIXED_IN:
            size = profile.compare(mixed(home.measures, pool.measures, share)).size
            results.append((name, size, is_broken(usual + share * (failures - usual))))
    return results


def main(sweeps: list[Path]) -> None:
    mixtures = []
    for sweep in sweeps:
        print(sweep.name, flush=True)
        pools = read_pools(sweep)
        detection(pools)
        mixtures += breakage(pools)
    for title, is_validation in (("val_shift", True), ("the reported shifts", False)):
        print(f"Mixtures of home data and {title}, by the size of the change")
        own = [(size, broken) for name, size, broken in mixtures if (name == "val_shift") == is_validation]
        for low, high in zip((-1, *SIZES), SIZES, strict=False):
            outcomes = [broken for size, broken in own if low < size <= high]
            print(f"  up to {high:g}: {sum(outcomes)} of {len(outcomes)} break a guarantee")


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
