"""The metrics by which a data set's publishers rank models, and scores on its subgroups."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

import numpy as np
from sklearn.metrics import f1_score, jaccard_score

from orchestrator.papers.side_by_side import SideBySide
from orchestrator.report.names import capitalised
from orchestrator.report.table import Cell, Figure, Table, best_among
from orchestrator.results.predictions import SavedPredictions
from orchestrator.store.records import Record
from trainables.data.info import DataInfo
from trainables.metrics.evaluation import Outcomes, Scorer

_MEAN_IOU = "mean IoU"


def official_label(data: DataInfo) -> str | None:
    name = _official_name(data)
    return name and capitalised(name)


def official_figure(side: SideBySide, method: str, split: str) -> Figure:
    def percent(record: Record) -> float | None:
        each = [official_score(side.saved, side.outcome.data, record, name) for name in side.saved.splits_of(split)]
        known = [score for score in each if score is not None]
        return 100 * fmean(known) if len(known) == len(each) else None

    return replace(side.each(method, percent), direction=1)


def subgroups(side: SideBySide) -> Iterator[Table]:
    data, saved = side.outcome.data, side.saved
    if not data.subgroups:
        return
    split = next((name for name in side.outcome.shifts if name in saved.subgroups), "test")
    by_method = [
        [_subgroup_scores(saved, data, record, split) for record in side.finished(method).records]
        for method in side.methods
    ]
    sizes = dict(zip(data.subgroups, saved.subgroups[split].sum(0).tolist(), strict=True))
    present = [name for name, size in sizes.items() if size]
    rows: list[list[Cell]] = []
    for metric, label, worst in (("accuracy", "Accuracy", min), ("ece", "ECE", max)):
        lines = {"The worst": present} | {f"{name} ({sizes[name]:,})": [name] for name in present}
        for line, names in lines.items() if present else ():
            figures = (
                replace(
                    Figure.scaled(metric, *(worst(seed[name][metric] for name in names) for seed in seeds)),
                    planned=side.planned(method),
                )
                for method, seeds in zip(side.methods, by_method, strict=True)
            )
            rows.append(best_among([label, line, *figures]))
    caption = f"The {side.title} on each subgroup of {split}, with its size. No calibrator (%)."
    yield side.table("subgroups", caption, ["Metric", "Subgroup", *side.methods], rows, 2)


def official_score(saved: SavedPredictions, data: DataInfo, record: Record, split: str) -> float | None:
    """With no calibrator. ``None`` where the split lacks what the metric needs."""
    name = _official_name(data)
    if name == "worst-group accuracy":
        return min((own["accuracy"] for own in _subgroup_scores(saved, data, record, split).values()), default=None)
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


def _official_name(data: DataInfo) -> str | None:
    return _MEAN_IOU if data.pixels else data.official


def _subgroup_scores(
    saved: SavedPredictions, data: DataInfo, record: Record, split: str
) -> dict[str, dict[str, float]]:
    """Accuracy and ECE, with no calibrator, of each subgroup that has members in the split."""
    if split not in saved.subgroups:
        return {}
    outcomes = saved.outcomes(record, "none", split)
    scores = {}
    for name, members in zip(data.subgroups, saved.subgroups[split].T, strict=True):
        if members.any():
            scorer = Scorer(Outcomes(*(column[members] for column in outcomes)))
            scores[name] = {metric: float(scorer.score(metric)) for metric in ("accuracy", "ece")}
    return scores
