"""The picture at the top of every page: what a model said against what happened, at home and at each site."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from torch import Tensor

from orchestrator.report.drawing import BLUE, ORANGE, Section, draw_diagonal, short
from trainables.calibrators.base import Predictions
from trainables.metrics.bins import BINS, Bins, equal_width_edges
from trainables.metrics.evaluation import Outcomes, score_logits
from trainables.metrics.names import FLOOR

MOST_PLACES = 6
_FEWEST = 20
"""Predictions behind a point."""
_HEIGHTS = (3.1, 4.5, 5.4)
"""In inches, by the number of rows."""


@dataclass(frozen=True)
class Curve:
    """With two classes, of the positive one's probability, since the likeliest one's can hide a biased risk."""

    predicted: Tensor
    happened: Tensor
    scores: Mapping[str, float]

    @classmethod
    def of(cls, outcomes: Outcomes, labels: Tensor, positive: int | None, scores: Mapping[str, float]) -> Self:
        if positive is None:
            return cls(outcomes.confidence, outcomes.correct, scores)
        of_label, is_positive = (-outcomes.nll).exp(), labels == positive
        return cls(of_label.where(is_positive, 1 - of_label), is_positive.double(), scores)

    @classmethod
    def of_rows(cls, rows: Predictions, positive: int | None) -> Self:
        scores = score_logits(rows.logits, rows.labels, rows.groups)
        return cls.of(Outcomes.of(rows.logits, rows.labels), rows.labels, positive, scores)


def reliability(places: Mapping[str, Sequence[Curve]], stages: Sequence[str], positive: str | None) -> Section:
    """Each place has a curve for each of the ``stages``: one, or before and after. ``positive`` names that class."""
    if positive is None:
        title, across, up = "Confidence against accuracy", "confidence (%)", "accuracy (%)"
        below = "is too sure"
    else:
        title = f"Predicted against observed risk of '{short(positive, 18)}'"
        across, up, below = "predicted (%)", "observed (%)", "overstates the risk"
    caption = f"A calibrated model lies on the diagonal, and one that {below} lies below it."
    section = Section(title, [caption, "Larger dots hold more predictions."])
    columns, rows = min(2, len(places)), (len(places) + 1) // 2
    with section.figure(title, (4.8, _HEIGHTS[rows - 1]) if columns == 2 else (4.3, 3.6)) as figure:
        for index, (name, curves) in enumerate(places.items()):
            axes = figure.add_subplot(rows, columns, index + 1)
            draw_diagonal(axes, 100)
            looks = [(ORANGE, "s"), (BLUE, "o")][-len(stages) :]
            for curve, stage, look in zip(curves, stages, looks, strict=True):
                draw_reliability(axes, curve.predicted, curve.happened, stage, *look)
            axes.set_title(f"{short(name, 30)}\n{_gist(curves, positive is not None)}", fontsize=8, loc="left")
            axes.set(xlabel=across * (index >= len(places) - columns), ylabel=up * (index % columns == 0))
    return section


def _gist(curves: Sequence[Curve], is_risk: bool) -> str:
    if is_risk:
        predicted = " → ".join(f"{100 * curve.predicted.mean():.1f}" for curve in curves)
        return f"mean {predicted}%, seen {curves[-1].happened.mean():.1%}"
    errors = " → ".join(f"{100 * curve.scores['ece']:.1f}" for curve in curves)
    return f"ECE {errors}%, floor {curves[-1].scores[FLOOR]:.1%}"


def draw_reliability(axes: Axes, predicted: Tensor, happened: Tensor, label: str, colour: str, marker: str) -> None:
    across, up, shares = points_of(predicted, happened)
    axes.plot(100 * across, 100 * up, color=colour, marker=marker, markersize=3, linewidth=1.2, label=label)
    axes.scatter(100 * across, 100 * up, 90 * shares, colour, marker=marker, linewidths=0, clip_on=False, zorder=2)
    axes.set(xlim=(-3, 103), ylim=(-3, 103), xticks=(0, 50, 100), yticks=(0, 50, 100))


def points_of(predicted: Tensor, happened: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two means, and the share of the predictions, in each of the ECE's bins. Small bins join their neighbours."""
    bins = Bins.of(predicted, happened, equal_width_edges(BINS))
    counts = bins.count.numpy()
    owners, point, held = [], 0, 0
    for index, count in enumerate(counts):
        owners.append(point)
        held += count
        if held >= _FEWEST and counts[index + 1 :].sum() >= _FEWEST:
            point, held = point + 1, 0
    sizes, across, up = (
        np.bincount(owners, counts * own) for own in (1, bins.confidence.numpy(), bins.accuracy.numpy())
    )
    return across / sizes, up / sizes, sizes / sizes.sum()
