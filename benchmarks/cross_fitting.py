"""Cross-fitting beside single splits, on 300 examples: python -m benchmarks.cross_fitting FOLDER

FOLDER holds images as <class>/<image>. The test images are the same for both, and change with the split seed.
"""

import sys
import tempfile
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
import pandas as pd

from orchestrator import environment
from search_spaces.documents import assignments
from search_spaces.request import Request

EXAMPLES = 300
SEEDS = 10
SETTINGS = ["methods=ce,fl,ls,peacock", "finalists=0", "data.generated_shift=false", "run.executor=process"]


def winners_nll(table: Path, seed: int, cross_fit_below: int) -> float:
    from orchestrator.run.flow import start

    settings = [*SETTINGS, f"data.path={table}", f"data.split_seed={seed}", f"data.cross_fit_below={cross_fit_below}"]
    out = table.with_name(f"{seed}-{cross_fit_below}")
    outcome = start(Request.gather("baselines", None, assignments(settings), str(out), False))
    return outcome.winner.scores["test"]["nll"]


def main(folder: Path) -> None:
    environment.own_process()
    paths = sorted(folder.absolute().glob("*/*"))
    table = pd.DataFrame({"path": paths, "label": [path.parent.name for path in paths]})
    pairs = []
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(SEEDS):
            is_kept = np.random.default_rng(seed).permutation(len(table)) < EXAMPLES
            table.assign(split=np.where(is_kept, "train", "test")).to_csv(path := Path(scratch, "t.csv"), index=False)
            pairs.append([winners_nll(path, seed, below) for below in (0, 2000)])
    single, crossed = zip(*pairs, strict=True)
    gains = [a - b for a, b in pairs]
    print(f"  Mean test NLL: {fmean(single):.3f} with single splits, {fmean(crossed):.3f} cross-fitted")
    print(f"  Lower on {sum(gain > 0 for gain in gains)} of {SEEDS}; standard error {stdev(gains) / SEEDS**0.5:.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
