"""Fits calibrators on the splits that they name, and scores each of them on every other split."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor

from trainables.calibrators.base import Calibrator, Predictions
from trainables.calibrators.fitting import doubt, fit_calibrator
from trainables.metrics.evaluation import Outcomes, score_logits
from trainables.metrics.names import Scores
from trainables.parts.part import Part
from trainables.support.hardware import is_gpu_fault


@dataclass
class Fitted:
    """One calibrator's results. A calibrator that fails has an ``error`` and does not fail the others."""

    part: Part
    state: dict[str, Tensor] = field(default_factory=dict)
    scores: Scores = field(default_factory=dict)
    logits: dict[str, Tensor] = field(default_factory=dict)
    """Kept only where ``state`` does not give them again: with the model's features, a plug-in's code, or no state."""
    outcomes: dict[str, Tensor] = field(default_factory=dict)
    """In the place of logits, on the splits that are kept in brief: each row's ``Outcomes``, as 3 x N."""
    error: str | None = None
    doubt: str | None = None

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, MemoryError | torch.OutOfMemoryError) or is_gpu_fault(error):
                raise
            self.error = self.error or f"{type(error).__name__}: {error}"
            self.scores = {}
            self.logits = {}
            self.outcomes = {}


def is_for_fitting(split: str) -> bool:
    """Such a split is never scored, and no other may fit a calibrator."""
    return split.startswith("calib")


@torch.no_grad()
def score(
    predict: Callable[[str], Iterable[Predictions]],
    splits: Sequence[str],
    parts: Sequence[Part],
    classes: Sequence[str],
    seed: int,
    device: torch.device,
    brief: Collection[str] = (),
    sources: Callable[[str], Tensor | None] = lambda _: None,
    fitted: Mapping[str, Calibrator] | None = None,
) -> tuple[dict[str, Tensor], list[Fitted]]:
    """The model's logits by split, and each calibrator's results.

    ``predict`` gives a split in chunks, so that only the features of the splits for fitting are ever held whole.
    ``sources`` gives the group of each of its rows. The calibrators in ``fitted`` are used as they are.
    """
    for_fitting = {split: Predictions.join(predict(split)) for split in splits if is_for_fitting(split)}
    logits = {split: predictions.logits for split, predictions in for_fitting.items()}
    results = [Fitted(part) for part in parts]
    working = []
    for result in results:
        with result.guarded():
            evidence = [for_fitting[split] for split in Calibrator.named(result.part.name).fitted_on]
            calibrator = (fitted or {}).get(result.part.name) or fit_calibrator(result.part, evidence, seed, device)
            result.state = calibrator.state_dict()
            result.doubt = doubt(type(calibrator), Predictions.join(evidence), classes)
            working.append((result, calibrator))
    for split in splits:
        if split not in for_fitting:
            logits[split] = _score_split(split, predict(split), sources(split), working, device, split in brief)
    return logits, results


def _score_split(
    split: str,
    chunks: Iterable[Predictions],
    sources: Tensor | None,
    working: Sequence[tuple[Fitted, Calibrator]],
    device: torch.device,
    is_brief: bool,
) -> Tensor:
    """Adds the split to each calibrator's results, and returns its uncalibrated logits."""
    without_features = []
    outputs: dict[str, list[Tensor]] = {result.part.name: [] for result, _ in working}
    for chunk in chunks:
        without_features.append(Predictions(chunk.logits, chunk.labels, None))
        for result, calibrator in working:
            if calibrator.needs_features and chunk.features is not None:
                with result.guarded():
                    calibrated = calibrator(chunk.logits.to(device), chunk.features.to(device))
                    outputs[result.part.name].append(calibrated.cpu())
    whole = Predictions.join(without_features)
    for result, calibrator in working:
        if result.error is None:
            with result.guarded():
                if calibrator.needs_features:
                    calibrated = torch.cat(outputs[result.part.name])
                else:
                    calibrated = calibrator(whole.logits)
                if is_brief:
                    result.outcomes[split] = torch.stack(Outcomes.of(calibrated, whole.labels)).float()
                elif calibrator.needs_features or result.part.source or (calibrator.learns and not result.state):
                    result.logits[split] = calibrated
                result.scores[split] = score_logits(calibrated, whole.labels, sources)
    return whole.logits
