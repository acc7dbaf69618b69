"""Scores on parts of a split, and the metrics by which a data set's publishers rank models."""

import numpy as np
from sklearn.metrics import f1_score, jaccard_score

from orchestrator.results.predictions import SavedPredictions
from orchestrator.store.records import Record
from trainables.data.info import DataInfo
from trainables.metrics.bins import BINS, Bins, equal_width_edges

_MEAN_IOU = "mean IoU"


def official_name(data: DataInfo) -> str | None:
    return _MEAN_IOU if data.pixels else data.official


def official_score(saved: SavedPredictions, data: DataInfo, record: Record, split: str) -> float | None:
    """With no calibrator. ``None`` where the split lacks what the metric needs."""
    name = official_name(data)
    if name == "worst-group accuracy":
        return min((own["accuracy"] for own in subgroup_scores(saved, data, record, split).values()), default=None)
    if name == "10th-percentile accuracy":
        _, sources = saved.sources[split].unique(return_inverse=True)
        correct = saved.outcomes(record, "none", split).correct
        return float(np.percentile(sources.bincount(correct) / sources.bincount(), 10))
    if split in saved.brief:
        return None
    labels = saved.labels[split].numpy()
    predicted = saved.logits(record, "none", split).argmax(1).numpy()
    score = jaccard_score if name == _MEAN_IOU else f1_score
    return float(score(labels, predicted, labels=np.unique(labels), average="macro"))


def subgroup_scores(saved: SavedPredictions, data: DataInfo, record: Record, split: str) -> dict[str, dict[str, float]]:
    """Accuracy and ECE, with no calibrator, of each subgroup that has members in the split."""
    if split not in saved.subgroups:
        return {}
    confidence, correct, _ = saved.outcomes(record, "none", split)
    scores = {}
    for name, members in zip(data.subgroups, saved.subgroups[split].T, strict=True):
        if count := int(members.sum()):
            bins = Bins.of(confidence[members], correct[members], equal_width_edges(BINS))
            scores[name] = {"accuracy": float(correct[members].mean()), "ece": bins.total(bins.gap.abs()) / count}
    return scores
