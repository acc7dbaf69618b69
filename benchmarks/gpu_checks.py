"""Checks that the GPU trains as the CPU does, and that no step waits for it. ``benchmarks.gpu`` runs it."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.gpu_packs import AUGMENTED, MIXING, SUBSETS, Problem
from trainables import Weighter
from trainables.criterion.recipe import PEACOCK
from trainables.data.base import Data
from trainables.learners.network import NetworkLearner
from trainables.learners.training.pack import Pack, pack_kind
from trainables.learners.training.trainer import Trainer
from trainables.losses.base import Loss
from trainables.support.hardware import worker_device

CPU = torch.device("cpu")
TOLERANCE = 1e-3
EPOCHS = 2
"""The second uses what a loss has learned on ``calib``."""
SEEDS = (0, 1)
SMALL = {"batch_size": 16, "epochs": EPOCHS}
MLP = Problem("head", {"widths": [16]}, (12,), 10, 2, SMALL)
TABLE = Problem("head", {"widths": [16], "dropout": 0.1}, (12,), 2, 2, SMALL | {"clip_norm": 1, "ema": True})
CNN = Problem("small-cnn", {"widths": [8, 8]}, (8, 8, 3), 10, 2, SMALL | AUGMENTED)
MARGINS = {"acls": {"margin": 0.1}}
"""So that the small logits of a new network reach them."""


@dataclass(frozen=True)
class Case:
    name: str
    problem: Problem
    learners: Sequence[NetworkLearner]
    """Several are trained as a pack."""
    folds: int = 0

    @property
    def seeds(self) -> Sequence[int]:
        return SEEDS if len(self.learners) > 1 else SEEDS[:1]

    def start(self, data: Data, device: torch.device) -> Trainer | Pack:
        if len(self.learners) == 1:
            return self.learners[0].start(data, self.seeds[0], device)
        return Pack(self.learners, self.seeds, data, device)


def cases() -> Iterator[Case]:
    """Single trials have no dropout, whose masks differ between devices."""
    alone = {name: MLP.learner([name], **MARGINS) for name in Loss.registered()}
    alone |= {"cross-entropy": MLP.learner([])}
    alone |= {f"Peacock under {name}": MLP.learner(PEACOCK, name) for name in Weighter.registered()}
    yield from (Case(name, MLP, [learner]) for name, learner in alone.items())
    yield Case("Peacock on the small CNN", CNN, [CNN.learner(PEACOCK)])

    info = MLP.data(CPU).info
    by_kind: dict[object, list[NetworkLearner]] = {}
    for learner in dict.fromkeys([*alone.values(), *(MLP.learner(names, **MARGINS) for names in SUBSETS)]):
        by_kind.setdefault(pack_kind(learner, info), []).append(learner)
    yield from (Case(f"a pack of {len(own)} recipes", MLP, own) for kind, own in by_kind.items() if kind)
    yield Case("a pack with dropout, clipping, averaging and folds", TABLE, [*map(TABLE.learner, MIXING[::8])], folds=3)
    yield Case("a pack of small CNNs", CNN, [*map(CNN.learner, MIXING[::8])])


def check_agreement(gpus: int) -> str | None:
    """How far each trial's change of weights on the device is from its change when it trains alone on the CPU."""
    device = worker_device(1, gpus)
    if not gpus:
        print("  Without a GPU, only the packs can differ.")
    missed = []
    for case in cases():
        gap = _gap(case, device)
        print(f"  {case.name}: {gap:.1e}{'' if gap <= TOLERANCE else ', MISSED'}", flush=True)
        missed += [] if gap <= TOLERANCE else [case.name]
    return f"Further than {TOLERANCE} from the CPU: {'; '.join(missed)}." if missed else None


@torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
def _gap(case: Case, device: torch.device) -> float:
    trained = case.start(case.problem.data(device, case.folds), device)
    for _ in range(EPOCHS):
        trained.run_epoch()
    data = case.problem.data(CPU, case.folds)
    gaps = []
    for learner in case.learners:
        for seed in case.seeds:
            reference = learner.start(data, seed, CPU)
            initial = _weights(reference)
            for _ in range(EPOCHS):
                reference.run_epoch()
            own = trained.trainer(learner, seed) if isinstance(trained, Pack) else trained
            gaps.append((_weights(own) - _weights(reference)).norm() / (_weights(reference) - initial).norm())
    return float(torch.stack(gaps).max())


def _weights(trainer: Trainer) -> Tensor:
    return torch.cat([weight.detach().flatten().cpu() for model in trainer.models for weight in model.parameters()])


def check_waiting(gpus: int) -> str | None:
    """An epoch waits for the GPU when it starts and when it scores. With more steps it must wait no more often."""
    device = worker_device(1, gpus)
    mixed = replace(CNN, training=CNN.training | {"precision": "bfloat16"})
    in_bfloat16 = [Case(f"{name} in bfloat16", mixed, [mixed.learner(PEACOCK, name)]) for name in Weighter.registered()]
    missed = []
    for case in (*cases(), *in_bfloat16):
        short, long = (replace(case.problem, steps=steps).data(device) for steps in (2, 4))
        case.start(short, device).run_epoch()  # what is done once in a process does not count
        few, many = (_waits(case.start(data, device).run_epoch, gpus) for data in (short, long))
        if lines := many - few:
            print(f"  {case.name}: MISSED, a step waits for the GPU at {', '.join(lines)}", flush=True)
            missed.append(case.name)
        elif gpus and not few:
            return "PyTorch reported no waiting at all, not even for the scores, so nothing was checked."
    if not missed:
        print("  No step waits for the GPU." if gpus else "  Every case ran. Without a GPU, none can wait.")
    return f"Steps wait for the GPU: {'; '.join(missed)}." if missed else None


def _waits(action: Callable[[], object], gpus: int) -> Counter[str]:
    """How often each line of source made the host wait."""
    with warnings.catch_warnings(record=True, action="always") as caught, _warning_of_waits(gpus):
        action()
    waits = (own for own in caught if "synchronizing CUDA operation" in str(own.message))
    return Counter(f"{Path(*Path(own.filename).parts[-2:])}:{own.lineno}" for own in waits)


@contextmanager
def _warning_of_waits(gpus: int) -> Iterator[None]:
    if gpus:
        torch.cuda.set_sync_debug_mode("warn")
    yield
    if gpus:
        torch.cuda.set_sync_debug_mode("default")
