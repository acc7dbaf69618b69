"""Checks and times the GPU path, on random images: python -m benchmarks.gpu

It runs from the checkout with nothing installed but torch, torchvision and pydantic.
"""

import argparse
import multiprocessing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Barrier
from typing import Any

import torch

from benchmarks import synthetic
from benchmarks.timing import compare, in_turns, show, timed
from trainables import Weighter
from trainables.learners.training.trainer import Trainer
from trainables.support.hardware import worker_device

SHARING = 4
ROUNDS = 7


def epoch(network: str, steps: int, gpus: int, weighter: str | None, resident: bool = True, **options: Any) -> Callable:
    """Each call trains for an epoch, with crops and flips, and waits for the device."""
    device = worker_device(1, gpus)
    train = synthetic.images(128 * steps, device if resident else torch.device("cpu"))
    trainer = synthetic.trainer(network, weighter, train, device, flip=True, crop_padding=4, **options)

    def run(guarded: bool = False) -> None:
        batches = trainer.steps()
        trainer.step(next(batches))  # the epoch's order is sent to the device first
        with forbid_waiting(trainer, guarded):
            for step in batches:
                trainer.step(step)
        torch.get_device_module(device).synchronize()

    return run


@contextmanager
def forbid_waiting(trainer: Trainer, active: bool) -> Iterator[None]:
    """PyTorch then raises at any call that makes the host wait for the GPU."""
    if not active:
        yield
        return
    with torch.cuda.device(trainer.device):
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")


def check_waiting(gpus: int) -> None:
    for weighter in Weighter.registered():
        run = epoch("small CNN", 4, gpus, weighter, precision="bfloat16")
        run()
        try:
            run(guarded=True)
            print(f"  {weighter}: no step waits for the GPU")
        except RuntimeError as error:
            print(f"  {weighter}: MISSED, a step waits for the GPU ({error})")


def time_network(network: str, steps: int, gpus: int) -> None:
    mixed = {"precision": "bfloat16"}
    epochs = {
        "cross-entropy": epoch(network, steps, gpus, None, **mixed),
        "Peacock": epoch(network, steps, gpus, "attention", **mixed),
        "in float32": epoch(network, steps, gpus, "attention"),
        "with the data on the host": epoch(network, steps, gpus, "attention", resident=False, **mixed),
        "compiled": epoch(network, steps, gpus, "attention", compiled=True, **mixed),
    }
    first = timed(epochs["compiled"])
    second = timed(epoch(network, steps, gpus, "equal", compiled=True, **mixed))
    compare(f"{network}, first compiled epoch of an actor's first trial / of its second", [first], [second])
    seconds = in_turns(epochs, ROUNDS)
    compare(f"{network}, Peacock / cross-entropy, in bfloat16", seconds["Peacock"], seconds["cross-entropy"])
    for name in list(epochs)[2:]:
        compare(f"{network}, Peacock {name} / Peacock", seconds[name], seconds["Peacock"])


def _share(barrier: Barrier, steps: int, gpus: int) -> float:
    run = epoch("small CNN", steps, gpus, "attention")
    run()
    barrier.wait()
    return sum(timed(run) for _ in range(ROUNDS))


def time_sharing(steps: int, gpus: int) -> None:
    context = multiprocessing.get_context("spawn")
    rates = []
    for trials in (1, SHARING):
        with context.Manager() as manager, context.Pool(trials) as pool:
            rates.append(trials / max(pool.starmap(_share, [(manager.Barrier(trials), steps, gpus)] * trials, 1)))
    show(f"small CNN, throughput of {SHARING} trials on one device / of one", rates[1] / rates[0], "times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="try it without a GPU, on the small CNN alone")
    gpus = int(not parser.parse_args().cpu)
    if gpus and not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU here. Add --cpu to try the benchmark without one.")
    print(torch.cuda.get_device_name() if gpus else "CPU")
    steps = 50 if gpus else 10
    if gpus:
        check_waiting(gpus)
    for network in synthetic.NETWORKS if gpus else ["small CNN"]:
        time_network(network, steps, gpus)
    time_sharing(steps, gpus)


if __name__ == "__main__":
    main()
