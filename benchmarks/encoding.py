"""Encoding by the default backbones, on idle cores and beside a busy one: python -m benchmarks.encoding

It then times the other ways to compute the same features, in processor seconds on one thread.
"""

import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from statistics import median

import onnxruntime
import torch
from torch import Tensor, nn

from benchmarks.timing import show, timed
from orchestrator.executors.capacity import this_machine
from trainables.data.info import DataInfo
from trainables.support.hardware import worker_device
from trainables.views.backbone import Backbone
from trainables.views.extraction import Extractor

ROUNDS = 3
ROWS_A_CORE = 32
BATCH_SIZE = 16
COMPARED_ROWS = 8
SPIN = "import os; parent = os.getppid(); print(flush=True)\nwhile os.getppid() == parent: sum(range(100_000))"

Encode = Callable[[Tensor], Tensor]


@contextmanager
def one_core_busy() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", SPIN], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout is not None
            process.stdout.readline()
            yield
        finally:
            process.kill()


def compare_loads(extractor: Extractor, rows: Tensor) -> None:
    ways = {
        "Peacock": partial(extractor, rows),
        "PyTorch's own threads": partial(_sharing_operators, extractor.network, rows),
    }
    idle: dict[str, list[float]] = {name: [] for name in ways}
    busy = deepcopy(idle)
    for _ in range(ROUNDS):
        for name, way in ways.items():
            idle[name].append(timed(way))
            with one_core_busy():
                busy[name].append(timed(way))
    for name in ways:
        speeds = f"{len(rows) / median(busy[name]):.1f} / {len(rows) / median(idle[name]):.1f} inputs a second"
        kept = median(own / loaded for own, loaded in zip(idle[name], busy[name], strict=True))
        label = f"{len(rows)} at a time, {name}, with one core busy / idle ({speeds})"
        show(label, kept, "times", at_least=0.4 if name == "Peacock" else 0)


def compare_alternatives(network: nn.Module, inputs: Tensor) -> None:
    exact = network(inputs)
    for name, convert in {"oneDNN fusion": _fused, "bfloat16": _in_bfloat16, "ONNX Runtime": _in_onnx}.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                encode = convert(network, inputs)
            gap = float((encode(inputs) - exact).norm() / exact.norm())
        except RuntimeError as error:
            print(f"  {name} fails: {str(error).strip().splitlines()[-1]}", flush=True)
            continue
        speed = median(_cost(network, inputs) / _cost(encode, inputs) for _ in range(ROUNDS))
        show(f"{name}, whose features differ by {gap:.0e}, speed / Peacock's", speed, "times")


def _fused(network: nn.Module, inputs: Tensor) -> Encode:
    torch.jit.enable_onednn_fusion(True)
    fused = torch.jit.freeze(torch.jit.trace(network, inputs, check_trace=False).eval())
    fused(inputs)  # the first call only records the shapes
    return fused


def _in_bfloat16(network: nn.Module, inputs: Tensor) -> Encode:
    return torch.autocast("cpu", torch.bfloat16)(network.forward)


def _in_onnx(network: nn.Module, inputs: Tensor) -> Encode:
    program = torch.onnx.export(network, (inputs,), input_names=["inputs"], verbose=False)
    assert program is not None
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString(), options)
    return lambda rows: torch.from_numpy(session.run(None, {"inputs": rows.numpy()})[0])


def _cost(encode: Encode, inputs: Tensor) -> float:
    started = time.process_time()
    encode(inputs)
    return time.process_time() - started


def _as_inputs(rows: Tensor) -> Tensor:
    return rows.permute(0, 3, 1, 2) / 255 if rows.dtype == torch.uint8 else rows


def _sharing_operators(network: nn.Module, rows: Tensor) -> list[Tensor]:
    return [network(_as_inputs(batch)) for batch in rows.split(BATCH_SIZE)]


@torch.no_grad()
def main() -> None:
    cores = int(this_machine().cpus)
    count = ROWS_A_CORE * cores
    torch.manual_seed(0)
    images = torch.randint(256, (count, 160, 160, 3), dtype=torch.uint8)
    texts = torch.randint(1000, 2000, (count, 128)) * (torch.arange(128) < torch.linspace(8, 96, count)[:, None])
    backbones = [
        (Backbone(name="facebook/dinov2-small", image_size=112, pooling="network"), images),
        (Backbone(name="intfloat/e5-small-v2", pooling="plain"), texts),
    ]
    for backbone, rows in backbones:
        kind = "images" if rows is images else "texts"
        info = DataInfo(fingerprint="", kind=kind, classes=(), class_counts=(), shape=rows.shape[1:], sizes={})
        extractor = Extractor(backbone.fetched(print), info, worker_device(cores, gpus=0))
        print(f"{backbone.name}, on {cores} cores", flush=True)
        extractor(rows[:cores])
        compare_loads(extractor, rows)
        compare_loads(extractor, rows[-1:])
        torch.set_num_threads(1)
        compare_alternatives(extractor.network.eval(), _as_inputs(rows[-COMPARED_ROWS:]))


if __name__ == "__main__":
    main()
