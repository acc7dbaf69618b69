"""The positive class's probability: discrimination, calibration and net benefit, by site."""

from collections.abc import Mapping
from itertools import islice

import numpy as np

from orchestrator.report.drawing import BLUE, GREY, ORANGE, Section, short
from orchestrator.report.table import Cell, Table
from trainables.calibrators.predictions import Predictions
from trainables.metrics.binary import THRESHOLDS, Binary, Measure
from trainables.metrics.bounds import FEWEST_GROUPS

_SCORES = {
    "auroc": "AUROC",
    "average_precision": "Average precision",
    "positive_ece": "ECE of its probability",
    "intercept": "Intercept",
    "slope": "Slope",
}
_CUTS = (0.1, 0.3, 0.5)
_DRAWN = 6


def two_classes_section(splits: Mapping[str, Predictions], positive: int, name: str) -> Section:
    section = Section(f"Detecting {short(name, 40)}")
    section.paragraphs = [
        "AUROC is the chance that a positive example scores above a negative one, and average precision the mean share "
        "of true alarms. A calibrated model has an intercept of 0 and a slope of 1: a negative intercept means that "
        "its probabilities are too high, and a slope under 1 that they are too extreme.",
        "A decision curve counts true alarms less false ones, which weigh as the odds of the threshold. The model is "
        "worth using where it lies above both acting on everyone and on no one.",
        "Intervals are 95%, and so is a band at each single point. The rows of a group, and copies, count together. "
        f"An interval is unknown if it would rest on fewer than {FEWEST_GROUPS} independent examples or groups of "
        "equal size. That of the ECE is for endless data, where chance adds nothing to it.",
    ]
    measured = {split: Binary.of(own.logits, own.labels, positive, own.groups) for split, own in splits.items()}
    for split, own in islice(measured.items(), _DRAWN):
        _draw(section, short(split, 30), own)
    rows: list[list[Cell]] = [
        [
            split,
            f"{int((splits[split].labels == positive).sum()):,} of {len(splits[split].labels):,}",
            *(_text(getattr(own, score)()) for score in _SCORES),
        ]
        for split, own in measured.items()
    ]
    section.tables.append(
        Table("binary", f"With {name} as the positive class.", ["Data", "Positive", *_SCORES.values()], rows, 1)
    )
    curves = {split: (own.sensitivity(), own.specificity(), own.net_benefit()) for split, own in measured.items()}
    rows = [
        [split, f"{cut:g}", *(_text(curve, round(100 * cut) - 1) for curve in own)]
        for split, own in curves.items()
        for cut in _CUTS
    ]
    header = ["Data", "Threshold", "Sensitivity", "Specificity", "Net benefit"]
    section.tables.append(Table("thresholds", "Acting where the probability reaches a threshold.", header, rows, 1))
    return section


def _text(measure: Measure, at: int = 0) -> str:
    value, low, high = (np.ravel(own)[at] for own in measure)
    if np.isnan(value):
        return "n/a"
    # Rounded outwards, so that the printed interval holds the computed one.
    bounds = f"[{np.floor(1000 * low) / 1000:z.3f}, {np.ceil(1000 * high) / 1000:z.3f}]"
    return f"{value:z.3f} {'[unknown]' if np.isnan(low) else bounds}"


def _draw(section: Section, split: str, own: Binary) -> None:
    observed, benefit = own.observed(), own.net_benefit()
    with section.panel(f"Calibration on {split}", "predicted probability", "share that is positive (smoothed)") as axes:
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle="--")
        axes.fill_between(THRESHOLDS, observed.low, observed.high, color=BLUE, alpha=0.2, linewidth=0)
        axes.plot(THRESHOLDS, observed.value, color=BLUE)
        axes.set(xlim=(0, 1), ylim=(0, 1))
    with section.panel(f"Decision curve on {split}", "threshold", "net benefit") as axes:
        axes.fill_between(THRESHOLDS, benefit.low, benefit.high, color=BLUE, alpha=0.2, linewidth=0)
        axes.plot(THRESHOLDS, benefit.value, color=BLUE, label="the model")
        axes.plot(THRESHOLDS, own.treat_all(), color=ORANGE, label="act on everyone")
        axes.axhline(0, color=GREY, label="act on no one")
        top = max(0.02, 1.15 * float(benefit.value.max()))
        axes.set(xlim=(0, 1), ylim=(-top / 5, top))
        axes.legend()
