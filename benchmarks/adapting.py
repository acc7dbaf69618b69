"""What adapting a bundle costs beyond encoding the site's inputs: python -m benchmarks.adapting BUNDLE TABLE

TABLE is a CSV file of the site's inputs, with a ``label`` column. Predicting the same rows pays for the same imports,
loading and encoding, so the difference is the adapting, with its bundle and report.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.timing import run_module, show
from trainables.shipping.adaptation.known_site import UNLABELLED
from trainables.shipping.prediction.labels_needed import ENOUGH_TO_ADAPT


def main(bundle: Path, table: Path) -> None:
    rows = pd.read_csv(table).sample(ENOUGH_TO_ADAPT + UNLABELLED, random_state=0)
    with tempfile.TemporaryDirectory() as scratch:
        both, labelled, unlabelled = (Path(scratch, f"{name}.csv") for name in ("both", "labelled", "unlabelled"))
        rows.drop(columns="label").to_csv(both, index=False)
        rows[:ENOUGH_TO_ADAPT].to_csv(labelled, index=False)
        rows[ENOUGH_TO_ADAPT:].drop(columns="label").to_csv(unlabelled, index=False)
        predicting = run_module("orchestrator", "predict", bundle, both).seconds
        site = f"--data={labelled}", f"--unlabelled={unlabelled}", f"--out={scratch}/adapted"
        adapting = run_module("orchestrator", "calibrate", bundle, *site).seconds
    show(f"Adapting less predicting ({adapting:.1f} s, {predicting:.1f} s)", adapting - predicting, "s", at_most=10)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
