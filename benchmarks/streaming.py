"""Time and peak memory of a streamed image folder, and of one ten times as large.

Each size runs in a new process: the check of every file, one epoch, and scoring with all calibrators.
"""

import multiprocessing
import os
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.timing import compare, peak_gigabytes, show
from search_spaces.methods import Catalogue
from search_spaces.presets import read_preset
from search_spaces.settings import Settings
from trainables.contest.calibrating import score
from trainables.data.cache import load_data
from trainables.learners.training.trainer import Trainer

SMALL = 3000
SIDE = 96
CLASSES = 5


def make_folder(root: Path, count: int) -> None:
    random = np.random.default_rng(0)
    for index in range(count):
        (folder := root / str(index % CLASSES)).mkdir(parents=True, exist_ok=True)
        blobs = Image.fromarray(random.integers(256, size=(4, 4, 3), dtype=np.uint8))
        blobs.resize((SIDE, SIDE), Image.Resampling.NEAREST).save(folder / f"{index}.jpg")


def one_trial(root: Path) -> tuple[float, float]:
    """Seconds, and the process's peak resident memory in GB."""
    warnings.filterwarnings("ignore", "The temperature ended on its bound")  # the labels are random
    torch.set_num_threads(1)
    torch.optim.SGD([torch.zeros(1)])  # the first optimiser imports much of PyTorch, which is not the data's cost
    data_options = {"name": "files", "path": str(root), "image_size": SIDE, "cache_gb": 0}
    model = {"name": "small-cnn", "widths": [8, 16, 32, 64, 64]}
    settings = Settings.checked({**read_preset("images"), "preset": "images", "data": data_options, "model": model})
    started = time.perf_counter()
    data = load_data(settings.data_part)
    device = torch.device("cpu")
    trainer = Trainer(Catalogue(settings, settings.model_part).method("peacock")[1], data, 0, device, loaders=2)
    trainer.run_epoch()
    splits = [name for name in data.splits if name != "train"]
    score(
        partial(trainer.predict_in_chunks, with_features=True),
        splits,
        settings.calibrator_parts("sweep"),
        data.info.classes,
        0,
        device,
    )
    return time.perf_counter() - started, peak_gigabytes()


def main() -> None:
    measured = []
    for count in (SMALL, 10 * SMALL):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["PEACOCK_CACHE"] = f"{scratch}/cache"
            make_folder(root := Path(scratch, "images"), count)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                measured.append(pool.apply(one_trial, [root]))
    (short, low), (long, high) = measured
    compare(f"Time of {10 * SMALL:,} images / of {SMALL:,}", [long], [short])
    show(f"Their peak memory ({high:.2f} GB / {low:.2f} GB)", high / low, "times")


if __name__ == "__main__":
    main()
