"""Accuracy against confidence, for the top label and for each class."""

import torch
from torch import Tensor

from orchestrator.results.predictions import SavedPredictions
from orchestrator.results.ranking import Candidate
from trainables.metrics.bins import BINS, Bins, equal_width_edges
from trainables.metrics.evaluation import Outcomes

_EDGES = equal_width_edges(BINS)


def reliability(saved: SavedPredictions, candidate: Candidate, split: str) -> Bins:
    """Pooled over the seeds, and for ``shift`` over the shifted splits."""
    pooled = pooled_outcomes(saved, candidate, split)
    return Bins.of(pooled.confidence, pooled.correct, _EDGES)


def pooled_outcomes(saved: SavedPredictions, candidate: Candidate, split: str) -> Outcomes:
    each = [
        saved.outcomes(record, candidate.calibrator, name)
        for record in candidate.records
        for name in saved.splits_of(split)
    ]
    return Outcomes(*map(torch.cat, zip(*each, strict=True)))


def class_errors(saved: SavedPredictions, candidate: Candidate, split: str) -> Tensor:
    """Seeds x classes: the ECE of each class's own probability. Their mean is the classwise ECE."""
    labels = saved.labels[split]
    rows = []
    for record in candidate.records:
        probs = saved.logits(record, candidate.calibrator, split).double().softmax(1).T.contiguous()
        by_class = (Bins.of(column, (labels == index).double(), _EDGES) for index, column in enumerate(probs))
        rows.append([bins.total(bins.gap.abs()) / len(labels) for bins in by_class])
    return torch.tensor(rows, dtype=torch.float64)
