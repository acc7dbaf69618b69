"""Times packs against single trials, for the limits in orchestrator/run/memory.py. ``benchmarks.gpu`` runs it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from statistics import mean, median
from typing import Any

import torch

from benchmarks.timing import in_turns, show
from trainables import Network, Split
from trainables.criterion.composition import compose
from trainables.criterion.recipe import TRAINING_COMPONENTS
from trainables.data.base import Data
from trainables.data.info import DataInfo
from trainables.learners.network import NetworkLearner, Training
from trainables.learners.training.pack import Pack, step_bytes
from trainables.parts.part import Part
from trainables.support.hardware import worker_device

ROUNDS = 3
SUBSETS = [names for size in range(7) for names in combinations(TRAINING_COMPONENTS, size)]
MIXING = [names for names in SUBSETS if "rankmixup" in names]
"""The half of the subsets that can share one pack."""


@dataclass(frozen=True)
class Problem:
    """A network and the shape of its data, as in one of the presets."""

    network: str
    options: dict[str, Any]
    shape: tuple[int, ...]
    classes: int
    steps: int
    training: dict[str, Any] = field(default_factory=dict)

    def learner(self, components: Sequence[str], weighter: str = "attention", **options: Any) -> NetworkLearner:
        return NetworkLearner(
            model=Part.of(Network.named(self.network), self.options),
            training=Training(lr=0.01, **self.training),
            recipe=compose(components, weighter, options),
        )

    def data(self, device: torch.device, folds: int = 0) -> Data:
        """With as many rows in each held-out split as in one batch."""
        batch = Training(**self.training).batch_size
        count = (self.steps + 2) * batch
        random = torch.Generator().manual_seed(0)
        labels = torch.randint(self.classes, (count,), generator=random)
        rows = torch.randn(count, *self.shape, generator=random)
        kind: dict[str, Any] = {"kind": "features"}
        if len(self.shape) == 3:
            rows = (40 * rows + 128).clamp(0, 255).byte()
            kind = {"mean": (0.5,) * 3, "std": (0.25,) * 3}
        calib, val, train = torch.arange(count).tensor_split([batch, 2 * batch])
        places = {"train": train, "calib": calib, "val": val}
        if folds:
            places["calib"], places["val"] = train.tensor_split(2)
        info = DataInfo(
            fingerprint="",
            classes=tuple(map(str, range(self.classes))),
            class_counts=(1,) * self.classes,
            shape=self.shape,
            sizes={name: len(own) for name, own in places.items()},
            folds=folds,
            **kind,
        )
        return Data(info, {name: Split(rows[own], labels[own], own) for name, own in places.items()}).resident_on(
            device
        )


ADAM = {"optimizer": "adam"}
AUGMENTED = {"flip": True, "crop_padding": 4}
PROBLEMS = {
    "linear head": Problem("head", {}, (768,), 7, 6, ADAM | {"batch_size": 256}),
    "table's MLP": Problem("head", {"widths": [64], "dropout": 0.1}, (200,), 2, 20, ADAM | {"batch_size": 40}),
    "small CNN at 16 pixels": Problem("small-cnn", {}, (16, 16, 3), 10, 10, AUGMENTED),
    "small CNN at 32 pixels": Problem("small-cnn", {}, (32, 32, 3), 10, 10, AUGMENTED),
}


def time_packs(gpus: int) -> None:
    """Whole epochs, with the scoring that follows each."""
    device = worker_device(1, gpus)
    sizes = (4, 16, 32, 128, 512) if gpus else (4, 16, 64)
    most_bytes = torch.cuda.mem_get_info()[0] / 4 if gpus else 1.5e8
    for name, problem in PROBLEMS.items():
        data = problem.data(device)
        step = step_bytes(problem.learner(TRAINING_COMPONENTS), data)
        if fitting := [size for size in sizes if size * step <= most_bytes]:
            singles = {str(own): problem.learner(own).start(data, 0, device).run_epoch for own in _sample(4)}
            alone = mean(map(median, in_turns(singles, ROUNDS).values()))
            show(f"{name}, whose step takes {step / 1e6:.2g} MB, alone", 1000 * alone, "ms an epoch")
        for size in fitting:
            seconds, memory = _pack_epoch(problem, data, size, device)
            show(f"  a pack of {size} ({size * step / 1e6:.0f} MB expected{memory})", size * alone / seconds, "times")


def _pack_epoch(problem: Problem, data: Data, size: int, device: torch.device) -> tuple[float, str]:
    """Its seconds, and on a GPU its memory in words."""
    learners = [problem.learner(names) for names in _sample(size)]
    pack = Pack(learners, range(size // len(learners)), data, device)
    pack.run_epoch()  # cuDNN tries its algorithms
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    seconds = median(in_turns({"pack": pack.run_epoch}, ROUNDS, warm_up=0)["pack"])
    return seconds, f", {torch.cuda.max_memory_allocated() / 1e6:.0f} MB taken" if device.type == "cuda" else ""


def _sample(count: int) -> list[tuple[str, ...]]:
    """Small and large subsets alike, and at most all of them."""
    stride = max(1, len(MIXING) // count)
    return MIXING[stride // 2 :: stride]
