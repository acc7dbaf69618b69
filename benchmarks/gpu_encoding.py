"""Times encoding, by networks of the default backbones' shapes with random weights. ``benchmarks.gpu`` runs it."""

import tempfile
from collections.abc import Iterator
from functools import partial
from statistics import median

import torch
from torch import Tensor

from benchmarks.timing import in_turns, show
from trainables.data.info import DataInfo
from trainables.support.hardware import worker_device
from trainables.support.lazy import require
from trainables.views.backbone import Backbone
from trainables.views.extraction import Extractor

COMPARED_ROWS = 4
ROUNDS = 3
TOLERANCE = 1e-4
SHAPE = {"hidden_size": 384, "num_hidden_layers": 12}


def time_encoding(gpus: int) -> str | None:
    device = worker_device(1, gpus)
    missed = []
    for name, backbone, info, rows in _backbones(1024 if gpus else COMPARED_ROWS):
        on_cpu = Extractor(backbone, info, torch.device("cpu"))(rows[:COMPARED_ROWS])
        for precision in ("float32", "bfloat16") if gpus else ("float32",):
            encode = partial(Extractor(backbone.model_copy(update={"precision": precision}), info, device), rows)
            gap = float((encode()[:COMPARED_ROWS] - on_cpu).norm() / on_cpu.norm())
            seconds = median(in_turns({name: encode}, ROUNDS, warm_up=0)[name])
            show(f"{name} in {precision}, {gap:.1e} from the CPU's features", len(rows) / seconds, "inputs a second")
            missed += [name] if precision == "float32" and not gap <= TOLERANCE else []
    return f"Further than {TOLERANCE} from the CPU in float32: {'; '.join(missed)}." if missed else None


def _backbones(count: int) -> Iterator[tuple[str, Backbone, DataInfo, Tensor]]:
    transformers = require("transformers")
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    dinov2 = transformers.Dinov2Config(num_attention_heads=6, image_size=518, **SHAPE)
    e5 = transformers.BertConfig(num_attention_heads=12, intermediate_size=1536, **SHAPE)
    images = torch.randint(256, (count, 160, 160, 3), dtype=torch.uint8)
    texts = torch.randint(1, e5.vocab_size, (count, 128), dtype=torch.int32)
    for name, config, rows in (("DINOv2-small at 112 pixels", dinov2, images), ("E5-small on 128 tokens", e5, texts)):
        kind = "images" if rows is images else "texts"
        info = DataInfo(fingerprint="", kind=kind, classes=(), class_counts=(), shape=rows.shape[1:], sizes={})
        with tempfile.TemporaryDirectory() as folder:
            transformers.AutoModel.from_config(config).save_pretrained(folder)
            yield name, Backbone(name=folder, image_size=112, processor="plain", pooling="network"), info, rows
