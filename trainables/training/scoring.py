"""Fits calibrators on the ``calib`` split and scores each of them on every other split."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from trainables.calibrators.base import Calibrator
from trainables.metrics import evaluate
from trainables.part import Part
from trainables.scores import Scores
from trainables.seeding import seeded
from trainables.training.trainer import Predictions


@dataclass
class Fitted:
    """One calibrator's results. A calibrator that fails has an ``error`` and does not fail the others."""

    part: Part
    state: dict[str, Tensor] = field(default_factory=dict)
    scores: Scores = field(default_factory=dict)
    logits: dict[str, Tensor] = field(default_factory=dict)
    """Kept only where they cannot be computed again from the model's logits and ``state``."""
    error: str | None = None


def needs_features(parts: Iterable[Part]) -> bool:
    return any(Calibrator.named(part.name).needs_features for part in parts)


@torch.enable_grad()
def fit_calibrator(part: Part, calib: Predictions, seed: int, device: torch.device) -> Calibrator:
    width = 0 if calib.features is None else calib.features.shape[1]
    with seeded(seed, part.name):
        calibrator = Calibrator.named(part.name)(calib.logits.shape[1], width, **part.options)
        if calibrator.needs_features:
            calibrator.to(device)
        given = _on(calibrator, calib, device)
        calibrator.fit(given.logits, given.labels, given.features)
    return calibrator.eval()


@torch.no_grad()
def score(
    predict: Callable[[str], Predictions],
    splits: Iterable[str],
    parts: Sequence[Part],
    seed: int,
    device: torch.device,
) -> tuple[dict[str, Tensor], list[Fitted]]:
    """The model's logits by split, and each calibrator's results. One split's features are held at a time."""
    calib = predict("calib")
    logits = {"calib": calib.logits}
    results = [Fitted(part) for part in parts]
    calibrators: dict[str, Calibrator] = {}
    for split in (name for name in splits if name != "calib"):
        predictions = predict(split)
        logits[split] = predictions.logits
        for result in (result for result in results if result.error is None):
            try:
                if result.part.name not in calibrators:
                    calibrators[result.part.name] = fit_calibrator(result.part, calib, seed, device)
                _apply(calibrators[result.part.name], result, split, predictions, device)
            except (MemoryError, torch.OutOfMemoryError):
                raise
            except Exception as error:
                result.error, result.scores, result.logits = f"{type(error).__name__}: {error}", {}, {}
    return logits, results


def _apply(calibrator: Calibrator, result: Fitted, split: str, predictions: Predictions, device: torch.device) -> None:
    given = _on(calibrator, predictions, device)
    calibrated = calibrator(given.logits, given.features).cpu()
    result.state = calibrator.state_dict()
    result.scores[split] = evaluate(calibrated, predictions.labels)
    if calibrator.needs_features:
        result.logits[split] = calibrated


def _on(calibrator: Calibrator, predictions: Predictions, device: torch.device) -> Predictions:
    """Calibrators that read features are networks and run on the device; the rest stay on the CPU."""
    if not calibrator.needs_features or predictions.features is None:
        return Predictions(predictions.logits, predictions.labels, None)
    return Predictions(predictions.logits.to(device), predictions.labels.to(device), predictions.features.to(device))
