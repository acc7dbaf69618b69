"""The names and shapes of results. Reading them needs no PyTorch."""

METRICS = ("accuracy", "nll", "brier", "ece", "adaece", "sce", "oe", "mce", "kse")
CALIBRATION_ERRORS = METRICS[3:]

Scores = dict[str, dict[str, float]]
"""Metrics by split."""

History = list[dict[str, float]]
"""One row for each finished epoch."""
