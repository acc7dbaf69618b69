"""How well the shipped model finds a rare class. It is measured once and kept in the plan, for the verdict."""

from dataclasses import replace

from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions
from trainables.calibrators.base import Predictions
from trainables.data.info import rare_classes
from trainables.metrics.intervals import scores_with_intervals
from trainables.metrics.names import DETECTION, shift_groups

_MOST_CLASSES = 3
_MOST_SITES = 8


def with_detection(saved: SavedPredictions, outcome: Outcome) -> Outcome:
    """On ``test``, and at each site if they are few."""
    data, winner = outcome.data, outcome.winner
    if winner is None or data.pixels:
        return outcome
    sites = shift_groups(data.sizes).get("shift", [])
    splits = [split for split in ("test", *(sites if len(sites) <= _MOST_SITES else ())) if split not in saved.brief]
    detection = {}
    for label in rare_classes(data.class_counts)[:_MOST_CLASSES]:
        each = {own: _measured(saved.predictions(outcome.shipped, winner.calibrator, own), label) for own in splits}
        if "auroc" in each["test"]:
            detection[data.classes[label]] = {split: scores for split, scores in each.items() if "auroc" in scores}
    return replace(outcome, plan=outcome.plan.model_copy(update={"detection": detection}))


def _measured(rows: Predictions, label: int) -> dict[str, float]:
    scores, intervals = scores_with_intervals(rows.logits, rows.labels, rows.sources, label)
    found = {"positives": float((rows.labels == label).sum()), "rows": float(len(rows.labels))}
    found |= {metric: scores[metric] for metric in DETECTION if metric in scores}
    for metric in (metric for metric in DETECTION if metric in intervals):
        found[f"{metric}_low"], found[f"{metric}_high"] = intervals[metric]
    return found
