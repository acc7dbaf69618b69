"""Which calibrators to try, fitting one, and why one that fits well can still do harm on the next data."""

from collections.abc import Collection, Iterable, Sequence
from copy import deepcopy
from dataclasses import replace

import torch

from trainables.calibrators.base import OCCASIONS, Calibrator, Occasion, Predictions
from trainables.parts.part import Part
from trainables.support.seeding import seeded
from trainables.support.wording import counted, listed

_PACK_BYTES = 4 << 20
"""Of a pack's weights. With more, its steps would no longer fit the processor's cache."""


def unasked_calibrators(
    occasion: Occasion,
    rows: int,
    classes: int,
    splits: Collection[str] = ("calib",),
    has_features: bool = False,
    has_real_shift: bool = False,
) -> list[str]:
    """Those that are worth fitting on this many ``rows``, simplest first."""

    def is_worth_trying(kind: type[Calibrator]) -> bool:
        return (
            OCCASIONS.index(kind.tried_on) <= OCCASIONS.index(occasion)
            and set(kind.fitted_on) <= set(splits)
            and (has_features or not kind.needs_features)
            and (has_real_shift or not kind.needs_real_shift)
            and kind.suits(rows, classes)
        )

    kinds = sorted(Calibrator.registered().values(), key=lambda kind: kind.complexity)
    return [kind.name for kind in kinds if is_worth_trying(kind)]


def needs_features(parts: Iterable[Part]) -> bool:
    return any(Calibrator.named(part.name).needs_features for part in parts)


def feature_width(part: Part, predictions: Predictions) -> int:
    return predictions.features.shape[1] if predictions.features is not None and needs_features([part]) else 0


@torch.enable_grad()
def fit_calibrator(part: Part, splits: Sequence[Predictions], seed: int, device: torch.device) -> Calibrator:
    """Calibrators that read features are networks and run on the device; the rest stay on the CPU."""
    width = feature_width(part, splits[0])
    with seeded(seed, part.name):
        calibrator = Calibrator.named(part.name)(splits[0].logits.shape[1], width, **part.options)
        if width:
            calibrator.to(device).fit_splits([split.to(device) for split in splits])
        else:
            calibrator.fit_splits([replace(split, features=None) for split in splits])
    return calibrator.eval()


def fit_together(part: Part, evidence: Sequence[Predictions], seed: int, device: torch.device) -> list[Calibrator]:
    """What ``fit_calibrator`` gives for each of several models on the same rows, by a calibrator that ``packs``."""
    calibrators: list[Calibrator] = []
    while rest := evidence[len(calibrators) :]:
        with seeded(seed, part.name):
            first = Calibrator.named(part.name)(rest[0].logits.shape[1], feature_width(part, rest[0]), **part.options)
            own = rest[: max(1, _PACK_BYTES // sum(weight.nbytes for weight in first.parameters()))]
            pack = deepcopy(first)
            for weight in pack.parameters():
                weight.data = weight.data.expand(len(own), *weight.shape).clone()
            features = torch.stack([model.features for model in own if model.features is not None])
            pack.to(device).fit(torch.stack([model.logits for model in own]), own[0].labels, features)
        for number in range(len(own)):
            calibrators.append(calibrator := deepcopy(first).to(device).eval())
            calibrator.load_state_dict({name: weight[number] for name, weight in pack.named_parameters()}, strict=False)
    return calibrators


def absent_classes(evidence: Predictions, classes: Sequence[str]) -> list[str]:
    counts = evidence.labels.bincount(minlength=len(classes)).tolist()
    return [name for name, count in zip(classes, counts, strict=True) if not count]


def doubt(kind: type[Calibrator], evidence: Predictions, classes: Sequence[str]) -> str | None:
    """The reason that a calibrator fitted on these predictions must not be chosen, if there is one."""
    if not kind.learns:
        return None
    absent = absent_classes(evidence, classes)
    if len(absent) == len(classes) - 1:
        return "the calibration examples are all of one class"
    if absent and not kind.keeps_predictions:
        return f"it could learn never to predict {listed(absent)}, of which there is no calibration example"
    if (evidence.logits.argmax(1) == evidence.labels).all():
        examples = counted(len(evidence.labels), "calibration example")
        return f"the model is right on all {examples}, so a fit would make it certain of everything"
    return None
