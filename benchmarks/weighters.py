"""Each weighter's training time as a multiple of cross-entropy's, on the small CNN and one thread.

The methods take turns step by step, so that a noisy machine slows all of them alike.
Run: python benchmarks/weighters.py
"""

import time
from statistics import median

import torch

from trainables import Network, Weighter
from trainables.composition import compose
from trainables.data.base import Data
from trainables.data.info import DataInfo
from trainables.part import Part
from trainables.recipe import PEACOCK
from trainables.training.batches import Step
from trainables.training.spec import Training, TrialSpec
from trainables.training.trainer import Trainer

WARM_UP, ROUNDS = 10, 150


def main() -> None:
    torch.set_num_threads(1)
    info = DataInfo(
        fingerprint="",
        classes=tuple("0123456789"),
        class_counts=(1,) * 10,
        shape=(32, 32, 3),
        mean=(0.5,) * 3,
        std=(0.25,) * 3,
        sizes={},
    )
    model = Part.of(Network.named("small-cnn"), {})
    recipes = {"ce": compose([], "equal", {})} | {name: compose(PEACOCK, name, {}) for name in Weighter.registered()}
    specs = {
        name: TrialSpec(data="", model=model, training=Training(), recipe=recipes[name], seed=0) for name in recipes
    }
    trainers = {name: Trainer(spec, Data(info, {}), torch.device("cpu")) for name, spec in specs.items()}
    seconds: dict[str, list[float]] = {name: [] for name in trainers}
    for _ in range(WARM_UP + ROUNDS):
        step = Step(torch.randint(256, (128, *info.shape), dtype=torch.uint8), torch.randint(10, (128,)), [128])
        for name, trainer in trainers.items():
            started = time.perf_counter()
            trainer.step(step)
            seconds[name].append(time.perf_counter() - started)
    for name, times in seconds.items():
        ratio = median(own / plain for own, plain in zip(times[WARM_UP:], seconds["ce"][WARM_UP:], strict=True))
        print(f"{name:10} {1000 * median(times[WARM_UP:]):5.1f} ms a step, {ratio:.2f} times cross-entropy")


if __name__ == "__main__":
    main()
