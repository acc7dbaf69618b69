"""With two classes, how well the model detects the positive one. Every kind of page has this section."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
from torch import Tensor

from orchestrator.report.drawing import BLUE, GREY, ORANGE, Section, draw_diagonal, short
from orchestrator.report.names import site_name
from orchestrator.report.sections.using import RECALL, positive_of_two, shipped_predictions
from orchestrator.report.table import Cell, Table
from orchestrator.results.outcome import Outcome
from orchestrator.results.predictions import SavedPredictions
from trainables.calibrators.base import Predictions
from trainables.metrics.binary import THRESHOLDS, Binary, Measure
from trainables.metrics.bounds import FEWEST_GROUPS

_BINARY_SCORES = {
    "auroc": "AUROC",
    "average_precision": "Average precision",
    "positive_ece": "ECE of its probability",
    "intercept": "Intercept",
    "slope": "Slope",
}
_USUAL_CUTS = (10, 30, 50)
"""In %."""
_DRAWN_SPLITS = 6


def sections(outcome: Outcome, saved: SavedPredictions) -> Iterator[Section]:
    if outcome.winner and not outcome.data.pixels and (positive := positive_of_two(outcome)) is not None:
        yield two_classes_section(shipped_predictions(outcome, saved), outcome.data.classes, positive)


def two_classes_section(
    splits: Mapping[str, Predictions], classes: Sequence[str], positive: int, raw: tuple[Tensor, Tensor] | None = None
) -> Section:
    """The first of the ``splits`` leads. ``raw`` has the logits of some rows before the calibrator, and after it."""
    name, first = classes[positive], next(iter(splits))
    measured = {split: Binary.of(own.logits, own.labels, positive, own.groups) for split, own in splits.items()}
    section = Section(f"Detecting {short(name, 40)}")
    section.paragraphs = [
        "AUROC is the chance that a positive example scores above a negative one, and average precision is the mean "
        "share of true alarms. A calibrated model has an intercept of 0 and a slope of 1: a negative intercept means "
        "that its probabilities are too high, and a slope under 1 that they are too extreme.",
        "A decision curve counts true alarms less false ones, which weigh as the odds of the threshold. The model is "
        "worth using where it lies above both acting on everyone and on no one.",
    ]
    _draw(section, first, measured[first])
    rows: list[list[Cell]] = [
        [
            split,
            f"{int((splits[split].labels == positive).sum()):,} of {len(splits[split].labels):,}",
            *(_measure_text(getattr(own, score)()) for score in _BINARY_SCORES),
        ]
        for split, own in measured.items()
    ]
    header = ["Data", "Positive", *_BINARY_SCORES.values()]
    scores = Table("binary", f"With {name} as the positive class, and 95% intervals.", header, rows, 1)
    curves = {split: (own.sensitivity(), own.specificity(), own.net_benefit()) for split, own in measured.items()}
    cuts = _cuts(float((splits[first].labels == positive).double().mean()), curves[first][0])
    rows = [
        [
            split,
            f"{cut / 100:g}",
            *(_measure_text(curve, cut - 1) for curve in own),
            *([_uncalibrated(*raw, positive, cut / 100)] if raw else []),
        ]
        for split, own in curves.items()
        for cut in cuts
    ]
    header = ["Data", "Threshold", "Sensitivity", "Specificity", "Net benefit", *["Raw probability"] * bool(raw)]
    caption = (
        "Acting where the calibrated probability reaches a threshold. Beside 0.1, 0.3 and 0.5, these are the share "
        f"of '{name}' in '{first}', and the highest threshold, if any, that finds {RECALL:.0%} of it there."
    )
    if raw:
        caption += " The last column is about the same threshold on the model's own probability, before calibration."
    thresholds = Table("thresholds", caption, header, rows, 2)
    rest = section
    if len(splits) > 1:
        rest = section.fold("The curves of the other sets, and every set's thresholds")
        for split, own in islice(measured.items(), 1, _DRAWN_SPLITS):
            _draw(rest, split, own)
    (section if len(splits) <= _DRAWN_SPLITS else rest).tables.append(scores)
    rest.tables.append(thresholds)
    section.fold(
        "What the intervals mean",
        "Intervals are 95%, and so is a band at each single point. The rows of a group, and copies, count together. "
        f"An interval is unknown if it would rest on fewer than {FEWEST_GROUPS} independent examples or groups of "
        "equal size. That of the ECE is for endless data, where chance adds nothing to it.",
    )
    return section


def _cuts(share: float, sensitivity: Measure) -> list[int]:
    """In %."""
    finding = (np.flatnonzero(sensitivity.value >= RECALL)[-1:] + 1).tolist()
    return sorted({*_USUAL_CUTS, min(max(round(100 * share), 1), len(THRESHOLDS)), *finding})


def _uncalibrated(before: Tensor, after: Tensor, positive: int, threshold: float) -> str:
    """Unknown unless one raw threshold parts these rows as the calibrated one does."""
    raw, reaches = before.double().softmax(1)[:, positive], after.softmax(1)[:, positive] >= threshold
    if reaches.all() or not reaches.any() or raw[~reaches].max() >= raw[reaches].min():
        return "n/a"
    least = float(raw[reaches].min())
    return f"{least:.3g}" if least < 0.99 else f"{least:.8g}"


def _measure_text(measure: Measure, at: int = 0) -> str:
    value, low, high = (np.ravel(own)[at] for own in measure)
    if np.isnan(value):
        return "n/a"
    # Rounded outwards, so that the printed interval holds the computed one.
    bounds = f"[{np.floor(1000 * low) / 1000:z.3f}, {np.ceil(1000 * high) / 1000:z.3f}]"
    return f"{value:z.3f} {'[unknown]' if np.isnan(low) else bounds}"


def _draw(section: Section, split: str, own: Binary) -> None:
    split = short(site_name(split), 30)
    observed, benefit = own.observed(), own.net_benefit()
    with section.panel(f"Calibration on {split}", "predicted probability", "share that is positive (smoothed)") as axes:
        draw_diagonal(axes)
        axes.fill_between(THRESHOLDS, observed.low, observed.high, color=BLUE, alpha=0.2, linewidth=0)
        axes.plot(THRESHOLDS, observed.value, color=BLUE)
        axes.set(xlim=(0, 1), ylim=(0, 1))
    with section.panel(f"Decision curve on {split}", "threshold", "net benefit") as axes:
        axes.fill_between(THRESHOLDS, benefit.low, benefit.high, color=BLUE, alpha=0.2, linewidth=0)
        axes.plot(THRESHOLDS, benefit.value, color=BLUE, label="the model")
        axes.plot(THRESHOLDS, own.treat_all(), "--", color=ORANGE, label="act on everyone")
        axes.axhline(0, color=GREY, label="act on no one")
        top = max(0.02, 1.15 * float(benefit.value.max()))
        axes.set(xlim=(0, 1), ylim=(-top / 5, top))
