"""Recalibration from 50 labels: python -m benchmarks.new_sites SWEEP

The sweep must have real sites. Its saved logits stand in for running the bundle.
"""

import sys
from pathlib import Path
from statistics import fmean

import torch

from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions
from orchestrator.store.folder import BEST, SweepFolder
from trainables import evaluate
from trainables.calibrators.base import Identity
from trainables.contest.cross_validation import Evidence, assess_current, winner_of
from trainables.metrics.names import shift_groups
from trainables.shipping.format import read_manifest

LABELS = 50
FITTED = 35
"""``calibrate`` keeps the others for the guarantees."""
ROUNDS = 200


def main(sweep: Path) -> None:
    torch.manual_seed(0)
    outcome = Outcome.read(SweepFolder.existing(str(sweep)))
    as_it_is = read_manifest(sweep / BEST)  # its calibrator is in the saved logits already
    saved = SavedPredictions(outcome.folder)
    for split in ["test", *shift_groups(saved.labels)["shift"]]:
        site = saved.predictions(outcome.shipped, as_it_is.calibrator.name, split)
        after = []
        for order in (torch.randperm(len(site.labels)) for _ in range(ROUNDS)):
            few, rest = site.rows(order[:FITTED]), site.rows(order[LABELS:])
            evidence = Evidence(as_it_is.classes, few, None, is_cross_fitted=True)
            chosen = winner_of(assess_current(as_it_is.calibrator, Identity(0), as_it_is.adjustment, evidence))
            after.append(evaluate(chosen.applied(rest).logits, rest.labels, only="ece")["ece"])
        print(f"  {split}: ECE {evaluate(site.logits, site.labels)['ece']:.1%} before and {fmean(after):.1%} after")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
