"""Trainers on random images of CIFAR-10's shape."""

from collections.abc import Callable
from itertools import count
from typing import Any

import torch

from trainables import Network, Split
from trainables.criterion.composition import compose
from trainables.criterion.recipe import PEACOCK
from trainables.data.base import Data
from trainables.data.info import DataInfo
from trainables.learners.network import NetworkLearner, Training
from trainables.learners.training.trainer import Trainer
from trainables.parts.part import Part

NETWORKS = {"small CNN": "small-cnn", "ResNet-18": "torchvision"}
INFO = DataInfo(
    fingerprint="",
    classes=tuple("0123456789"),
    class_counts=(1,) * 10,
    shape=(32, 32, 3),
    mean=(0.5,) * 3,
    std=(0.25,) * 3,
    sizes={},
)


def images(size: int, device: torch.device) -> Split:
    random = torch.Generator().manual_seed(0)
    pixels = torch.randint(256, (size, *INFO.shape), generator=random, dtype=torch.uint8)
    return Split(pixels.to(device), torch.randint(10, (size,), generator=random))


def trainer(
    network: str, weighter: str | None, train: Split, device: torch.device, compiled: bool = False, **training: Any
) -> Trainer:
    """Peacock under ``weighter``, or cross-entropy under ``None``."""
    learner = NetworkLearner(
        model=Part.of(Network.named(NETWORKS[network]), {}),
        training=Training(lr=0.01, **training),
        recipe=compose(PEACOCK if weighter else [], weighter or "equal", {}),
    )
    return Trainer(learner, Data(INFO, {"train": train}), 0, device, compiled=compiled)


def stepper(trainer: Trainer) -> Callable[[], None]:
    """Each call is one step, on batches that were made beforehand."""
    batches = list(trainer.steps())
    turns = count()
    return lambda: trainer.step(batches[next(turns) % len(batches)])
