"""The validation and test predictions that ``peacock calibrate`` works from."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from trainables.data.base import Split
from trainables.data.layouts.arrays import load_arrays
from trainables.data.layouts.listing import LayoutOptions
from trainables.data.layouts.paths import read_listing
from trainables.data.splitting import carve
from trainables.errors import InputError
from trainables.metrics import checked
from trainables.seeding import generator
from trainables.shipping.bundle import LoadedModel
from trainables.shipping.manifest import Manifest
from trainables.training.trainer import Predictions

_TEST_SHARE, _BATCH_SIZE = 0.3, 64


@dataclass(frozen=True)
class Evidence:
    classes: tuple[str, ...]
    val: Predictions
    test: Predictions
    notes: list[str] = field(default_factory=list)


def from_logits(path: Path) -> Evidence:
    arrays = load_arrays(path)
    needed = [f"{split}_{name}" for split in ("val", "test") for name in ("logits", "labels")]
    if missing := [name for name in needed if name not in arrays]:
        raise InputError(f"{path} lacks {', '.join(missing)}; it holds {', '.join(arrays) or 'nothing'}. Add them.")
    val, test = (_predictions(arrays, split, path) for split in ("val", "test"))
    widths = [(p.logits.shape[1], None if p.features is None else p.features.shape[1]) for p in (val, test)]
    if widths[0] != widths[1]:
        raise InputError(f"In {path}, val and test need the same classes and features, but have {widths}.")
    classes = tuple(arrays["classes"].astype(str).flat) if "classes" in arrays else tuple(map(str, range(widths[0][0])))
    if len(classes) != widths[0][0]:
        raise InputError(f"{path} names {len(classes)} classes for {widths[0][0]} columns of logits.")
    return Evidence(tuple(map(str, classes)), val, test)


def as_logits(values: np.ndarray, where: str) -> Tensor:
    """Refuses probabilities, which would be calibrated without complaint and wrongly."""
    if values.dtype.kind not in "iuf":
        raise InputError(f"{where} must hold numbers, not {values.dtype}.")
    if values.ndim == 2 and values.size and values.min() >= 0 and np.allclose(values.sum(1), 1, atol=1e-3):
        raise InputError(f"{where} holds probabilities. Save logits, or numpy.log(probabilities + 1e-12).")
    return torch.from_numpy(values.astype(np.float32)).clamp(min=-1e4)  # log(0) has no usable gradient


def from_data(
    manifest: Manifest, model: LoadedModel | None, path: Path, options: LayoutOptions, with_features: bool
) -> Evidence:
    """The model's predictions on new labelled data. Rows marked test, or else a share of all, are kept for scoring."""
    info = manifest.inputs
    if model is None or info is None:
        raise InputError("This bundle holds no model. Run `peacock calibrate` on a file of new logits instead.")
    if info.pixels:
        raise InputError("A segmentation bundle cannot be recalibrated from --data. Save pixels' logits as an .npz.")
    listing = read_listing(path, options)
    if (listing.kind == "texts") != (info.kind == "texts"):
        raise InputError(f"{path} holds {listing.kind}, but the model reads {info.kind}. Check --data.")
    split = listing.labelled(manifest.classes, info.shape)
    outputs = model.run(listing.items, _BATCH_SIZE, with_features or manifest.features > 0)
    chunks = zip(outputs, split.labels.split(_BATCH_SIZE), strict=True)
    whole = Predictions.join(Predictions(logits, labels, features) for (logits, features), labels in chunks)
    is_test = torch.tensor([name == "test" for name in listing.splits], dtype=torch.bool)
    if is_test.any() and not is_test.all():
        return Evidence(manifest.classes, whole.rows(~is_test), whole.rows(is_test))
    parts = carve(Split(whole.logits, split.labels, split.groups), {"test": _TEST_SHARE, "val": None}, generator("new"))
    if not len(parts["test"]):
        raise InputError(f"{path} has too few examples or groups to keep some for scoring. Add more.")
    note = f"{path} marks no test split, so {len(parts['test'])} of its examples are kept for scoring."
    return Evidence(manifest.classes, whole.rows(parts["val"]), whole.rows(parts["test"]), [note])


def _predictions(arrays: dict[str, np.ndarray], split: str, path: Path) -> Predictions:
    labels, features = arrays[f"{split}_labels"], arrays.get(f"{split}_features")
    if labels.dtype.kind not in "biuf":
        raise InputError(f"{split}_labels in {path} must be class indices, not {labels.dtype}.")
    logits = as_logits(arrays[f"{split}_logits"], f"{split}_logits in {path}")
    try:
        logits, targets = checked(logits, (labels[:, 0] if labels.shape[1:] == (1,) else labels).astype(np.float64))
    except InputError as error:
        raise InputError(f"The {split} arrays in {path}: {error}") from None
    if features is None:
        return Predictions(logits, targets, None)
    if features.dtype.kind not in "iuf" or features.shape[:-1] != targets.shape or not np.isfinite(features).all():
        raise InputError(f"{split}_features in {path} must be {len(targets)} rows of finite numbers.")
    return Predictions(logits, targets, torch.from_numpy(features.astype(np.float32)))
