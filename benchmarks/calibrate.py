"""``peacock calibrate`` from start to exit, beside probmetrics, with both cores free and with one busy.

probmetrics fits one calibrator, its default temperature. Peacock fits each one that suits the size three times, to
choose on held-out rows, and computes every metric.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np

from benchmarks.metrics import predictions
from benchmarks.timing import compare, run_module, show
from trainables.support.lazy import require

SECONDS_ALLOWED = {(100_000, 10): 10, (50_000, 1000): 60}
ROUNDS = 3


def with_probmetrics(path: str) -> None:
    import torch

    calibrators = require("probmetrics.calibrators", "bench")
    distributions = require("probmetrics.distributions", "bench")
    arrays = {name: torch.from_numpy(array) for name, array in np.load(path).items()}
    calibrator = calibrators.get_calibrator("temp-scaling")
    calibrator.fit_torch(distributions.CategoricalLogits(arrays["val_logits"]), arrays["val_labels"])
    calibrator.predict_proba_torch(distributions.CategoricalLogits(arrays["test_logits"])).get_probs()


@contextmanager
def one_core_busy() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def main() -> None:
    for (rows, classes), allowed in SECONDS_ALLOWED.items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.npz")
            logits, labels = (values.numpy() for values in predictions(2 * rows, classes))
            arrays = {"val_logits": logits[:rows], "val_labels": labels[:rows]}
            np.savez(path, **arrays, test_logits=logits[rows:], test_labels=labels[rows:])
            command = "orchestrator", "calibrate", path, f"--out={folder}/calibrator"
            for state, cores in {"idle": nullcontext, "one core busy": one_core_busy}.items():
                with cores():
                    turns = [(run_module(*command), run_module("benchmarks.calibrate", path)) for _ in range(ROUNDS)]
                ours, theirs = zip(*turns, strict=True)
                label = f"{rows:,} x {classes:,}, {state}"
                compare(f"{label}, Peacock / probmetrics", [r.seconds for r in ours], [r.seconds for r in theirs])
                show(f"{label}, slowest round", max(ran.seconds for ran in ours), "s", at_most=allowed)
                show(f"{label}, peak memory", max(ran.peak_gigabytes for ran in ours), "GB", at_most=3)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        with_probmetrics(sys.argv[1])
    else:
        main()
