"""Times the training of convolutional networks, on random images. ``benchmarks.gpu`` runs it."""

import multiprocessing
from collections.abc import Callable
from threading import Barrier
from typing import Any

import torch

from benchmarks import synthetic
from benchmarks.timing import compare, in_turns, show, timed
from trainables.support.hardware import worker_device

BATCH_SIZE = 128
SHARING = 4
ROUNDS = 5


def epoch(network: str, steps: int, gpus: int, weighter: str | None, resident: bool = True, **options: Any) -> Callable:
    """Each call trains for an epoch, with crops and flips, and waits for the device."""
    device = worker_device(1, gpus)
    train = synthetic.images(_rows(steps, gpus), device if resident else torch.device("cpu"))
    options |= {"batch_size": _rows(1, gpus), "flip": True, "crop_padding": 4}
    trainer = synthetic.trainer(network, weighter, train, device, **options)

    def run() -> None:
        for step in trainer.steps():
            trainer.step(step)
        torch.get_device_module(device).synchronize()

    return run


def time_networks(gpus: int) -> None:
    steps = _steps(gpus)
    for network in synthetic.NETWORKS:
        epochs = {
            "cross-entropy": epoch(network, steps, gpus, None),
            "Peacock": epoch(network, steps, gpus, "attention"),
            "with the data on the host": epoch(network, steps, gpus, "attention", resident=False),
        }
        if gpus:  # most processors emulate it, very slowly
            epochs["in bfloat16"] = epoch(network, steps, gpus, "attention", precision="bfloat16")
        seconds = in_turns(epochs, ROUNDS)
        show(f"{network}, Peacock", _rows(steps, gpus) / min(seconds["Peacock"]), "images a second")
        compare(f"{network}, Peacock / cross-entropy", seconds["Peacock"], seconds["cross-entropy"])
        for name in list(epochs)[2:]:
            compare(f"{network}, Peacock {name} / Peacock", seconds[name], seconds["Peacock"])


def time_compiling(gpus: int) -> None:
    steps = _steps(gpus)
    precision = "bfloat16" if gpus else "float32"
    for network in reversed(synthetic.NETWORKS) if gpus else ["small CNN"]:
        eager, compiled, second = (
            epoch(network, steps, gpus, weighter, compiled=is_compiled, precision=precision)
            for weighter, is_compiled in (("attention", False), ("attention", True), ("equal", True))
        )
        label = f"{network}, first compiled epoch of an actor's first trial / of its second"
        compare(label, [timed(compiled)], [timed(second)])
        seconds = in_turns({"compiled": compiled, "eager": eager}, ROUNDS)
        compare(f"{network}, compiled / eager, in {precision}", *seconds.values())


def time_sharing(gpus: int) -> None:
    context = multiprocessing.get_context("spawn")
    most = SHARING if gpus else 2
    rates = []
    for trials in (1, most):
        with context.Manager() as manager, context.Pool(trials) as pool:
            rates.append(trials / max(pool.starmap(_share, [(manager.Barrier(trials), gpus)] * trials, 1)))
    show(f"small CNN, throughput of {most} trials on one device / of one", rates[1] / rates[0], "times")


def _share(barrier: Barrier, gpus: int) -> float:
    run = epoch("small CNN", _steps(gpus), gpus, "attention")
    run()
    barrier.wait()
    return sum(timed(run) for _ in range(ROUNDS))


def _steps(gpus: int) -> int:
    return 50 if gpus else 2


def _rows(steps: int, gpus: int) -> int:
    return steps * (BATCH_SIZE if gpus else 8)
