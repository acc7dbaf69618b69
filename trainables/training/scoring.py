"""Fits calibrators on the ``calib`` split and scores each of them on every other split."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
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
    """Kept only where computing them again would take the model's features or a plug-in's code."""
    error: str | None = None

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            self.error, self.scores, self.logits = self.error or f"{type(error).__name__}: {error}", {}, {}


def needs_features(parts: Iterable[Part]) -> bool:
    return any(Calibrator.named(part.name).needs_features for part in parts)


def feature_width(part: Part, predictions: Predictions) -> int:
    return predictions.features.shape[1] if predictions.features is not None and needs_features([part]) else 0


@torch.enable_grad()
def fit_calibrator(part: Part, calib: Predictions, seed: int, device: torch.device) -> Calibrator:
    """Calibrators that read features are networks and run on the device; the rest stay on the CPU."""
    with seeded(seed, part.name):
        calibrator = Calibrator.named(part.name)(calib.logits.shape[1], feature_width(part, calib), **part.options)
        if calibrator.needs_features and calib.features is not None:
            calibrator.to(device).fit(calib.logits.to(device), calib.labels.to(device), calib.features.to(device))
        else:
            calibrator.fit(calib.logits, calib.labels)
    return calibrator.eval()


@torch.no_grad()
def score(
    predict: Callable[[str], Iterable[Predictions]],
    splits: Iterable[str],
    parts: Sequence[Part],
    seed: int,
    device: torch.device,
) -> tuple[dict[str, Tensor], list[Fitted]]:
    """The model's logits by split, and each calibrator's results.

    ``predict`` gives a split in chunks, so that only ``calib``'s features are ever held whole.
    """
    calib = Predictions.join(predict("calib"))
    logits, results = {"calib": calib.logits}, [Fitted(part) for part in parts]
    working = []
    for result in results:
        with result.guarded():
            calibrator = fit_calibrator(result.part, calib, seed, device)
            result.state = calibrator.state_dict()
            working.append((result, calibrator))

    for split in (name for name in splits if name != "calib"):
        chunks = []
        outputs: dict[str, list[Tensor]] = {part.name: [] for part in parts}
        for chunk in predict(split):
            chunks.append(Predictions(chunk.logits, chunk.labels, None))
            for result, calibrator in working:
                if calibrator.needs_features and chunk.features is not None:
                    with result.guarded():
                        outputs[result.part.name].append(
                            calibrator(chunk.logits.to(device), chunk.features.to(device)).cpu()
                        )
        whole = Predictions.join(chunks)
        logits[split] = whole.logits
        for result, calibrator in (pair for pair in working if pair[0].error is None):
            with result.guarded():
                if calibrator.needs_features:
                    calibrated = torch.cat(outputs[result.part.name])
                else:
                    calibrated = calibrator(whole.logits)
                if calibrator.needs_features or result.part.source:
                    result.logits[split] = calibrated
                result.scores[split] = evaluate(calibrated, whole.labels)
    return logits, results
