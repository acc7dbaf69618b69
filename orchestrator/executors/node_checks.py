"""What ``peacock check`` tries on each node. Each check returns what it saw, or raises."""

import copy
import socket
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from orchestrator.executors.base import Context
from orchestrator.executors.node import load_inputs
from orchestrator.store.folder import open_store
from trainables.criterion.loss import PeacockLoss
from trainables.errors import InputError
from trainables.support import distributed
from trainables.support.hardware import check_compiler, device_name, why_no_gpu
from trainables.support.seeding import seeded

_CLASSES = 10
_FLOAT32_GAP = 0.02
"""Of a gradient's length. Convolutions on a GPU keep ten bits of their inputs by default."""
_BFLOAT16_GAP = 0.25


@dataclass(frozen=True)
class Finding:
    name: str
    works: bool
    detail: str


def attempt(name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(name, True, check())
    except Exception as error:
        reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return Finding(name, False, " ".join(reason.split())[:300])


def check_this_node(context: Context, token: str, wants_gpu: bool, gpus: int) -> list[Finding]:
    """``token`` is the name of a file that the driver has put in the storage."""
    gpus = gpus if wants_gpu else 0
    findings = [attempt("device", partial(_device, gpus))]
    usable = [torch.device("cuda", index) for index in range(gpus)] if findings[0].works else []
    for device in usable:
        findings.append(attempt(f"a step on {device}", partial(_agreement, device, torch.float32, _FLOAT32_GAP)))
    device = usable[0] if usable else torch.device("cpu")
    findings.append(attempt("mixed precision", partial(_agreement, device, torch.bfloat16, _BFLOAT16_GAP)))
    findings.append(attempt("storage", partial(_storage, context.url, token)))
    findings.append(attempt("data", partial(_data, context)))
    if context.compiled:
        findings.append(attempt("compiler", _compiler))
    return findings


def check_all_reduce(device: torch.device) -> None:
    mean = float(distributed.mean(torch.tensor(float(distributed.rank()), device=device)))
    if abs(mean - (distributed.world_size() - 1) / 2) > 1e-4:
        raise InputError(f"The mean of {distributed.world_size()} ranks came out as {mean} on {socket.gethostname()}.")


def _device(gpus: int) -> str:
    if not gpus:
        return "cpu"
    if not torch.cuda.is_available():
        raise InputError(why_no_gpu())
    return ", ".join(device_name(torch.device("cuda", index)) for index in range(gpus))


def _agreement(device: torch.device, dtype: torch.dtype, tolerance: float) -> str:
    """Peacock's gradient on a small network, beside the CPU's in float32."""
    with seeded(0, "check"):
        layers = [nn.Conv2d(3, 16, 3, 2), nn.BatchNorm2d(16), nn.GELU(), nn.Flatten(), nn.Linear(16 * 49, _CLASSES)]
        model, images, labels = nn.Sequential(*layers), torch.randn(64, 3, 16, 16), torch.randint(_CLASSES, (64,))

    def gradient(place: torch.device, precision: torch.dtype) -> Tensor:
        network = copy.deepcopy(model).to(place)
        with torch.autocast(place.type, torch.bfloat16, precision == torch.bfloat16):
            loss = PeacockLoss([1] * _CLASSES)(network, images.to(place), labels.to(place))
        return torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(network.parameters()))]).cpu()

    expected = gradient(torch.device("cpu"), torch.float32)
    gap = float((gradient(device, dtype) - expected).norm() / expected.norm())
    detail = f"its gradient is {gap:.2%} from the CPU's in float32"
    if not gap <= tolerance:
        raise InputError(f"{detail}, over the limit of {tolerance:.0%}. Try another driver or GPU.")
    return detail


def _storage(url: str, token: str) -> str:
    store = open_store(url)
    if store.read(token) is None:
        raise InputError(f"This node does not see {url}. Use a shared folder or an s3:// address for --out.")
    store.write(name := f"{token}-{uuid.uuid4().hex}", b"")
    store.delete(name)
    return f"reads and writes {url}"


def _data(context: Context) -> str:
    context.load_code()
    return f"{load_inputs(context).info.sizes['train']:,} training examples, the same as the driver's"


def _compiler() -> str:
    check_compiler()
    return "a C++ compiler and Python.h"
