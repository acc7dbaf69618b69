"""ECE and classwise ECE from float32 logits, beside torchmetrics and netcal, on one thread.

Neither has a classwise ECE, so torchmetrics' binary ECE is averaged over the classes.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from benchmarks.timing import compare, in_turns, peak_gigabytes, show
from trainables import evaluate
from trainables.metrics.bins import BINS
from trainables.support.lazy import require

SHAPES = ((1_000_000, 10), (50_000, 1000))


def predictions(rows: int, classes: int) -> tuple[Tensor, Tensor]:
    """Those of an overconfident model that is right about three times in four."""
    torch.manual_seed(0)
    logits = torch.randn(rows, classes)
    labels = torch.randint(classes, (rows,))
    logits[torch.arange(rows), labels] += math.sqrt(2 * math.log(classes)) + 0.2
    return logits.mul_(4), labels


def rivals(logits: Tensor, labels: Tensor) -> dict[str, dict[str, Callable[[], float]]]:
    theirs = require("torchmetrics.functional.classification", "bench")
    netcal = require("netcal.metrics", "bench")
    classes = logits.shape[1]

    def by_class() -> float:
        columns = enumerate(logits.softmax(1).T.contiguous())
        return sum(theirs.binary_calibration_error(p, labels == k, BINS, validate_args=False) for k, p in columns)

    return {
        "ece": {
            "torchmetrics": partial(
                theirs.multiclass_calibration_error, logits, labels, classes, BINS, validate_args=False
            ),
            "netcal": lambda: netcal.ECE(BINS).measure(logits.softmax(1).numpy(), labels.numpy()),
        },
        "sce": {"torchmetrics by class": lambda: by_class() / classes},
    }


def main() -> None:
    torch.set_num_threads(1)
    for shape in SHAPES:  # before the other libraries are loaded
        evaluate(*predictions(*shape))
    show("Peak memory of all metrics, with PyTorch and the logits", peak_gigabytes(), "GB", at_most=2)
    for shape in SHAPES:
        logits, labels = predictions(*shape)
        for metric, others in rivals(logits, labels).items():
            ours = partial(evaluate, logits, labels, only=metric)
            seconds = in_turns({"ours": ours, **others}, 5)
            for name, other in others.items():
                if not math.isclose(other(), ours()[metric], rel_tol=0.02):
                    raise SystemExit(f"{name} gives {other()} for {metric}, and Peacock {ours()[metric]}.")
                label = f"{metric} on {shape[0]:,} x {shape[1]:,}, Peacock / {name}"
                compare(label, seconds["ours"], seconds[name], at_most=1)


if __name__ == "__main__":
    main()
