"""The names and shapes of results. Reading them needs no PyTorch."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

METRICS = ("accuracy", "nll", "brier", "ece", "adaece", "sce", "oe", "mce", "kse", "smece")
CALIBRATION_ERRORS = METRICS[3:]
COMPARED = ("accuracy", "ece", "nll")
"""Those whose differences are given with an interval."""
DETECTION = ("auroc", "average_precision", "recall", "precision")
"""Those that say how well one class is found."""
NEED_LOGITS = frozenset({"brier", "sce"})
"""Those that read every class's probability."""
FLOOR = "ece_floor"
"""Stands beside the metrics: the ECE to expect from a perfectly calibrated model with the same confidences."""

Scores = dict[str, dict[str, float]]
"""Metrics by split."""

History = list[dict[str, float]]
"""One row for each finished epoch."""

GENERATED_SPLITS = ("shift/noise", "shift/blur", "shift/contrast", "shift/brightness")


def shift_groups(splits: Iterable[str]) -> dict[str, list[str]]:
    """The splits behind each mean. ``shift`` is the real sites, or without any the generated corruptions.

    With both, the corruptions are ``generated``.
    """
    shifted = [name for name in splits if name.startswith("shift/")]
    real = [name for name in shifted if name not in GENERATED_SPLITS]
    if real and len(shifted) - len(real) == len(GENERATED_SPLITS):
        return {"shift": real, "generated": list(GENERATED_SPLITS)}
    return {"shift": shifted} if shifted else {}


def with_shift_mean(scores: Scores) -> Scores:
    """Adds the means over the ``shift/`` splits."""
    return scores | {name: _mean([scores[split] for split in group]) for name, group in shift_groups(scores).items()}


def mean_scores(by_seed: Sequence[Scores]) -> Scores:
    return {split: _mean([scores[split] for scores in by_seed]) for split in by_seed[0]}


def _mean(rows: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {name: fmean(row[name] for row in rows) for name in rows[0]}
